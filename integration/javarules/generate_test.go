package javarules_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

var kinds = []string{"flow", "degrade", "param-flow", "authority", "system", "gw-flow"}

// Patterns, as JSON. Each matches one of the trace's resources in Go.
var (
	sharedPatterns = []string{`"/[ab]"`, `"/a.*"`, `"(?i)/A"`, `"/\\p{L}\\d{0,2}"`, `"/(?<name>a)"`, `"\\Q/a\\E|\\{"`, `"/[]a{]"`, `"/\\x{61}"`, `"/[^\\[]+"`}
	goOnlyPatterns = []string{`"/(?P<id>a)"`, `"/a[[:digit:]]"`, `"/\\p{Latin}"`, `"/\\p{^N}"`, `"/a|/{id}"`, `"/[a[]"`, `"/[a&&b]"`, `"/(?<a_b>a)"`, `"/\\141"`}
)

// A generator writes documents with the keys and the habits of real ones.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// Each key has its values. The first keys, up to required, are always there.
type keys struct {
	required int
	values   [][]string // the key, then its values
}

// Queues get short waits, since Java sleeps through them in real time.
var keysOf = map[string]keys{
	"flow": {2, [][]string{
		{"count", "0", "0.5", "1", "2", "2.5", "5", "10", `"4"`},
		{"maxQueueingTimeMs", "1", "2"},
		{"grade", "0", "1"},
		{"limitApp", `"default"`, `"other"`, `"web"`, `""`},
		{"controlBehavior", "0", "0", "1", "3"},
		{"warmUpPeriodSec", "1", "3", "0"},
		{"statIntervalInMs", "1000", "1000", "2000"},
		{"clusterConfig", `{}`, `{"thresholdType":0,"sampleCount":null}`},
	}},
	"degrade": {2, [][]string{
		{"count", "0", "0.5", "1", "2", "40"},
		{"timeWindow", "1", "2"},
		{"grade", "0", "1", "2"},
		{"slowRatioThreshold", "0.3", "1"},
		{"minRequestAmount", "1", "3"},
		{"statIntervalMs", "500", "2000"},
		{"retryTimeoutMs", "1000"},
		{"probeNum", "1", "1", "2"},
	}},
	"param-flow": {2, [][]string{
		{"count", "0", "0.5", "1", "2", "2.5"},
		{"paramIdx", "0", "0", "1", "-1"},
		{"grade", "0", "1"},
		{"durationInSec", "1", "2"},
		{"burstCount", "0", "2"},
		{"controlBehavior", "0", "1", "2"},
		{"limitApp", `"default"`, `"web"`},
		{"paramFlowItemList", `[]`, `[{"object":"ann","count":0}]`, `[{"object":"7","classType":"long","count":9}]`, `[{"object":7,"count":"0"}]`},
	}},
	"authority": {1, [][]string{
		{"limitApp", `"web"`, `"web,job"`, `"job, web"`, `"default"`, `"we"`, `"web,"`},
		{"strategy", "1", "1", "1", "0"},
	}},
	"system": {1, [][]string{
		{"qps", "-1", "0", "5", "7.5"},
		{"maxThread", "-1", "0", "1", "2"},
		{"avgRt", "-1", "30"},
	}},
	"gw-flow": {2, [][]string{
		{"count", "0", "0.5", "1", "2", "2.5"},
		{"maxQueueingTimeoutMs", "0", "1"},
		{"grade", "0", "1"},
		{"intervalSec", "1", "2"},
		{"interval", "1", "2"},
		{"burst", "0", "2"},
		{"controlBehavior", "0", "1", "2"},
		{
			"paramItem", `{}`, `{"pattern":"10.0.0.1"}`, `{"parseStrategy":2,"fieldName":"X-User"}`,
			`{"parseStrategy":2,"fieldName":"X-User","pattern":"an","matchStrategy":1}`,
			`{"parseStrategy":2,"fieldName":"X-User","pattern":"a.n","matchStrategy":2}`,
			`{"parseStrategy":2,"fieldName":"X-User","pattern":"o","matchStrategy":3}`,
		},
	}},
}

func (g generator) document(kind string) string {
	rules := []string{g.rule(kind)}
	for g.IntN(4) == 0 {
		rules = append(rules, g.pick(g.rule(kind), g.rule(kind), rules[0]))
	}
	return "[" + strings.Join(rules, ",") + "]"
}

func (g generator) rule(kind string) string {
	members := []string{`"resource":` + g.pick(`"/a"`, `"/a"`, `"/b"`)}
	if kind != "gw-flow" && g.IntN(5) == 0 {
		members[0] = `"regex":true,"resource":` + g.pick(slices.Concat(sharedPatterns, sharedPatterns, goOnlyPatterns)...)
	}
	for i, key := range keysOf[kind].values {
		if i < keysOf[kind].required || g.IntN(2) == 0 {
			members = append(members, g.member(key[0], g.pick(key[1:]...)))
		}
	}
	if g.IntN(4) == 0 {
		members = append(members, g.pick(`"id":7`, `"id":"7"`, `"id":7.5`, `"id":""`, `"id":null`, `"id":"x7"`, `"id":[]`, `"ID":"x"`,
			`"app":"shop"`, `"mode":"enforce"`, `"mode":"off"`))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// member now and then spells a key or a number in an unusual way.
func (g generator) member(key, value string) string {
	_, notWhole := strconv.Atoi(value)
	switch odd := g.IntN(60); {
	case odd == 0 && !strings.HasPrefix(key, "maxQueueing"):
		key = strings.ToUpper(key)
	case odd == 1 && !strings.HasPrefix(key, "maxQueueing"):
		value = "null"
	case odd < 6 && notWhole == nil:
		value = g.pick(`"`+value+`"`, `" `+value+`"`, value+".0", `"`+value+`.0"`, value+"e0")
	}
	return `"` + key + `":` + value
}

// trace returns about six seconds of calls.
func (g generator) trace(kind string) (lines []json.RawMessage) {
	t := 0
	for range 150 {
		t += g.IntN(80)
		line := fmt.Sprintf(`"t":%d,"rt":%s,"error":%t,"origin":%q,`, t, g.pick("0", "10", "60", "200"), g.IntN(2) == 0, g.pick("", "web", "job"))
		resource := g.pick("/a", "/a", "/a", "/b", "/a1")
		if kind == "gw-flow" {
			line += fmt.Sprintf(`"request":%q,"ip":%q,"headers":{%s}`, resource, g.pick("10.0.0.1", "10.0.0.2"), g.pick("", `"X-User":"ann"`, `"X-User":"bob"`))
		} else {
			line += fmt.Sprintf(`"call":%q,"inbound":true,"args":[%s]`, resource, g.pick("", "7", `"ann"`, `"7",7`, `"bob","ann"`))
		}
		lines = append(lines, json.RawMessage("{"+line+"}"))
	}
	return lines
}
