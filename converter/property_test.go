package converter_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// A generator makes rules and documents from a seed.
type generator struct {
	*rand.Rand
	flowID int64
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 1))} }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func some[T any](g *generator, one func() T) (list []T) {
	for range g.IntN(3) {
		list = append(list, one())
	}
	return list
}

func (g *generator) name() string   { return pick(g, "a", "GET:/b", "订单", `q"\\`, "<&>\t") }
func (g *generator) count() float64 { return pick(g, 0, 0.25, 7, 1e21) }
func (g *generator) millis() time.Duration {
	return pick(g, 0, time.Millisecond, 1500*time.Millisecond, time.Minute)
}
func (g *generator) seconds() time.Duration {
	return pick(g, 0, time.Second, 90*time.Second)
}
func (g *generator) mode() core.Mode         { return core.Mode(g.IntN(3)) }
func (g *generator) grade() core.Measure     { return core.Measure(g.IntN(2)) }
func (g *generator) behavior() core.Behavior { return core.Behavior(g.IntN(4)) }
func (g *generator) extra() string           { return pick(g, "", `{"id":7,"remark":{"by":["x"]}}`) }
func (g *generator) flip() bool              { return g.IntN(2) == 0 }

func (g *generator) cluster() core.ClusterConfig {
	g.flowID++
	return core.ClusterConfig{FlowID: g.flowID + 1<<62, Global: g.flip(), PassWhenDown: g.flip(), SampleCount: pick(g, 0, 4), Window: g.seconds()}
}

// rules returns valid rules that use every field, with defaults filled in.
func (g *generator) rules() core.Rules {
	return core.Rules{
		Flow: some(g, func() core.FlowRule {
			return core.FlowRule{
				Resource: g.name(), Count: g.count(), Grade: g.grade(), LimitApp: pick(g, "", "other", "web"),
				Strategy: core.Strategy(g.IntN(3)), RefResource: g.name(), Behavior: g.behavior(), WarmUpPeriod: g.seconds(),
				ColdFactor: pick(g, 0, 5), MaxQueueingTime: g.millis(), StatInterval: g.millis(),
				Throttle: g.flip(), RetryBudget: pick(g, 0, 0.1), Priorities: pick(g, nil, &core.Priorities{{LimitApp: "web", Priority: core.PriorityBulk}}),
				Memory:      pick(g, core.MemoryLimit{}, core.MemoryLimit{LowUsageCount: 9, HighUsageCount: 2, LowWaterMark: 1, HighWaterMark: 1 << 40}),
				ClusterMode: g.flip(), Cluster: g.cluster(), Mode: g.mode(), Extra: g.extra(),
			}.WithDefaults()
		}),
		Quota: some(g, func() core.QuotaRule {
			g.flowID++
			r := core.QuotaRule{
				Resource: g.name() + fmt.Sprint(g.flowID), Limit: pick[int64](g, 0, 5, 1<<53), Per: pick[core.Period](g, "minute", "month"),
				TimeZone: pick(g, "", "Asia/Shanghai"), By: some(g, func() core.Selector { return pick[core.Selector](g, "origin", "header:X-Key") }),
				When: pick(g, nil, []core.Condition{{Selector: "arg:plan", Value: g.name()}, {Selector: "method", Value: "7"}}),
				Name: pick(g, "", "free"), Mode: g.mode(), Extra: g.extra(),
			}
			if len(r.By) > 0 {
				r.Overrides = some(g, func() core.QuotaOverride {
					return core.QuotaOverride{Values: []string{g.name(), "007"}[:len(r.By)], Limit: g.Int64N(9), Extra: g.extra()}
				})
			}
			return r
		}),
		Degrade: some(g, func() core.DegradeRule {
			return core.DegradeRule{
				Resource: g.name(), Regex: g.flip(), Grade: core.Trigger(g.IntN(3)), Count: g.Float64(), SlowRatioThreshold: pick(g, 0, 0.35, 1),
				OpensAtThreshold: g.flip(), MinRequests: g.IntN(9), StatInterval: g.millis(), StatBuckets: g.IntN(4),
				OpenFor: g.millis() + time.Second, Probes: g.IntN(4), Timeout: g.millis(), Mode: g.mode(), Extra: g.extra(),
			}.WithDefaults()
		}),
		ParamFlow: some(g, func() core.ParamFlowRule {
			return core.ParamFlowRule{
				Resource: g.name(), ParamIdx: -g.IntN(3), ParamKey: pick(g, "", "user"), Count: g.count(), Grade: g.grade(),
				Duration: g.seconds(), Burst: g.Int64N(3), Behavior: g.behavior(), MaxQueueingTime: g.millis(), Capacity: pick(g, 0, 500),
				Exceptions: some(g, func() core.ParamException {
					value := pick(g, core.ValueOf("7"), core.ValueOf(7), core.ValueOf(int64(1)<<40), core.ValueOf(7.0), core.ValueOf(1e30), core.ValueOf(true))
					return core.ParamException{Value: value, Count: g.Int64N(3), Extra: g.extra()}
				}),
				ClusterMode: g.flip(), Cluster: g.cluster(), Mode: g.mode(), Extra: g.extra(),
			}.WithDefaults()
		}),
		Authority: some(g, func() core.AuthorityRule {
			return core.AuthorityRule{Resource: g.name(), Regex: g.flip(), LimitApp: "a, b", Deny: g.flip(), Mode: g.mode(), Extra: g.extra()}
		}),
		System: some(g, func() core.SystemRule {
			return core.SystemRule{
				QPS: pick(g, nil, new(g.count())), MaxThread: pick(g, nil, new(g.Int64N(3))), AvgRT: pick(g, nil, new(g.millis())),
				Load: pick(g, nil, new(g.count())), CPU: pick(g, nil, new(g.Float64())), Shedding: core.Shedding(g.IntN(3)), Mode: g.mode(),
			}
		}),
		GatewayFlow: some(g, func() core.GatewayFlowRule {
			param := core.GatewayParam{Part: core.RequestPart(1 + g.IntN(5)), Field: "f", Pattern: pick(g, "", "p"), Match: core.Match(g.IntN(4))}
			return core.GatewayFlowRule{
				Resource: g.name(), IsGroup: g.flip(), Count: g.count(), Grade: g.grade(), Interval: g.seconds(), Burst: g.Int64N(3),
				Behavior: g.behavior(), MaxQueueingTime: g.millis(), Param: pick(g, core.GatewayParam{}, param), Mode: g.mode(), Extra: g.extra(),
			}.WithDefaults()
		}),
		APIGroups: some(g, func() core.APIGroup {
			return core.APIGroup{Name: g.name(), Mode: g.mode(), Extra: g.extra(), Paths: some(g, func() core.PathPattern {
				return core.PathPattern{Pattern: g.name(), Match: core.Match(g.IntN(3)), Extra: g.extra()}
			})}
		}),
	}
}

func TestTypedRulesSurviveEncoding(t *testing.T) {
	for seed := range uint64(150) {
		rules := newGenerator(seed).rules()
		requireRoundTrip(t, rules, "")
	}
}

// document returns a rule that is valid but for a few random members.
func (g *generator) document() []byte {
	members := strings.Split(pick(g,
		`"resource":"a";"count":1`, `"resource":"a";"threshold":1`, `"resource":"a";"limitApp":"b"`,
		`"resource":"a";"count":1;"timeWindow":2`, `"resource":"a";"count":1;"paramIdx":0`, `"resource":"a";"threshold":1;"paramIndex":0`,
		`"resource":"a";"threshold":1;"retryTimeoutMs":1500;"statIntervalMs":10;"maxAllowedRtMs":1`,
		`"resource":"a";"count":1;"burst":0`, `"qps":1`, `"triggerCount":0.5`, `"apiName":"a";"predicateItems":[]`,
	), ";")
	for range g.IntN(5) {
		members = append(members, g.member(true))
	}
	g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	rule := "{" + strings.Join(members, ",") + "}"
	return []byte(pick(g, "["+rule+"]", "["+rule+"]", rule, `[{"id":1,"rule":`+rule+`}]`))
}

var sampleKeys = strings.Fields(`regex grade limitApp strategy refResource controlBehavior warmUpPeriodSec maxQueueingTimeMs
	clusterMode mode allowZeroWait statIntervalInMs warmUpColdFactor lowMemUsageThreshold tokenCalculateStrategy relationStrategy
	metricType slowRatioThreshold minRequestAmount retryTimeoutMs probeNum statSlidingWindowBucketCount opensAtThreshold timeoutMs
	durationInSec burstCount paramKey paramsMaxCapacity avgRt avgLoad maxThread highestCpuUsage interval intervalUnit intervalSec
	id remark cut Grade limit_app strategi flowId sampleCount thresholdType fallbackToLocalWhenFail resourceTimeout
	parseStrategy fieldName pattern matchStrategy classType valKind`)

func (g *generator) member(mayNest bool) string {
	if mayNest && g.IntN(5) == 0 {
		more := g.member(false)
		value := pick(g, `"7"`, `7`, `"1.50"`, `"TRUE"`, `"1"`, `"+7"`)
		return pick(g, `"clusterConfig":{`+more+`}`, `"clusterMode":true,"clusterConfig":{"flowId":1,`+more+`}`, `"paramItem":{`+more+`}`,
			`"paramFlowItemList":[{"count":1,"object":`+value+`,"classType":`+pick(g, `"long"`, `"char"`, `"float"`, `"boolean"`, `null`)+`}]`,
			`"specificItems":[{"threshold":1,"valStr":`+value+`,"valKind":`+pick(g, "0", "1", "2", "3")+`}]`)
	}
	return fmt.Sprintf("%q:%s", pick(g, sampleKeys...),
		pick(g, "0", "0", "1", "1", "2", "3", "-1", "-7", "1000", "0.5", `"1"`, "2.0", "1e18", "true", `"false"`, "null", `""`, `"default"`, `"shadow"`, "{}"))
}

func TestRandomDocuments(t *testing.T) {
	g, accepted := newGenerator(1), 0
	const tries = 3000
	for range tries {
		if checkDocument(t, g.document(), "") {
			accepted++
		}
	}
	require.Greater(t, accepted, tries/5)
}

// checkDocument holds any bytes to what Decode promises.
func checkDocument(t testing.TB, data []byte, kind core.Kind) (accepted bool) {
	t.Helper()
	original := bytes.Clone(data)
	requireOneLine := func(p converter.Problem) {
		require.Positive(t, p.Line)
		require.False(t, strings.ContainsFunc(p.String(), unicode.IsControl), "%q", p)
	}
	rules, err := converter.Decode(data, converter.WithKind(kind), converter.WithWarnings(requireOneLine))
	require.Equal(t, original, data)
	if err != nil {
		refusal, ok := errors.AsType[*converter.Error](err)
		require.True(t, ok, "%v", err)
		require.Zero(t, rules)
		for _, problem := range refusal.Faults {
			requireOneLine(problem)
		}
		return false
	}

	engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
	defer engine.Close()
	require.NoError(t, engine.Load("test", rules), "%s", data)
	notes, err := converter.CheckJava(data, converter.WithKind(kind))
	require.NoError(t, err)
	for _, note := range notes {
		requireOneLine(note)
	}

	text, err := converter.Encode(rules)
	require.NoError(t, err, "%s", data)
	if len(rules.Authority) == rules.Len() {
		kind = core.KindAuthority // a list of "default" does not tell its kind
	}
	again, err := converter.Decode(text, converter.WithKind(kind))
	require.NoError(t, err, "%s\n%s", data, text)
	require.Empty(t, converter.Diff(rules, again), "%s\n%s", data, text)
	require.Equal(t, withoutExtras(rules), withoutExtras(again), "%s\n%s", data, text)
	return true
}

// withoutExtras returns each rule's typed fields, with defaults filled in.
func withoutExtras(rules core.Rules) (typed []core.Rule) {
	for rule := range rules.All() {
		switch r := rule.(type) {
		case core.FlowRule:
			r.Extra = ""
			rule = r.WithDefaults()
		case core.DegradeRule:
			r.Extra = ""
			rule = r
		case core.ParamFlowRule:
			r.Extra, r.Exceptions = "", slices.Clone(r.Exceptions)
			for i := range r.Exceptions {
				r.Exceptions[i].Extra = ""
			}
			rule = r.WithDefaults()
		}
		typed = append(typed, rule)
	}
	return typed
}

func FuzzDecode(f *testing.F) {
	for _, c := range loadCases(f) {
		f.Add(c.data, uint8(0))
	}
	for seed := range uint64(20) {
		f.Add(newGenerator(seed).document(), uint8(seed))
	}
	f.Add([]byte(`{"flow":[{"resource":"a","count":1}],"system":[{"qps":1}]}`), uint8(0))
	f.Add([]byte("_d: &d {count: 1}\nflow:\n- <<: *d # c\n  resource: 'a'\n  note: |\n    x\n- {resource: no, count: !!int 2}\n"), uint8(0))
	kinds := append([]core.Kind{""}, converter.Kinds()...)
	f.Fuzz(func(t *testing.T, data []byte, kind uint8) {
		checkDocument(t, data, kinds[int(kind)%len(kinds)])
	})
}

// FuzzSyntax compares the syntax that is accepted with hujson's, in the one
// place where any value will do.
func FuzzSyntax(f *testing.F) {
	for _, seed := range []string{`[1,]`, `[,]`, `{,}`, `[/* a, b */]`, `[1,,]`, `"//" // x`, `1 /* open`, `{"a":1,/**/}`, `"\\"`, `1/**/2`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if len(value) > 30 || strings.ContainsFunc(value, func(r rune) bool { return r > '~' }) || strings.Contains(value, `\u`) {
			t.Skip("nesting is limited, and text must be Unicode")
		}
		document := []byte(`[{"qps":1,"id":` + value + "\n}]")
		_, want := hujson.Parse(append(bytes.Clone(document), '\n'))
		_, err := converter.Decode(document)
		if refusal, ok := errors.AsType[*converter.Error](err); ok && refusal.Faults[0].Rule > 0 {
			err = nil // the value broke out of its place, and made a bad rule
		}
		require.Equal(t, want == nil, err == nil, "hujson: %v; Decode: %v", want, err)
	})
}
