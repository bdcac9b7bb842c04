package core_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func listing(rule core.Rule) (rules core.Rules) {
	switch r := rule.(type) {
	case core.FlowRule:
		rules.Flow = append(rules.Flow, r)
	case core.DegradeRule:
		rules.Degrade = append(rules.Degrade, r)
	case core.ParamFlowRule:
		rules.ParamFlow = append(rules.ParamFlow, r)
	case core.AuthorityRule:
		rules.Authority = append(rules.Authority, r)
	case core.SystemRule:
		rules.System = append(rules.System, r)
	case core.GatewayFlowRule:
		rules.GatewayFlow = append(rules.GatewayFlow, r)
	case core.APIGroup:
		rules.APIGroups = append(rules.APIGroups, r)
	}
	return rules
}

// The converter's tests cover what a document can say. These are the faults
// that only Go code can make, and those that would hurt the engine.
func TestValidateNamesTheField(t *testing.T) {
	nan, sec := math.NaN(), time.Second
	for _, c := range []struct {
		field string
		rule  core.Rule
	}{
		{"Resource", core.FlowRule{Resource: "\u3000"}},
		{"Resource", core.AuthorityRule{Resource: "a)(b", Regex: true, LimitApp: "x"}},
		{"Count", core.FlowRule{Resource: "a", Count: nan}},
		{"Count", core.GatewayFlowRule{Resource: "a", Count: math.Inf(1)}},
		{"Grade", core.FlowRule{Resource: "a", Grade: 2}},
		{"Behavior", core.ParamFlowRule{Resource: "a", Behavior: 4}},
		{"Strategy", core.FlowRule{Resource: "a", Strategy: 3}},
		{"Mode", core.SystemRule{Mode: 3}},
		{"StatInterval", core.FlowRule{Resource: "a", StatInterval: time.Microsecond}},
		{"MaxQueueingTime", core.FlowRule{Resource: "a", Behavior: core.Queue, MaxQueueingTime: math.MaxInt64}},
		{"Cluster.SampleCount", core.FlowRule{Resource: "a", ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 1, SampleCount: 2000, Window: 2 * sec}}},
		{"Cluster.SampleCount", core.ParamFlowRule{Resource: "a", ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 1, Window: 5 * time.Millisecond}}},
		{"OpenFor", core.DegradeRule{Resource: "a"}},
		{"StatBuckets", core.DegradeRule{Resource: "a", OpenFor: sec, StatBuckets: 1001}},
		{"SlowRatioThreshold", core.DegradeRule{Resource: "a", OpenFor: sec, Grade: core.ErrorCount, SlowRatioThreshold: nan}},
		{"Burst", core.ParamFlowRule{Resource: "a", Burst: math.MaxInt64}},
		{"Exceptions.Value", core.ParamFlowRule{Resource: "a", Exceptions: []core.ParamException{{}}}},
		{"Exceptions.Value", core.ParamFlowRule{Resource: "a", Exceptions: []core.ParamException{{Value: core.ValueOf(nan)}}}},
		{"Load", core.SystemRule{Load: &nan}},
		{"Param.Part", core.GatewayFlowRule{Resource: "a", Param: core.GatewayParam{Field: "X-User"}}},
		{"Paths.Match", core.APIGroup{Name: "g", Paths: []core.PathPattern{{Pattern: "/", Match: core.MatchContains}}}},
	} {
		err := listing(c.rule).Validate()
		fault, ok := errors.AsType[*core.RuleError](err)
		require.True(t, ok, "%#v", c.rule)
		assert.Equal(t, c.field, fault.Field)
		assert.Equal(t, c.rule.Kind(), fault.Kind)
		assert.Equal(t, fault.Error(), err.Error(), "one fault")
	}
}

func TestValidateGivesAFlowIDToOneRuleOfAKind(t *testing.T) {
	config := core.ClusterConfig{FlowID: 7}
	first := core.FlowRule{Resource: "a", ClusterMode: true, Cluster: config}
	repeat, off, rival := first.WithDefaults(), first, first
	repeat.Extra, off.Mode, rival.Count = `{"id":2}`, core.Off, 5
	rules := core.Rules{
		Flow:      []core.FlowRule{first, repeat, off, {Resource: "local", Cluster: config}},
		ParamFlow: []core.ParamFlowRule{{Resource: "a", ClusterMode: true, Cluster: config}},
	}
	require.NoError(t, rules.Validate())

	rules.Flow = append(rules.Flow, rival)
	require.EqualError(t, rules.Validate(), `flow rule 5 ("a"): Cluster.FlowID must be unique, and rule 1 has the same`)
}

func validRules(n int, clustered bool) (rules core.Rules) {
	for _, i := range rand.Perm(n) {
		rules.Flow = append(rules.Flow, core.FlowRule{
			Resource: "/orders/" + strconv.Itoa(i), Count: 5,
			ClusterMode: clustered, Cluster: core.ClusterConfig{FlowID: int64(i + 1)},
		})
	}
	return rules
}

func TestValidateAllocatesNothingForARule(t *testing.T) {
	rules := validRules(100, false)
	rules.Degrade = []core.DegradeRule{{Resource: "a", OpenFor: time.Second}}
	rules.ParamFlow = []core.ParamFlowRule{{Resource: "a", Exceptions: []core.ParamException{{Value: core.ValueOf(1)}}}}
	rules.GatewayFlow = []core.GatewayFlowRule{{Resource: "a"}}
	require.NoError(t, rules.Validate())
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { _ = rules.Validate() }), 2.0)
}

func BenchmarkValidate(b *testing.B) {
	for name, clustered := range map[string]bool{"local": false, "cluster": true} {
		b.Run(name, func(b *testing.B) {
			const n = 10_000
			rules := validRules(n, clustered)
			b.ReportAllocs()
			for b.Loop() {
				if err := rules.Validate(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/rule")
		})
	}
}
