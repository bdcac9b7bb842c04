package converter_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func TestAnEditKeepsWhatItDidNotTouch(t *testing.T) {
	for _, c := range []struct {
		name, document string
		edit           func(r core.Rules)
		want           string
	}{
		{
			"unknown fields", flow + `,"id":4,"Owner":{"team": ["x"]},"clusterConfig":{"zone":"b"}}`,
			func(r core.Rules) { r.Flow[0].Count, r.Flow[0].Cluster.Global = 9, true },
			`{"count":9,"id":4,"Owner":{"team":["x"]},"clusterConfig":{"zone":"b","thresholdType":1}}`,
		},
		{
			"a spelling that became untrue", flow + `,"id":4,"mode":"enforce","warmUpPeriodSec":0}`,
			func(r core.Rules) { r.Flow[0].Mode, r.Flow[0].Behavior = core.Off, core.WarmUp },
			`{"id":4,"mode":"off","warmUpPeriodSec":10}`,
		},
		{
			"a spelling that became invalid", flow + `,"clusterConfig":{"flowId":1,"strategy":5}}`,
			func(r core.Rules) { r.Flow[0].ClusterMode = true },
			`{"clusterMode":true,"clusterConfig":{"strategy":0}}`,
		},
		{
			"two keys for one time", degrade + `,"retryTimeoutMs":250}`,
			func(r core.Rules) { r.Degrade[0].OpenFor = time.Minute },
			`{"timeWindow":60,"retryTimeoutMs":null}`,
		},
		{
			"Java's types", param + `,"paramFlowItemList":[{"object":"1","classType":"long","count":1,"note":"n"},{"object":"2","classType":"long","count":1}]}`,
			func(r core.Rules) {
				r.ParamFlow[0].Exceptions[0].Value, r.ParamFlow[0].Exceptions[1].Value = core.ValueOf(8), core.ValueOf("vip")
			},
			`{"paramFlowItemList":[{"object":"8","classType":"long","note":"n"},{"object":"vip","classType":"java.lang.String"}]}`,
		},
		{
			"a part that was removed", gateway + `,"paramItem":{"index":0}}`,
			func(r core.Rules) { r.GatewayFlow[0].Param = core.GatewayParam{} },
			`{"paramItem":null}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			rules := decode(t, c.document)
			c.edit(rules)
			text, err := converter.Encode(rules)
			require.NoError(t, err)
			assertSubset(t, parse(t, []byte("["+c.want+"]")), parse(t, text))
		})
	}
}

func TestEncodeRefusesWhatWouldNotReadBack(t *testing.T) {
	for want, rule := range map[string]core.FlowRule{
		"Count must be": {Resource: "a", Count: math.NaN()},
		"warmUpPeriodSec: 1.5s is not a whole number of": {Resource: "a", WarmUpPeriod: 1500 * time.Millisecond},
		"the rules take over 16 MiB":                     {Resource: strings.Repeat("a", converter.MaxSize)},
		"invalid UTF-8":                                  {Resource: "\xff"},
		"Extra must be empty or a JSON object":           {Resource: "a", Extra: `1},{"resource":"b"`},
		`"timeWindow" belongs to the kind degrade`:       {Resource: "a", Extra: `{"timeWindow":1}`},
	} {
		_, err := converter.Encode(core.Rules{Flow: []core.FlowRule{rule}})
		assert.ErrorContains(t, err, want)
	}
}

func TestEncodeNoRules(t *testing.T) {
	assert.Equal(t, "[]\n", string(requireRoundTrip(t, core.Rules{}, "")))
}

func TestDiff(t *testing.T) {
	for _, c := range []struct {
		name, before, after string
		want                []string
	}{
		{"order and spelling", `[` + flow + `,"id":1,"x":2},{"resource":"b","count":2}]`,
			`[{"count":"2.0","Resource":"b","grade":1},` + flow + `,"x":2,"id":1}]`, nil},
		{"a repeat", `[` + flow + `}]`, `[` + flow + `},` + flow + `}]`, []string{`+ flow: "a" admits 1 call a second`}},
		{"kinds are apart", flow + `}`, gateway + `}`,
			[]string{`- flow: "a" admits 1 call a second`, `+ gw-flow: route "a" admits 1 call a second`}},
		{"the likeliest pair", `[` + flow + `},` + flow + `,"limitApp":"web"}]`, `{"resource":"a","count":3,"limitApp":"web"}`,
			[]string{`~ flow: "a" admits 3 calls a second from "web" [count: 1 -> 3]`, `- flow: "a" admits 1 call a second`}},
		{"nested and unknown fields", flow + `,"clusterConfig":{"flowId":1},"a\n":1}`, flow + `,"clusterConfig":{"flowId":2},"mode":"off"}`,
			[]string{`~ flow: "a" admits 1 call a second (off) [clusterConfig.flowId: 1 -> 2, mode: none -> "off", "a\n": 1 -> none]`}},
		{"no resource", `{"qps":1}`, `{"qps":2}`,
			[]string{`~ system: inbound calls are refused while they exceed 2 a second [qps: 1 -> 2]`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got []string
			for _, change := range converter.Diff(decode(t, c.before), decode(t, c.after)) {
				got = append(got, change.String())
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestDiffAccountsForEveryRule(t *testing.T) {
	for seed := range uint64(30) {
		before, after := newGenerator(seed).rules(), newGenerator(seed+1).rules()
		require.Empty(t, converter.Diff(before, newGenerator(seed).rules()))
		n := before.Len()
		for _, change := range converter.Diff(before, after) {
			switch {
			case change.Old == nil:
				n++
			case change.New == nil:
				n--
			default:
				require.NotEmpty(t, change.Fields)
			}
		}
		require.Equal(t, after.Len(), n)
	}
}
