package core

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/pathmatch"
	"github.com/sluice/sluice/core/internal/tally"
)

// A rule is a Rule made ready for calls. It lives as long as some source
// publishes the same rule, and holds the state that all its resources share.
type rule struct {
	matched atomic.Bool
	mode    Mode
	cause   cause
	grade   Measure
	blocked tally.Counter
	report  blockReport
	refusal BlockError

	id       uint64
	identity identity
	spec     Rule   // with defaults filled in
	version  uint64 // of the last ruleset that has it; guarded by Engine.mu

	resource string
	pattern  *pathmatch.Pattern // if resource is one

	flowID   int64 // 0 unless in cluster mode
	budget   Budget
	unshared string // why a cluster rule has no budget

	// One of these is set, by kind.
	flow      *FlowRule
	degrade   *DegradeRule
	hot       *hotRule
	authority *callerList
	system    *systemLimits
	group     *pathGroup
}

func (r *rule) compile(spec Rule, seed maphash.Seed) (err error) {
	var (
		regex   bool
		cluster bool
		config  ClusterConfig
		retry   time.Duration
	)
	switch s := spec.(type) {
	case AuthorityRule:
		r.cause, r.resource, r.mode, regex = byAuthority, s.Resource, s.Mode, s.Regex
		r.spec, r.authority = s, newCallerList(s)
	case SystemRule:
		r.cause, r.mode, retry = bySystem, s.Mode, time.Second
		r.spec, r.system = s, newSystemLimits(s)
	case GatewayFlowRule:
		s = s.WithDefaults()
		r.cause, r.resource, r.mode, r.grade = byGateway, s.Resource, s.Mode, s.Grade
		r.spec, retry = s, retryAfter(s.Count, s.Interval)
		r.hot, err = newGatewayRule(s, seed)
	case ParamFlowRule:
		s = s.WithDefaults()
		s.Exceptions = slices.Clone(s.Exceptions)
		r.cause, r.resource, r.mode, r.grade, regex = byParam, s.Resource, s.Mode, s.Grade, s.Regex
		r.spec, r.hot, retry = s, newParamRule(s, seed), retryAfter(s.Count, s.Duration)
		cluster, config = s.ClusterMode, s.Cluster
	case FlowRule:
		s = s.WithDefaults()
		r.cause, r.resource, r.mode, r.grade, regex = byFlow, s.Resource, s.Mode, s.Grade, s.Regex
		r.spec, r.flow, retry = s, &s, retryAfter(s.fullCount(), s.StatInterval)
		cluster, config = s.ClusterMode, s.Cluster
	case DegradeRule:
		s = s.WithDefaults()
		r.cause, r.resource, r.mode, regex = byBreaker, s.Resource, s.Mode, s.Regex
		r.spec, r.degrade = s, &s
	case APIGroup:
		s.Paths = slices.Clone(s.Paths)
		r.resource, r.mode, r.spec = s.Name, s.Mode, s
		r.group, err = newPathGroup(s)
	}
	if cluster && r.mode != Off {
		r.flowID = config.FlowID
	}
	if regex {
		r.pattern, err = pathmatch.Regex(r.resource)
	}
	r.refusal = BlockError{Rule: r.spec, retryAfter: retry}
	return err
}

func (r *rule) unshare() {
	if r.budget != nil {
		r.budget.Release()
	}
}

// noteMatch records that the rule has applied to a call.
func (r *rule) noteMatch() {
	if !r.matched.Load() {
		r.matched.Store(true)
	}
}

// readsHost reports whether the rule needs the host to be sampled.
func (r *rule) readsHost() bool {
	return r.flow != nil && r.flow.Memory != MemoryLimit{} ||
		r.system != nil && (r.system.load >= 0 || r.system.cpu >= 0)
}

// A callerList is an authority rule's names.
type callerList struct {
	names map[string]bool
	deny  bool
}

func newCallerList(r AuthorityRule) *callerList {
	list := &callerList{names: make(map[string]bool), deny: r.Deny}
	for name := range strings.SplitSeq(r.LimitApp, ",") {
		if name = strings.TrimSpace(name); name != "" {
			list.names[name] = true
		}
	}
	return list
}

func (l *callerList) admits(origin string) bool { return l.names[origin] != l.deny }
