package converter_test

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func TestPatchKeepsTheText(t *testing.T) {
	setCount := func(r *core.Rules) { r.Flow[0].Count = 9 }
	add := func(r *core.Rules) { r.Flow = append(r.Flow, core.FlowRule{Resource: "no", Count: 2}) }
	dropFirst := func(r *core.Rules) { r.Flow = r.Flow[1:] }
	addSystem := func(r *core.Rules) { r.System = []core.SystemRule{{QPS: new(5.0)}} }
	const (
		commented = "// limits\n[\n  // search\n  {\"resource\": \"a\", \"count\": 1}, // one\n  // pay\n  {\"resource\": \"b\", \"count\": 2} // two\n]\n"
		block     = "# limits\n- resource: a # the name\n  count: 1 # one\n\n# pay\n- resource: b\n  description: >\n    long\n    text\n  count: 2 # two\n# end\n"
	)
	for _, c := range []struct {
		name, text string
		edit       func(*core.Rules)
		want       string
	}{
		{"nothing", commented, func(*core.Rules) {}, commented},
		{"a value", commented, setCount, strings.Replace(commented, `"count": 1`, `"count": 9`, 1)},
		{"a new name", commented, func(r *core.Rules) { r.Flow[0].Resource = "z" }, strings.Replace(commented, `"a"`, `"z"`, 1)},
		{"a rule added", commented, add, strings.Replace(commented, "} // two", "}, // two\n  {\"resource\": \"no\", \"count\": 2}", 1)},
		{"a rule removed", commented, dropFirst, "// limits\n[\n  // search\n  // pay\n  {\"resource\": \"b\", \"count\": 2} // two\n]\n"},
		{"rules swapped", commented, func(r *core.Rules) { slices.Reverse(r.Flow) },
			"// limits\n[\n  // pay\n  {\"resource\": \"b\", \"count\": 2}, // two\n  // search\n  {\"resource\": \"a\", \"count\": 1} // one\n]\n"},
		{"the last rule removed", `[{"resource":"a","count":1}]`, dropFirst, `[]`},
		{"no document", "", add, "[\n  {\"resource\": \"no\", \"count\": 2}\n]\n"},
		{"keys as written", "\ufeff[{\"Resource\":\"a\",\"COUNT\":\"1\",\"grade\":\"1\",\"x\":[1 ],}]", setCount,
			"\ufeff[{\"Resource\":\"a\",\"COUNT\":9,\"grade\":\"1\",\"x\":[1 ],}]"},
		{"like its neighbour", "[\r\n\t{\r\n\t\t\"resource\": \"a\",\r\n\t\t\"grade\": 1,\r\n\t\t\"count\": 1\r\n\t},\r\n]", add,
			"[\r\n\t{\r\n\t\t\"resource\": \"a\",\r\n\t\t\"grade\": 1,\r\n\t\t\"count\": 1\r\n\t},\r\n\t{\r\n\t\t\"resource\": \"no\",\r\n\t\t\"grade\": 1,\r\n\t\t\"count\": 2\r\n\t},\r\n]"},
		{"shadow to enforce", `[{"resource": "a", "mode": "shadow", "count": 1}]`, func(r *core.Rules) { r.Flow[0].Mode = core.Enforce },
			`[{"resource": "a", "count": 1}]`},
		{"a key after a comment", "[{\"resource\": \"a\", \"count\": 1 // one\n}]", func(r *core.Rules) { r.Flow[0].Mode = core.Off },
			"[{\"resource\": \"a\", \"count\": 1, // one\n\"mode\": \"off\"\n}]"},
		{"inside a part", flow + `,"clusterConfig":{/* ours */"flowId":1}}`, func(r *core.Rules) { r.Flow[0].Cluster.Global = true },
			flow + `,"clusterConfig":{/* ours */"flowId":1,"thresholdType":1}}`},
		{"Go's dialect", goFlow + `,"controlBehavior":1}`, setCount, `{"resource":"a","threshold":9,"controlBehavior":1}`},
		{"beyond Go's dialect", goFlow + `,"_by":"me"}`, func(r *core.Rules) { r.Flow[0].LimitApp = "web" },
			`{"resource":"a","_by":"me","limitApp":"web","count":1}`},
		{"an entity", `[{"id":1,"rule":` + flow + `}}]`, setCount, `[{"id":1,"rule":{"resource":"a","count":9}}]`},
		{"an exception", param + `,"paramFlowItemList":[{"object":7,"classType":"long","count":1},{"object":"b","count":2}]}`,
			func(r *core.Rules) {
				r.ParamFlow[0].Exceptions = r.ParamFlow[0].Exceptions[:1]
				r.ParamFlow[0].Exceptions[0].Count = 3
			},
			param + `,"paramFlowItemList":[{"object":7,"classType":"long","count":3}]}`},
		{"the kind stays known", `[` + gateway + `},{"resource":"b","count":2}]`, func(r *core.Rules) { r.GatewayFlow = r.GatewayFlow[1:] },
			`[{"resource":"b","count":2,"resourceMode":0}]`},
		{"a second kind", "[\n  {\"resource\": \"a\", \"count\": 1} // one\n]\n", addSystem,
			"{\n  \"flow\": [\n    {\"resource\": \"a\", \"count\": 1} // one\n  ],\n  \"system\": [\n    {\"qps\": 5}\n  ]\n}\n"},

		{"YAML: a value", block, setCount, strings.Replace(block, "count: 1", "count: 9", 1)},
		{"YAML: a key", block, func(r *core.Rules) { r.Flow[0].Mode = core.Shadow }, strings.Replace(block, "# one", "# one\n  mode: shadow", 1)},
		{"YAML: a rule added", block, add, strings.Replace(block, "# two", "# two\n\n- resource: \"no\"\n  count: 2", 1)},
		{"YAML: after an indented comment", "- {resource: a, count: 1}\n  # old\n- {resource: b, count: 1}\n", add,
			"- {resource: a, count: 1}\n  # old\n- {resource: b, count: 1}\n- {resource: \"no\", count: 2}\n"},
		{"YAML: a rule removed", block, dropFirst, strings.Replace(block, "- resource: a # the name\n  count: 1 # one\n\n", "", 1)},
		{"YAML: the last rule removed", "flow:\n- {resource: a, count: 1}\n", dropFirst, "flow:\n  []\n"},
		{"YAML: a second kind", "- {resource: a, count: 1} # one\n", addSystem, "flow:\n  - {resource: a, count: 1} # one\nsystem:\n  - {qps: 5}\n"},
		{"YAML: an inherited value", "_d: &d {count: 1}\nflow:\n- <<: *d\n  resource: a\n", setCount,
			"_d: &d {count: 1}\nflow:\n- <<: *d\n  resource: a\n  count: 9\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rules := decode(t, cmp.Or(c.text, "[]"))
			c.edit(&rules)
			got, err := converter.Patch([]byte(c.text), rules)
			require.NoError(t, err)
			assert.Equal(t, c.want, string(got))
		})
	}
}

func TestPatchRefusesWhatWouldNotReadBack(t *testing.T) {
	const shared = "- {resource: a, count: &n 1}\n- {resource: b, count: *n}\n"
	rules := decode(t, shared)
	rules.Flow[0].Count = 2
	_, err := converter.Patch([]byte(shared), rules)
	require.ErrorContains(t, err, "share a YAML anchor")

	rules.Flow[0].WarmUpPeriod = 1500 * time.Millisecond
	_, err = converter.Patch(nil, rules)
	require.ErrorContains(t, err, "1.5s is not a whole number")

	_, err = converter.Patch([]byte(`[{`), core.Rules{})
	require.ErrorContains(t, err, "ends too early")
}

// toYAML rewrites JSON in YAML's block style.
func toYAML(t testing.TB, json []byte) []byte {
	t.Helper()
	var root yaml.Node
	require.NoError(t, yaml.Unmarshal(json, &root))
	var unstyle func(n *yaml.Node)
	unstyle = func(n *yaml.Node) {
		n.Style = 0
		for _, child := range n.Content {
			unstyle(child)
		}
	}
	unstyle(&root)
	text, err := yaml.Marshal(&root)
	require.NoError(t, err)
	return append([]byte("---\n"), text...)
}

// Any document can be patched to any rules, and keeps the comments between its rules.
func TestPatchReachesAnyRules(t *testing.T) {
	var texts [][]byte
	for _, c := range loadCases(t) {
		if c.Error == nil && c.Infer == nil {
			texts = append(texts, c.data)
		}
	}
	for seed := range uint64(20) {
		text, err := converter.Encode(newGenerator(seed).rules())
		require.NoError(t, err)
		texts = append(texts, append([]byte("// kept\n"), text...), append([]byte("# kept\n"), toYAML(t, text)...))
	}
	for i, text := range texts {
		g := newGenerator(uint64(1000 + i))
		for range 3 {
			old, rules := decode(t, string(text)), g.rules()
			for j := range min(len(old.Flow), len(rules.Flow)) {
				rules.Flow[j].Resource = old.Flow[j].Resource
			}
			for j := range min(len(old.ParamFlow), len(rules.ParamFlow)) {
				rules.ParamFlow[j].Resource = old.ParamFlow[j].Resource
			}
			for j := range min(len(old.Quota), len(rules.Quota)) {
				rules.Quota[j].Resource = old.Quota[j].Resource
			}
			for j := range min(len(old.Degrade), len(rules.Degrade)) {
				rules.Degrade[j].Resource = old.Degrade[j].Resource
			}
			patched, err := converter.Patch(text, rules)
			require.NoError(t, err, "%s", text)
			require.Equal(t, sentences(rules), sentences(decode(t, string(patched))), "%s", patched)
			require.Equal(t, bytes.Count(text, []byte(" kept")), bytes.Count(patched, []byte(" kept")))
			text = patched
		}
	}
}

func sentences(rules core.Rules) (all []string) {
	for rule := range rules.All() {
		all = append(all, rule.String())
	}
	return all
}

// FuzzPatch wants no panic on any text, and for JSON no error either.
func FuzzPatch(f *testing.F) {
	for _, c := range loadCases(f) {
		f.Add(c.data, uint64(1))
	}
	f.Add([]byte("_d: &d {count: 1}\nflow:\n- <<: *d # c\n  resource: 'a'\n  note: |\n    x\n  grade:\n- {resource: b, count: 2,}\nsystem:\n"), uint64(2))
	f.Fuzz(func(t *testing.T, text []byte, seed uint64) {
		rules, err := converter.Decode(text)
		if err != nil {
			return
		}
		same, err := converter.Patch(text, rules)
		require.NoError(t, err)
		require.Equal(t, text, same)

		more := newGenerator(seed).rules()
		for i := range rules.Flow {
			rules.Flow[i].Count++
			rules.Flow[i].Mode = core.Mode(seed % 2)
		}
		rules.Flow, rules.System = append(rules.Flow, more.Flow...), more.System
		if _, err = converter.Patch(text, rules); !converter.IsYAML(text) && rules.Validate() == nil && len(rules.Flow) > 0 {
			require.NoError(t, err)
		}
	})
}
