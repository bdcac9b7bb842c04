package converter_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func errorsOf(t *testing.T, document string, opts ...converter.Option) []converter.Problem {
	t.Helper()
	_, err := converter.Decode([]byte(document), opts...)
	refusal, ok := errors.AsType[*converter.Error](err)
	require.True(t, ok, "got %v", err)
	return refusal.Faults
}

// TestRefused gives a document with one typo, and a part of its one error.
func TestRefused(t *testing.T) {
	const cluster = `,"clusterMode":true,"clusterConfig":{"flowId":1`
	for _, c := range []struct {
		kind           core.Kind
		document, want string
	}{
		// Syntax, and files as they are really saved.
		{"", "", "is empty; write []"},
		{"", "\ufeff // nothing\n", "is empty"},
		{"", "null", "can't be null"},
		{"", "[,]", "a comma follows no value"},
		{"", "[] []", "column 4: there is text after"},
		{"", "[] # rules", "start a comment with //"},
		{"", "[] /* open", "close the comment"},
		{"", `[{resource:"a"}]`, "column 3: invalid character 'r' at start of value; write JSON"},
		{"", `[{“resource”:"a"}]`, "replace U+201C"},
		{"", "[\u00a0]", "replace U+00A0"},
		{"", `[{"resource":"\d+"}]`, `write a backslash as \\`},
		{"", "[{\"resource\":\"\xb6\xa9\xb5\xa5\"}]", "save the document as UTF-8"},
		{"", "\ufeff[{\"resource\":\"\xb6\xa9\"}]", "save the document as UTF-8"},
		{"", "[\x00]\x00", "UTF-16 with no byte order mark"},
		{"", "\xff\xfe\x00\x00[\x00\x00\x00]\x00\x00\x00", "UTF-32"},
		{"", "\xff\xfe[\x00]", "column 2"},
		{"", "```json\n[]\n```", "Markdown"},
		{"", `[{"qps":NaN}]`, "no NaN"},
		{"", `<?xml version="1.0"?><Rules/>`, "the document is XML"},
		{"", `[` + flow + `},{"qps":400}]`, `rule 1 ("a"): the list holds two kinds: this rule is of the kind flow, and others of the kind system; a list holds one kind; put several in a bundle`},
		{"", `[` + degrade + `},` + flow + `}]`, `as the kind degrade, "timeWindow" is missing`},
		{"", `[` + flow + `},{"resource":"a","limitApp":"b"}]`, "this rule is of the kind authority"},
		{"", goFlow + `,"grade":0}`, "mixes Java Sentinel's"},
		{"", `[[]]`, "rule 1: an entry can't be a list"},
		{"", `[null]`, "an entry can't be null"},

		// Keys and values.
		{"", flow + `,"COUNT":null}`, `"COUNT" is given twice`},
		{"", flow + `,"labels":[{"a":1,"A":2}]}`, `"A" is given twice`},
		{"", `{"resource":"a","Count":null}`, `"Count" can't be null`},
		{"", `{"resource":5,"count":1}`, `"resource" can't be 5`},
		{"", `{"resource":" ","count":1}`, `"resource" can't be " "`},
		{"", `{"resource":"a","count":"Infinity"}`, `"count" can't be "Infinity"`},
		{"", `{"resource":"a","count":"0x10"}`, `"count" can't be`},
		{"", `{"resource":"a","count":1e999}`, `"count" can't be`},
		{"", `{"resource":"a","Count":-1}`, `"Count" can't be -1; it must be a finite number, 0 or more`},
		{"", flow + `,"maxQueueingTimeMs":500.5}`, "whole number of milliseconds"},
		{"", flow + `,"regex":1}`, "true or false"},
		{"", flow + `,"grade":true}`, `"grade" can't be true`},
		{"", flow + `,"strategy":3}`, `"strategy" can't be 3`},
		{"", flow + `,"mode":"dry-run"}`, `"shadow" (only report)`},
		{"", flow + `,"clusterConfig":[]}`, "must be an object"},

		// Near misses.
		{"", `{"resorce":"a","count":1}`, `"resorce" is not a field; did you mean "resource"?`},
		{"", `{"resource":"a","treshold":1}`, `did you mean "threshold"?`},
		{"", `{"resource":"a","limitApp":"web","cuont":1}`, `did you mean "count"?`},
		{"", flow + `,"limit_app":"web"}`, `did you mean "limitApp"?`},
		{"", flow + `,"controlBehaviuor":2}`, `did you mean "controlBehavior"?`},
		{"", goFlow + `,"maxQueuingTimeMs":500}`, `did you mean "maxQueueingTimeMs"?`},
		{"", flow + `,"clusterMode":true,"clusterConfig":{"flowd":4}}`, `did you mean "flowId"?`},
		{"system", `{"qsp":1}`, `did you mean "qps"?`},

		// Flow rules.
		{"", flow + `,"grade":0,"strategy":2}`, `"refResource" is missing while "strategy" is 2`},
		{"", flow + `,"controlBehavior":1,"warmUpPeriodSec":0}`, `"warmUpPeriodSec" can't be 0`},
		{"", flow + `,"controlBehavior":1,"warmUpPeriodSec":1e18}`, "68 years"},
		{"", flow + `,"controlBehavior":2,"maxQueueingTimeMs":0}`, `"maxQueueingTimeMs" can't be 0`},
		{"", flow + `,"controlBehavior":2,"regex":true}`, `"controlBehavior" can't be 2 while "regex" is true`},
		{"", `{"resource":"(?!a)","count":1,"regex":true}`, "a regex in Go's syntax"},
		{"", flow + `,"regex":true` + cluster + `}}`, `"clusterMode" can't be true`},
		{"", flow + `,"clusterMode":true}`, `"clusterConfig.flowId" is missing`},
		{"", flow + cluster + `,"sampleCount":0}}`, `"sampleCount" can't be 0`},
		{"", flow + cluster + `,"windowIntervalMs":1001}}`, `"sampleCount" can't stay at its default while "windowIntervalMs" is 1001`},
		{"", flow + cluster + `,"strategy":1}}`, `"strategy" can't be 1`},
		{"", flow + cluster + `,"acquireRefuseStrategy":3}}`, "from 0 to 2"},
		{"", flow + `,"grade":0` + cluster + `,"resourceTimeout":0}}`, `"resourceTimeout" can't be 0`},
		{"", `[` + flow + cluster + `}},` + flow + `,"limitApp":"b"` + cluster + `}}]`, `rule 2 ("a"): "flowId" can't be 1; it must be unique`},
		{"", flow + `,"statIntervalInMs":-1}`, `"statIntervalInMs" can't be -1`},

		// Other Java kinds.
		{"degrade", flow + `}`, `"timeWindow" is missing`},
		{"", `{"resource":"a","count":1,"timeWindow":0,"retryTimeoutMs":5}`, `"timeWindow" can't be 0`},
		{"", `{"resource":"a","count":50,"grade":1,"timeWindow":1}`, "0.8 for 80%"},
		{"", degrade + `,"slowRatioThreshold":1.1}`, `"slowRatioThreshold"`},
		{"", degrade + `,"minRequestAmount":0}`, `"minRequestAmount" can't be 0`},
		{"", degrade + `,"statIntervalMs":0}`, `"statIntervalMs" can't be 0`},
		{"", degrade + `,"retryTimeoutMs":-1}`, `"retryTimeoutMs" can't be -1`},
		{"system", `{"id":1}`, "has no threshold"},
		{"", `{"avgRt":1.5}`, `"avgRt" can't be 1.5`},
		{"", `{"highestCpuUsage":80}`, `"highestCpuUsage" can't be 80`},
		{"authority", `{"resource":"a","limitApp":""}`, `"limitApp" can't be ""`},
		{"authority", `{"resource":"a","limitApp":"b","threshold":1}`, `"threshold" belongs to a limit`},
		{"", param + `,"durationInSec":0}`, `"durationInSec" can't be 0`},
		{"", param + `,"burstCount":-1}`, `"burstCount"`},
		{"", param + `,"paramFlowItemList":[{"object":"a","count":1},{"object":"b","count":-2}]}`, `"count" can't be -2`},
		{"", param + `,"paramFlowItemList":[{"count":1}]}`, `"object" is missing`},
		{"", param + `,"paramFlowItemList":[{"object":"128","classType":"byte","count":1}]}`, "up to 8 bits"},
		{"", param + `,"paramFlowItemList":[{"object":"x","classType":"double","count":1}]}`, `"object" can't be "x"`},
		{"", param + `,"paramFlowItemList":["a"]}`, `"paramFlowItemList" can't hold "a"`},
		{"", gateway + `,"interval":0}`, `"interval" can't be 0`},
		{"", gateway + `,"interval":1,"intervalUnit":4}`, `"intervalUnit" can't be 4`},
		{"", gateway + `,"paramItem":{"parseStrategy":4}}`, `"fieldName" is missing`},
		{"", gateway + `,"paramItem":{"pattern":"(","matchStrategy":2}}`, `"pattern" can't be "("`},
		{"", `{"apiName":"g"}`, `"predicateItems" is missing`},
		{"", `{"apiName":"g","predicateItems":[{"pattern":"a","matchStrategy":3}]}`, `"matchStrategy" can't be 3`},
		{"", `{"apiName":"g","predicateItems":[{"items":[]},{"pattern":"[","matchStrategy":2}]}`, `"pattern" can't be "["`},

		// Entities.
		{"", flow + `,"rule":{"count":2}}`, `"count" has one value under "rule" and another`},
		{"", flow + `,"rule":"x"}`, `"rule" can't be "x"`},
		{"", flow + `,"clusterConfig":{"$ref":"$[0].clusterConfig"}}`, `"clusterConfig" is a "$ref"`},
		{"", `[` + flow + `},{"$ref":"$[0]"}]`, `rule 2: "$ref"`},

		// sentinel-golang.
		{"", `{"resource":"a","relationStrategy":0}`, `"threshold" is missing`},
		{"", goFlow + `,"controlBehavior":2}`, "0 (reject) or 1 (queue)"},
		{"", goFlow + `,"relationStrategy":2}`, `"relationStrategy" can't be 2`},
		{"", goFlow + `,"tokenCalculateStrategy":1}`, `"warmUpPeriodSec" is missing`},
		{"", goFlow + `,"tokenCalculateStrategy":1,"warmUpPeriodSec":1,"warmUpColdFactor":1}`, `"warmUpColdFactor" can't be 1`},
		{"", goFlow + `,"tokenCalculateStrategy":2,` + strings.Replace(memory, "9", "2", 1) + `}`, `"lowMemUsageThreshold" can't be 2`},
		{"", goFlow + `,"tokenCalculateStrategy":2,` + strings.NewReplacer("9", "0", "2", "0", "1", "0", "5", "0").Replace(memory) + `}`, "above 0"},
		{"", goFlow + `,"metricType":1}`, `"metricType" can't be 1`},
		{"", `{"resource":"a","metricType":0,"threshold":0}`, `"threshold" can't be 0`},
		{"", `{"resource":"a","metricType":0,"threshold":1.5}`, `"threshold" can't be 1.5`},
		{"", goBreak + `}`, `"maxAllowedRtMs" is missing`},
		{"", `{"resource":"a","strategy":1,"threshold":2,"retryTimeoutMs":1,"statIntervalMs":1}`, `"threshold" can't be 2`},
		{"", goParam + `,"metricType":1}`, `"durationInSec" is missing`},
		{"", goParam + `,"specificItems":{"a":1}}`, `"specificItems" can't be an object`},
		{"", goParam + `,"specificItems":[{"valKind":4,"valStr":"a","threshold":1}]}`, `"valKind" can't be 4`},
		{"", goParam + `,"specificItems":[{"valKind":0,"valStr":"a","threshold":1}]}`, `"valStr" can't be "a"`},
		{"", `{"resource":"a","threshold":1,"paramIndex":1,"paramKey":"k"}`, `"paramKey" can't be "k" while "paramIndex" is 1`},
		{"", `{"triggerCount":-1}`, `"triggerCount" can't be -1`},
		{"", `{"triggerCount":1,"metricType":5}`, `"metricType" can't be 5`},

		// Kinds, dialects and bundles.
		{"", `[` + degrade + `},` + param + `}]`, `"paramIdx" belongs to the kind param-flow, but "timeWindow" in rule 1`},
		{"gw-flow", flow + `,"burstCount":1}`, `"burstCount" belongs to the kind param-flow`},
		{"isolation", goFlow + `,"statIntervalInMs":1}`, "belongs to the kind flow"},
		{"isolation", flow + `}`, "not an isolation rule"},
		{"", goFlow + `,"limitApp":"web"}`, `mixes Java Sentinel's "limitApp"`},
		{"", `{"qps":1,"metricType":3}`, "mixes"},
		{"", `{"flow":[],"paramFlow":[]}`, `did you mean "param-flow"?`},
		{"", `{"rules":[` + flow + `}]}`, `"rules" is not a kind`},
		{"", `{"flow":` + flow + `}}`, `"flow" can't be an object`},
		{"", `{"flow":[` + degrade + `}]}`, "belongs to the kind degrade"},
		{"flow", `{"system":[{"qps":1}]}`, "the bundle has system rules"},
	} {
		t.Run(c.document, func(t *testing.T) {
			problems := errorsOf(t, c.document, converter.WithKind(c.kind))
			require.Len(t, problems, 1)
			assert.Contains(t, problems[0].String(), c.want)
			assert.NotEmpty(t, problems[0].Mend)
		})
	}
}

func TestAllFaultsAreReportedWithTheirPlaces(t *testing.T) {
	problems := errorsOf(t, "\ufeff[ // 注\r\n"+
		`{"resource": "订单", "Grade": 7, "count": -1},`+"\r\n"+
		`{"resource": "b", "count": 1},`+"\n"+
		`	{"count": 1}]`, converter.WithSource("f.json"))
	var places []string
	for _, f := range problems {
		places = append(places, fmt.Sprint(f.Source, ":", f.Line, ":", f.Column, " ", f.Kind, " ", f.Rule, " ", f.Resource, " ", f.Field))
	}
	assert.Equal(t, []string{"f.json:2:20 flow 1 订单 Grade", "f.json:2:32 flow 1 订单 count", "f.json:4:2 flow 3  resource"}, places)
}

func TestMessagesKeepTextAsText(t *testing.T) {
	message := errorsOf(t, `{"resource":"\u001b[2J\n`+strings.Repeat("x", 9000)+`","count":"\u202e"}`)[0].String()
	assert.Contains(t, message, `("\x1b[2J\nxxx`)
	assert.Contains(t, message, `"\u202e"`)
	assert.Less(t, len(message), 300)
}

func TestUnknownKind(t *testing.T) {
	_, err := converter.Decode([]byte("[]"), converter.WithKind("hotspot"))
	require.ErrorContains(t, err, `unknown kind "hotspot": use flow, degrade, param-flow`)
}

func TestLimits(t *testing.T) {
	nest := func(depth int) string {
		return flow + `,"id":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"
	}
	pad := func(size int) string { return "[]" + strings.Repeat(" ", size-2) }
	keys := func(n int) string {
		var s strings.Builder
		for i := range n {
			fmt.Fprintf(&s, `,"k%d":0`, i)
		}
		return flow + s.String() + "}"
	}
	for _, within := range []string{nest(31), pad(converter.MaxSize), keys(10_000)} {
		decode(t, within)
	}
	for want, beyond := range map[string]string{
		"larger than 16 MiB":   pad(converter.MaxSize + 1),
		"nested over 32 deep":  nest(32),
		"over 32 deep":         "// a comment first\n" + strings.Repeat("[", 1<<20),
		"10000 different keys": keys(10_001),
		"over 2097152 values":  "[" + strings.Repeat("0,", 2<<20) + "0]",
	} {
		problems := errorsOf(t, beyond)
		require.Len(t, problems, 1)
		assert.Contains(t, problems[0].Message, want)
	}

	problems := errorsOf(t, "["+strings.Repeat("{},", 10_000)+"]")
	require.Len(t, problems, 101)
	assert.Contains(t, problems[100].Message, "there are more")
}

func TestPatternsThatTogetherNeedTooMuchMemory(t *testing.T) {
	var rules []string
	for i := range 400 {
		rules = append(rules, fmt.Sprintf(`{"resource":"/%d/(?:abcdefghij){1000}","regex":true,"count":1}`, i))
	}
	assert.Len(t, decode(t, rules[0]).Flow, 1)
	assertOnly(t, "the patterns so far need over", errorsOf(t, "["+strings.Join(rules, ",")+"]"))
}
