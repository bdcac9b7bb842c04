package dashboard

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// A kind is how the Dashboard sees the rules of type R.
type kind[R core.Rule] struct {
	in      func(*core.Rules) *[]R
	subject func(R) string // what an edit cannot change
	fields  string         // the JSON keys that the Dashboard sends back as it got them
	// strip removes unknown fields. It must not write through a slice of the rule.
	strip func(*R)
	// settle, if set, evens out what the Dashboard changes though nobody edited it.
	settle func(*R)
	// finish, if set, completes a rule that is about to replace stored, which
	// for a new rule is the zero value.
	finish func(edited *R, stored R)
}

func newEditors() map[core.Kind]editor {
	return map[core.Kind]editor{
		core.KindFlow: editorOf(kind[core.FlowRule]{
			in:      func(all *core.Rules) *[]core.FlowRule { return &all.Flow },
			subject: func(r core.FlowRule) string { return r.Resource },
			fields: "resource limitApp grade count strategy refResource controlBehavior warmUpPeriodSec " +
				"maxQueueingTimeMs clusterMode clusterConfig",
			strip:  func(r *core.FlowRule) { r.Extra = "" },
			settle: func(r *core.FlowRule) { *r = r.WithDefaults(); settleCluster(r.ClusterMode, &r.Cluster) },
			finish: func(r *core.FlowRule, _ core.FlowRule) { assignFlowID(r.ClusterMode, &r.Cluster) },
		}),
		core.KindParamFlow: editorOf(kind[core.ParamFlowRule]{
			in:      func(all *core.Rules) *[]core.ParamFlowRule { return &all.ParamFlow },
			subject: func(r core.ParamFlowRule) string { return r.Resource },
			fields: "resource grade paramIdx count durationInSec burstCount controlBehavior maxQueueingTimeMs " +
				"paramFlowItemList clusterMode clusterConfig",
			strip:  func(r *core.ParamFlowRule) { r.Extra, r.Exceptions = "", withExtrasOf(nil, r.Exceptions) },
			settle: func(r *core.ParamFlowRule) { *r = r.WithDefaults(); settleCluster(r.ClusterMode, &r.Cluster) },
			finish: func(r *core.ParamFlowRule, stored core.ParamFlowRule) {
				r.Exceptions = withExtrasOf(stored.Exceptions, r.Exceptions)
				assignFlowID(r.ClusterMode, &r.Cluster)
			},
		}),
		core.KindDegrade: editorOf(kind[core.DegradeRule]{
			in:      func(all *core.Rules) *[]core.DegradeRule { return &all.Degrade },
			subject: func(r core.DegradeRule) string { return r.Resource },
			fields:  "resource limitApp grade count timeWindow minRequestAmount slowRatioThreshold statIntervalMs",
			strip:   func(r *core.DegradeRule) { r.Extra = "" },
			settle:  func(r *core.DegradeRule) { *r = r.WithDefaults() },
		}),
		core.KindAuthority: editorOf(kind[core.AuthorityRule]{
			in:      func(all *core.Rules) *[]core.AuthorityRule { return &all.Authority },
			subject: func(r core.AuthorityRule) string { return r.Resource },
			fields:  "resource limitApp strategy",
			strip:   func(r *core.AuthorityRule) { r.Extra = "" },
		}),
		core.KindSystem: editorOf(kind[core.SystemRule]{
			in:      func(all *core.Rules) *[]core.SystemRule { return &all.System },
			subject: func(core.SystemRule) string { return "" },
			fields:  "highestSystemLoad highestCpuUsage qps avgRt maxThread",
			strip:   func(r *core.SystemRule) { r.Extra = "" },
		}),
		core.KindGatewayFlow: editorOf(kind[core.GatewayFlowRule]{
			in:      func(all *core.Rules) *[]core.GatewayFlowRule { return &all.GatewayFlow },
			subject: func(r core.GatewayFlowRule) string { return r.Resource },
			fields:  "resource resourceMode grade count intervalSec controlBehavior burst maxQueueingTimeoutMs paramItem",
			strip:   func(r *core.GatewayFlowRule) { r.Extra = "" },
			settle:  func(r *core.GatewayFlowRule) { *r = r.WithDefaults() },
		}),
		core.KindAPIGroup: editorOf(kind[core.APIGroup]{
			in:      func(all *core.Rules) *[]core.APIGroup { return &all.APIGroups },
			subject: func(g core.APIGroup) string { return g.Name },
			fields:  "apiName predicateItems",
			strip:   func(g *core.APIGroup) { g.Extra = "" },
			settle: func(g *core.APIGroup) { // Java holds the paths in a hash set
				slices.SortFunc(g.Paths, func(a, b core.PathPattern) int {
					return cmp.Or(cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Match, b.Match))
				})
				g.Paths = slices.Compact(g.Paths)
			},
		}),
	}
}

// settleCluster forgets the flowId, which the Dashboard replaces with a number
// from its own counter whenever it lists a rule.
func settleCluster(clusterMode bool, config *core.ClusterConfig) {
	if config.FlowID = 0; !clusterMode {
		*config = core.ClusterConfig{}
	}
}

// assignFlowID gives a new cluster rule an id at random, since Java's token
// server has one space of ids for all applications. JavaScript can hold it exactly.
func assignFlowID(clusterMode bool, config *core.ClusterConfig) {
	if clusterMode && config.FlowID <= 0 {
		config.FlowID = 1 + rand.Int64N(1<<53-1)
	}
}

// withExtrasOf returns a copy of exceptions that has the unknown fields of stored.
func withExtrasOf(stored, exceptions []core.ParamException) (joined []core.ParamException) {
	extras := make(map[core.Value]string, len(stored))
	for _, e := range stored {
		extras[e.Value] = e.Extra
	}
	for _, e := range exceptions {
		e.Extra = extras[e.Value]
		joined = append(joined, e)
	}
	return joined
}

// encode writes rules with only the fields that the Dashboard keeps.
func (k kind[R]) encode(rules []R) ([]byte, error) {
	var all core.Rules
	for _, r := range rules {
		*k.in(&all) = append(*k.in(&all), k.stripped(r))
	}
	data, err := converter.Encode(all)
	if err != nil {
		return nil, err
	}
	var objects []map[string]json.RawMessage
	if err := json.Unmarshal(data, &objects); err != nil {
		return nil, err
	}
	kept := strings.Fields(k.fields)
	for _, object := range objects {
		maps.DeleteFunc(object, func(key string, _ json.RawMessage) bool { return !slices.Contains(kept, key) })
	}
	return json.Marshal(objects)
}

// decode validates a list from the Dashboard, and returns it in a form in which
// rules that nobody edited are equal to those that were listed.
func (k kind[R]) decode(data []byte) ([]R, error) {
	var zero R
	all, err := converter.Decode(data, converter.WithKind(zero.Kind()), converter.WithSource("the Dashboard's list"))
	rules := *k.in(&all)
	for i := range rules {
		if k.strip(&rules[i]); k.settle != nil {
			k.settle(&rules[i])
		}
	}
	return rules, err
}

func (k kind[R]) stripped(r R) R {
	k.strip(&r)
	return r
}
