package tokenserver

import (
	"slices"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
)

// Load replaces the rules of one source, as [core.Engine.Load] does. The server
// keeps the flow and hot-parameter rules in cluster mode, and ignores the rest.
func (s *Server) Load(source string, rules core.Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	defer s.markShadows()
	return s.engine.Load(source, core.Rules{
		Flow:      slices.DeleteFunc(slices.Clone(rules.Flow), func(r core.FlowRule) bool { return !r.ClusterMode || r.Grade != core.Rate }),
		ParamFlow: slices.DeleteFunc(slices.Clone(rules.ParamFlow), func(r core.ParamFlowRule) bool { return !r.ClusterMode || r.Grade != core.Rate }),
	})
}

func (s *Server) markShadows() {
	for _, status := range s.engine.Rules() {
		if l, ok := s.limits.byKey.Load(keyOf(status.Rule)); ok && status.Mode != core.Off {
			l.shadow.Store(status.Mode == core.Shadow)
		}
	}
}

// Engine returns the engine that holds the server's rules, for an admin handler
// to show. Requests do not pass through it, so it counts no traffic.
func (s *Server) Engine() *core.Engine { return s.engine }

// Rules is [core.Engine.Rules] with the server's own counts of requests.
func (s *Server) Rules() []core.RuleStatus {
	statuses := s.engine.Rules()
	for i := range statuses {
		status := &statuses[i]
		if l, ok := s.limits.byKey.Load(keyOf(status.Rule)); ok && status.Mode != core.Off {
			status.Blocked = l.blocked.Load()
			status.Matched = status.Blocked+l.granted.Load()+l.failed.Load() > 0
		}
	}
	return statuses
}

// A limitKey is how a request names its rule. Each type has its own flow IDs.
type limitKey struct {
	typ    messageType
	flowID int64
}

func keyOf(rule core.Rule) limitKey {
	switch r := rule.(type) {
	case core.FlowRule:
		return limitKey{typeFlow, r.Cluster.FlowID}
	case core.ParamFlowRule:
		return limitKey{typeParam, r.Cluster.FlowID}
	default:
		return limitKey{}
	}
}

// limitTable is the cluster as the server's engine sees it. The engine merges
// the sources and decides which rules are shared; the table notes their budgets.
type limitTable struct {
	*cluster.Cluster
	byKey *xsync.Map[limitKey, *limit]
}

func (t limitTable) Share(shared core.SharedLimit) core.Budget {
	l := &limit{key: limitKey{typeFlow, shared.Config.FlowID}, kind: shared.Kind, resource: shared.Resource}
	if shared.Kind == core.KindParamFlow {
		l.key.typ = typeParam
	} else {
		shared.PerValue = false
	}
	l.Budget, _ = t.Cluster.Share(shared).(*cluster.Budget)
	return t.add(l)
}

func (t limitTable) add(l *limit) *limit {
	l.table, l.answers = t, new(answers)
	if old, ok := t.byKey.Load(l.key); ok {
		l.answers = old.answers
	}
	t.byKey.Store(l.key, l)
	return l
}

// A limit is one rule that the server answers for.
type limit struct {
	*cluster.Budget
	*answers

	table    limitTable
	key      limitKey
	kind     core.Kind
	resource string
	shadow   atomic.Bool
}

// answers counts a rule's requests by outcome, across edits of the rule.
type answers struct{ granted, blocked, failed atomic.Int64 }

// Release withdraws the limit, unless an edited rule has taken its place.
func (l *limit) Release() {
	if current, _ := l.table.byKey.Load(l.key); current == l {
		l.table.byKey.Delete(l.key)
	}
	l.Budget.Release()
}

// answer counts a grant and puts it in the protocol's terms.
func (l *limit) answer(req *request, grant core.Grant) reply {
	switch {
	case grant.Fallback:
		l.failed.Add(1)
		if !l.shadow.Load() {
			return reply{req.header, statusFail, 0}
		}
	case !grant.OK:
		l.blocked.Add(1)
		if !l.shadow.Load() {
			return reply{req.header, statusBlocked, 0}
		}
	default:
		l.granted.Add(1)
	}
	if len(req.values) > 1 {
		return reply{req.header, statusOK, -1} // no one figure fits several values
	}
	return reply{req.header, statusOK, max(grant.Remaining, 0)}
}
