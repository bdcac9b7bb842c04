package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin/dashboard"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/admintest"
)

// commands has the commands that list and save each kind.
var commands = map[core.Kind][2]string{
	core.KindFlow:        {"getRules?type=flow", "setRules"},
	core.KindDegrade:     {"getRules?type=degrade", "setRules"},
	core.KindSystem:      {"getRules?type=system", "setRules"},
	core.KindAuthority:   {"getRules?type=authority", "setRules"},
	core.KindParamFlow:   {"getParamFlowRules", "setParamFlowRules"},
	core.KindGatewayFlow: {"gateway/getRules", "gateway/updateRules"},
	core.KindAPIGroup:    {"gateway/getApiDefinitions", "gateway/updateApiDefinitions"},
}

type rule = map[string]any

func parse(t *testing.T, document string) (rules []rule) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&rules))
	return rules
}

// A rulePage is the Dashboard's page for one kind, whose edits go to a file.
type rulePage struct {
	*console
	*admintest.Process
	kind core.Kind
	file *admintest.File
}

func openRules(t *testing.T, kind core.Kind, document string) rulePage {
	p := admintest.Start(t)
	file := p.Bind(document, datasource.WithKind(kind))
	options := dashboard.Options{Writes: true, Sources: map[core.Kind]*datasource.Binding{kind: file.Binding}}
	return rulePage{connect(t, p, options), p, kind, file}
}

// list returns the rules as the Dashboard holds them: in another order, and
// with its own flowIds.
func (p rulePage) list() []rule {
	rules := parse(p.t, p.get(commands[p.kind][0]))
	for i, r := range rules {
		if config, ok := r["clusterConfig"].(rule); ok && r["clusterMode"] == true {
			config["flowId"] = 1000 + i
		}
		if paths, ok := r["predicateItems"].([]any); ok {
			slices.Reverse(paths)
		}
	}
	slices.Reverse(rules)
	return rules
}

func (p rulePage) save(rules ...rule) (reply string) {
	data, err := json.Marshal(append([]rule{}, rules...))
	require.NoError(p.t, err)
	status, reply := p.send(http.MethodPost, commands[p.kind][1], url.Values{"type": {string(p.kind)}, "data": {string(data)}})
	assert.Equal(p.t, reply == "success", status == http.StatusOK, "%d %s", status, reply)
	return reply
}

func (p rulePage) stored() []rule { return parse(p.t, p.file.Read()) }

func TestAnEditKeepsWhatTheDashboardDoesNotKnow(t *testing.T) {
	page := openRules(t, core.KindFlow, `[
		{"resource":"a+b %41","count":10,"clusterMode":true,"clusterConfig":{"flowId":9007199254740993,"thresholdType":1,"note":"x"},"id":"ours","owner":{"team":"pay"}},
		{"resource":"/users/.*","regex":true,"count":5,"mode":"shadow","statIntervalInMs":60000}]`)
	rules := page.list()
	for _, r := range rules { // two saves from one listing
		r["count"] = 77
		require.Equal(t, "success", page.save(rules...))
	}

	stored := page.stored()
	assert.Subset(t, stored[0], rule{"resource": "a+b %41", "count": json.Number("77"), "id": "ours", "owner": rule{"team": "pay"}})
	assert.Subset(t, stored[0]["clusterConfig"], rule{"flowId": json.Number("9007199254740993"), "thresholdType": json.Number("1"), "note": "x"})
	assert.Subset(t, stored[1], rule{"count": json.Number("77"), "regex": true, "mode": "shadow", "statIntervalInMs": json.Number("60000")})
	assert.Regexp(t, `wrote an edit from the Dashboard" peer=127\.0\.0\.1:\d+ .*77`, page.Log())
	admintest.Await(t, "the edit to be in force", func() bool { return page.list()[0]["count"] == json.Number("77") })
}

func TestAnEditOfExceptionsKeepsTheirTypesAndUnknownFields(t *testing.T) {
	page := openRules(t, core.KindParamFlow, `[{"resource":"r","paramIdx":0,"count":5,"paramFlowItemList":[
		{"object":"7","classType":"long","count":50,"customer":"acme"}]}]`)
	rules := page.list()
	rules[0]["paramFlowItemList"] = []rule{{"object": "7", "classType": "long", "count": 60}, {"object": "8", "classType": "long", "count": 1}}
	require.Equal(t, "success", page.save(rules...))
	assert.Equal(t, []any{
		rule{"object": "7", "classType": "long", "count": json.Number("60"), "customer": "acme"},
		rule{"object": "8", "classType": "long", "count": json.Number("1")},
	}, page.stored()[0]["paramFlowItemList"])
}

func TestABreakerIsListedAsTheDashboardNeedsIt(t *testing.T) {
	page := openRules(t, core.KindDegrade, `[{"resource":"db","grade":1,"count":0.5,"timeWindow":1,"retryTimeoutMs":250,"ticket":7}]`)
	assert.JSONEq(t, `[{"resource":"db","limitApp":"default","grade":1,"count":0.5,"timeWindow":1,
		"minRequestAmount":5,"slowRatioThreshold":1,"statIntervalMs":1000}]`, page.get("getRules?type=degrade"))
}

func TestAddAndDelete(t *testing.T) {
	page := openRules(t, core.KindFlow, `[{"resource":"old","count":1,"clusterMode":true,"clusterConfig":{"flowId":2}}]`)
	added := rule{"resource": "new", "count": 3.0, "clusterMode": true, "clusterConfig": rule{"flowId": 2}}
	require.Equal(t, "success", page.save(append(page.list(), added)...))
	require.Equal(t, "success", page.save(added))

	stored, err := converter.Decode([]byte(page.file.Read()))
	require.NoError(t, err)
	require.Len(t, stored.Flow, 1)
	assert.Equal(t, "new", stored.Flow[0].Resource)
	assert.Greater(t, stored.Flow[0].Cluster.FlowID, int64(1000), "the Dashboard's counter is no flowId")

	require.Equal(t, "success", page.save())
	assert.Empty(t, page.stored())
}

func TestARuleAddedWithoutAListingDeletesNothing(t *testing.T) {
	page := openRules(t, core.KindFlow, `[{"resource":"a","count":1}]`)
	require.Equal(t, "success", page.save(rule{"resource": "z", "count": 2}), "never listed")
	require.Len(t, page.stored(), 2)

	page.list()
	third, fourth := rule{"resource": "a", "count": 3}, rule{"resource": "b", "count": 4}
	require.Equal(t, "success", page.save(third), "listed, and forgotten")
	require.Equal(t, "success", page.save(third, fourth))
	assert.Len(t, page.stored(), 4)
}

func TestAListFromBeforeARestartUndoesNothing(t *testing.T) {
	const only, pair = `[{"resource":"a","count":999}]`, `[{"resource":"a","count":999},{"resource":"b","count":10}]`
	for document, posted := range map[string][]rule{
		only: {{"resource": "a", "count": 10}},
		pair: {{"resource": "a", "count": 10}, {"resource": "b", "count": 20}},
	} {
		page := openRules(t, core.KindFlow, document)
		assert.Contains(t, page.save(posted...), "reload the page")
		assert.Equal(t, document, page.file.Read())
	}

	page := openRules(t, core.KindFlow, pair)
	assert.Equal(t, "success", page.save(rule{"resource": "a", "count": 999}, rule{"resource": "b", "count": 20}))
}

func TestAnEditKeepsWhatOthersPublishedMeanwhile(t *testing.T) {
	page := openRules(t, core.KindFlow, `[{"resource":"a","count":1},{"resource":"b","count":1}]`)
	rules := page.list() // b, a
	page.file.Publish(`[{"resource":"a","count":2},{"resource":"b","count":1},{"resource":"c","count":1}]`)

	rules[0]["count"] = 5
	require.Equal(t, "success", page.save(rules...))
	var counts []any
	for _, r := range page.stored() {
		counts = append(counts, r["count"])
	}
	assert.Equal(t, []any{json.Number("2"), json.Number("5"), json.Number("1")}, counts)

	rules[1]["count"] = 6
	assert.Contains(t, page.save(rules...), "someone has changed this rule")
}

func TestRefusedEditsChangeNothing(t *testing.T) {
	const document = `[{"resource":"a","count":1},{"resource":"twin","count":1},{"resource":"twin","count":1,"mode":"shadow"}]`
	for want, edit := range map[string]func(rules []rule) []rule{ // theirs, twin, twin, a
		"count":                func(r []rule) []rule { r[3]["count"] = -1; return r },
		"published in code":    func(r []rule) []rule { r[0]["count"] = 9; return r },
		"does not write to":    func(r []rule) []rule { return r[1:] },
		"does not show":        func(r []rule) []rule { r[1]["count"] = 9; return r },
		"out of date":          func(r []rule) []rule { r[3]["resource"] = "new"; return r },
		"could lose rules":     func(r []rule) []rule { return r[:2] },
		"reload the page and ": func([]rule) []rule { return nil },
	} {
		page := openRules(t, core.KindFlow, document)
		page.Load(core.Rules{Flow: []core.FlowRule{{Resource: "theirs", Count: 1}}})
		assert.Contains(t, page.save(edit(page.list())...), want)
		assert.Equal(t, document, page.file.Read())
		assert.Contains(t, page.Log(), "refused an edit from the Dashboard")
	}
}

func TestWritesNeedTheSwitchASourceAndPOST(t *testing.T) {
	p := admintest.Start(t)
	file := p.Bind(`[]`)
	sources := map[core.Kind]*datasource.Binding{core.KindFlow: file.Binding}
	readOnly, writable := connect(t, p, dashboard.Options{Sources: sources}), connect(t, p, dashboard.Options{Sources: sources, Writes: true})
	flow := url.Values{"type": {"flow"}, "data": {`[{"resource":"a","count":1}]`}}

	_, reply := readOnly.send(http.MethodPost, "setRules", flow)
	assert.Contains(t, reply, "read-only")
	_, reply = writable.send(http.MethodGet, "setRules?"+flow.Encode(), nil)
	assert.Contains(t, reply, "by POST")
	_, reply = writable.send(http.MethodPost, "setRules", url.Values{"type": {"system"}, "data": {`[{"qps":1}]`}})
	assert.Contains(t, reply, "no source is named")
	_, reply = writable.send(http.MethodPost, "setRules", url.Values{"type": {"flow"}})
	assert.Contains(t, reply, "empty")
	assert.Equal(t, `[]`, file.Read())

	require.NoError(t, file.Close())
	status, reply := writable.send(http.MethodPost, "setRules", flow)
	assert.Equal(t, http.StatusBadRequest, status, "the store failed")
	assert.Contains(t, reply, "closed")
	assert.Empty(t, p.Engine.Rules())
}

// Whatever a document holds, all of it is listed, saving the list unedited writes
// nothing, and an edit of one field changes that field alone.
func TestEveryDocumentSurvivesTheDashboard(t *testing.T) {
	paths, err := filepath.Glob("../../converter/testdata/cases/*.json")
	require.NoError(t, err)
	edited := make(map[core.Kind]int)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		before, err := converter.Decode(data)
		all := slices.Collect(before.All())
		if err != nil || len(all) == 0 || all[0].Kind() != all[len(all)-1].Kind() {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			page := openRules(t, all[0].Kind(), string(data))
			rules := page.list()
			require.Len(t, rules, len(all))
			require.Equal(t, "success", page.save(rules...))
			require.Equal(t, string(data), page.file.Read())

			field, value := "count", any(1)
			switch page.kind {
			case core.KindDegrade:
				value = 0.75
			case core.KindSystem:
				field, value = "qps", 4242
			case core.KindAuthority:
				field, value = "limitApp", "somebody"
			case core.KindAPIGroup:
				field, value = "predicateItems", []rule{{"pattern": "/new", "matchStrategy": 0}}
			default:
			}
			rules[0][field] = value
			require.Equal(t, "success", page.save(rules...))
			after, err := converter.Decode([]byte(page.file.Read()), converter.WithKind(page.kind))
			require.NoError(t, err)
			for _, change := range converter.Diff(before, after) {
				require.Len(t, change.Fields, 1, "%s", change)
				assert.Equal(t, field, change.Fields[0].Name)
				edited[page.kind]++
			}
		})
	}
	assert.Len(t, edited, len(commands))
}

func TestAnEditKeepsCommentsAndLayout(t *testing.T) {
	const document = "[\n  // Agreed with the orders team.\n  {\"resource\": \"/orders\", \"count\": 5}\n]\n"
	p := openRules(t, core.KindFlow, document)
	rules := p.list()
	rules[0]["count"] = 9
	require.Equal(t, "success", p.save(rules...))
	stored, err := os.ReadFile(p.file.Status().Source)
	require.NoError(t, err)
	assert.Equal(t, strings.Replace(document, "5", "9", 1), string(stored))
}
