package dashboard

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

func newEditors() map[core.Kind]editor {
	return map[core.Kind]editor{
		core.KindFlow: editorOf(kind[core.FlowRule]{
			in:      func(all *core.Rules) *[]core.FlowRule { return &all.Flow },
			subject: func(r core.FlowRule) string { return r.Resource },
			fields: "resource limitApp grade count strategy refResource controlBehavior warmUpPeriodSec " +
				"maxQueueingTimeMs clusterMode clusterConfig",
			approximate: func(r *core.FlowRule) {
				if r.Behavior.Queues() {
					r.MaxQueueingTime = max(r.MaxQueueingTime, time.Millisecond) // Java has no queue without a wait
				}
			},
			settle: func(r *core.FlowRule) { *r = r.WithDefaults(); settleCluster(r.ClusterMode, &r.Cluster) },
			finish: func(r *core.FlowRule, _ core.FlowRule) { assignFlowID(r.ClusterMode, &r.Cluster) },
		}),
		core.KindParamFlow: editorOf(kind[core.ParamFlowRule]{
			in:      func(all *core.Rules) *[]core.ParamFlowRule { return &all.ParamFlow },
			subject: func(r core.ParamFlowRule) string { return r.Resource },
			fields: "resource grade paramIdx count durationInSec burstCount controlBehavior maxQueueingTimeMs " +
				"paramFlowItemList clusterMode clusterConfig",
			settle: func(r *core.ParamFlowRule) { *r = r.WithDefaults(); settleCluster(r.ClusterMode, &r.Cluster) },
			finish: func(r *core.ParamFlowRule, stored core.ParamFlowRule) {
				r.Exceptions = withUnknownFields(stored.Exceptions, r.Exceptions)
				assignFlowID(r.ClusterMode, &r.Cluster)
			},
		}),
		core.KindDegrade: editorOf(kind[core.DegradeRule]{
			in:      func(all *core.Rules) *[]core.DegradeRule { return &all.Degrade },
			subject: func(r core.DegradeRule) string { return r.Resource },
			fields:  "resource limitApp grade count timeWindow minRequestAmount slowRatioThreshold statIntervalMs",
			settle:  func(r *core.DegradeRule) { *r = r.WithDefaults() },
		}),
		core.KindAuthority: editorOf(kind[core.AuthorityRule]{
			in:      func(all *core.Rules) *[]core.AuthorityRule { return &all.Authority },
			subject: func(r core.AuthorityRule) string { return r.Resource },
			fields:  "resource limitApp strategy",
		}),
		core.KindSystem: editorOf(kind[core.SystemRule]{
			in:      func(all *core.Rules) *[]core.SystemRule { return &all.System },
			subject: func(core.SystemRule) string { return "" },
			fields:  "highestSystemLoad highestCpuUsage qps avgRt maxThread",
		}),
		core.KindGatewayFlow: editorOf(kind[core.GatewayFlowRule]{
			in:      func(all *core.Rules) *[]core.GatewayFlowRule { return &all.GatewayFlow },
			subject: func(r core.GatewayFlowRule) string { return r.Resource },
			fields:  "resource resourceMode grade count intervalSec controlBehavior burst maxQueueingTimeoutMs paramItem",
			settle:  func(r *core.GatewayFlowRule) { *r = r.WithDefaults() },
		}),
		core.KindAPIGroup: editorOf(kind[core.APIGroup]{
			in:      func(all *core.Rules) *[]core.APIGroup { return &all.APIGroups },
			subject: func(g core.APIGroup) string { return g.Name },
			fields:  "apiName predicateItems",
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
