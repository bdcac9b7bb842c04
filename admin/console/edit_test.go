package console

import (
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func startEditor(t *testing.T, text string) *fixture {
	return start(t, ruleFile(t, text), Options{Writes: true})
}

func (f *fixture) refusal(path string, e edit, status int) string {
	f.t.Helper()
	response := f.send(newRequest(http.MethodPost, path, e, nil))
	assert.Equal(f.t, status, response.Code, "%s", response.Body)
	return response.Body.String()
}

func TestCheckPlacesErrors(t *testing.T) {
	f := startEditor(t, "[]")
	result := post[checked](f, "check", f.begin("[\n  {\"resource\": \"a\", \"count\": \"many\"}\n]"))
	require.Len(t, result.Problems, 1)
	assert.Equal(t, 2, result.Problems[0].Line)
	assert.Regexp(t, `^flow rule 1 .*count`, result.Problems[0].Message)
	assert.Equal(t, checked{1, []problem{}}, post[checked](f, "check", f.begin(oneRule)))
}

func TestPublishingHasTheSafeguardsOfPush(t *testing.T) {
	f := startEditor(t, oneRule)
	assert.Contains(t, f.refusal("publish", f.begin(`[{"resource":"a","count":-1}]`), 422), "count")
	assert.Contains(t, f.refusal("publish", f.begin(" "), 422), "empty")

	unconditional := f.begin("[]")
	unconditional.Revision = ""
	f.refusal("publish", unconditional, 400)
	elsewhere := f.begin("[]")
	elsewhere.Source += ".other"
	f.refusal("publish", elsewhere, 404)

	risky := f.begin(`[{"resource":"a","count":2,"mode":"shadow"}]`)
	reviewed := post[review](f, "review", risky)
	require.Len(t, reviewed.Risks, 1)
	assert.Contains(t, reviewed.Risks[0], "Java")
	assert.Contains(t, reviewed.Changes.List[0].Old, "admits 1 call")
	assert.Contains(t, f.refusal("publish", risky, 422), "Java")
	assert.Equal(t, oneRule, f.stored())

	risky.Force = true
	post[published](f, "publish", risky)
	assert.Equal(t, risky.Text, f.stored())
	assert.Regexp(t, `msg=published author=`+f.access.localName+` .* forced=true changes=1`, f.logs.Log())
}

func TestEditorsCannotOverwriteEachOther(t *testing.T) {
	path := ruleFile(t, oneRule)
	consoles := []*fixture{start(t, path, Options{Writes: true}), start(t, path, Options{Writes: true})}
	edits, codes := make([]edit, 8), make([]int, 8)
	for i := range edits {
		edits[i] = consoles[0].begin(fmt.Sprintf(`[{"resource":"a","count":%d}]`, 10+i))
		edits[i].Force = true
	}
	var racing sync.WaitGroup
	for i, e := range edits {
		racing.Go(func() { codes[i] = consoles[i%2].send(newRequest(http.MethodPost, "publish", e, nil)).Code })
	}
	racing.Wait()

	for i, e := range edits {
		if e.Text == consoles[0].stored() {
			assert.Equal(t, http.StatusOK, codes[i])
			continue
		}
		assert.Equal(t, http.StatusConflict, codes[i])
		theirs := post[review](consoles[0], "review", e).Conflict
		require.NotNil(t, theirs)
		assert.Equal(t, consoles[0].stored(), theirs.Text)
		assert.Equal(t, 1, theirs.Changes.Changed)
	}
}

func TestAddingAndEnforcingKeepTheRestOfTheText(t *testing.T) {
	const text = "[\n  // trial\n  {\"resource\": \"a\", \"count\": 1, \"mode\": \"shadow\"},\n  {\"resource\": \"b\", \"count\": 1, \"mode\": \"shadow\"}\n]\n"
	f := startEditor(t, text)

	e := f.begin(text)
	e.Kind, e.Rule = core.KindFlow, []byte(`{"resource":"c","count":7}`)
	added := post[documentText](f, "add", e)
	assert.Contains(t, added.Text, "// trial")
	changes := post[review](f, "review", edit{documentText: added}).Changes
	assert.Equal(t, []change{{New: `"c" admits 7 calls a second`}}, changes.List)

	e.Rule = []byte(`{"resource":"c","count":-7}`)
	assert.NotContains(t, f.refusal("add", e, 422), "line")

	enforced := post[documentText](f, "enforce", edit{Sentence: core.FlowRule{Resource: "b", Count: 1, Mode: core.Shadow}.String()})
	assert.Contains(t, enforced.Text, "// trial")
	changes = post[review](f, "review", edit{documentText: enforced}).Changes
	require.Len(t, changes.List, 1)
	assert.Equal(t, `"b" admits 1 call a second`, changes.List[0].New)

	f.refusal("enforce", edit{Sentence: "no such rule"}, 404)
	assert.Equal(t, text, f.stored())
}

func TestAShadowQuotaCanBeAddedAndEnforced(t *testing.T) {
	f := startEditor(t, "[]")
	e := f.begin("[]")
	e.Kind, e.Rule = core.KindQuota, []byte(`{"resource":"api","limit":1000,"per":"day","by":"header:X-Api-Key","mode":"shadow"}`)
	e = edit{documentText: post[documentText](f, "add", e), Force: true}
	sentence := post[review](f, "review", e).Changes.List[0].New
	post[published](f, "publish", e)

	assert.NotContains(t, post[documentText](f, "enforce", edit{Sentence: sentence}).Text, "shadow")
}

func TestHistoryOfAStoreThatKeepsNone(t *testing.T) {
	f := startEditor(t, "[]")
	first := f.begin("").Revision
	post[published](f, "publish", f.begin(oneRule))
	require.NoError(t, os.WriteFile(f.path+".new", []byte(`[{"resource":"a"`+"]"), 0o600))
	require.NoError(t, os.Rename(f.path+".new", f.path))

	h := get[history](f, "history?source="+f.source)
	assert.Contains(t, h.OnlySeen, "keeps no history")
	require.Len(t, h.Versions, 3)
	assert.NotEmpty(t, h.Versions[0].Refused)
	assert.Equal(t, f.access.localName, h.Versions[1].Author)
	assert.Equal(t, 1, h.Versions[1].Changes.Added)
	assert.True(t, h.Versions[2].Oldest)
	assert.Equal(t, "[]", get[documentText](f, "document?source="+f.source+"&revision="+first).Text)

	for i := range maxVersions {
		post[published](f, "publish", f.begin(fmt.Sprintf(`[{"resource":"a","count":%d}]`, i+2)))
	}
	assert.Len(t, get[history](f, "history?source="+f.source).Versions, maxVersions)
}

func TestATextThatABrowserWouldDamageIsNotOffered(t *testing.T) {
	f := startEditor(t, "// \xb9\xe6\xd4\xf2\n[]")
	response := f.send(newRequest(http.MethodGet, "document?source="+f.source, edit{}, nil))
	assert.Contains(t, response.Body.String(), "not UTF-8")
}
