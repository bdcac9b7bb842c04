package ratelimit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/cluster/internal/broker"
	"github.com/sluice/sluice/core"
)

// A limit is one descriptor of an Envoy rule, or one quota rule, ready for requests.
type limit struct {
	*broker.Limit[core.Budget]
	path  []core.EnvoyDescriptor // to the descriptor; nil for a quota
	quota *core.QuotaRule

	settings  core.EnvoyLimit // a quota has only a unit and a name
	quotaMode bool

	countRefusal func()
	nearLimit    *atomic.Int64
}

// A ruleset is one version of the limits in force.
type ruleset struct {
	domains map[string]*domain
	limits  map[broker.Key]*limit
}

// Load replaces the rules of one source, in one step, as [core.Engine.Load] does. The
// server applies Envoy rules and quotas, and reports the rest as idle. Sources may
// share a domain, but not give one descriptor two different limits.
func (s *Server) Load(source string, rules core.Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	var loaded []broker.Rule
	for rule := range rules.All() {
		switch r := rule.(type) {
		case core.EnvoyRule:
			for _, part := range r.Split() {
				loaded = append(loaded, envoyRule(part))
			}
		case core.QuotaRule:
			loaded = append(loaded, quotaRule(r))
		default:
			loaded = append(loaded, broker.Rule{Rule: rule, Idle: "the rate-limit server applies only rules of the kinds envoy and quota"})
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkDescriptorsLocked(source, loaded); err != nil {
		return err
	}
	if err := s.broker.Load(source, loaded); err != nil {
		return err
	}
	s.sources[source] = loaded
	s.rules.Store(s.buildLocked())
	return nil
}

// checkDescriptorsLocked refuses a second limit for one descriptor. The broker would
// miss those whose units differ, since they have different counters.
func (s *Server) checkDescriptorsLocked(source string, incoming []broker.Rule) error {
	type (
		place struct{ domain, match string }
		claim struct{ source, sentence string }
	)
	sources, claims := maps.Clone(s.sources), map[place]claim{}
	sources[source] = incoming
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		for _, rule := range sources[name] {
			if r, ok := rule.Rule.(core.EnvoyRule); ok {
				at, own := place{r.Domain, r.Match()}, claim{name, r.String()}
				if other, taken := claims[at]; taken && other.sentence != own.sentence {
					return fmt.Errorf("one descriptor has two limits; keep one: in %q, %s, but in %q, %s", other.source, other.sentence, name, own.sentence)
				}
				claims[at] = own
			}
		}
	}
	return nil
}

func envoyRule(part core.EnvoyRule) broker.Rule {
	path := part.Path()
	last := path[len(path)-1]
	rule := broker.Rule{Rule: part, Shared: fixedWindow(part.Domain, part.Match(), limitOf(last))}
	rule.Shared.PerValue = slices.ContainsFunc(path, core.EnvoyDescriptor.CountsApart)
	if last.ShadowMode {
		rule.Mode = core.Shadow
	}
	return rule
}

func limitOf(d core.EnvoyDescriptor) core.EnvoyLimit {
	if len(d.Resources) > 0 {
		return core.EnvoyLimit{RequestsPerUnit: int64(d.Count), Unit: core.PerSecond}
	}
	return d.RateLimit
}

// fixedWindow returns a limit as the cluster counts it. Its name leaves out the
// number of requests, so that an edit of that keeps what was spent.
func fixedWindow(domain, match string, l core.EnvoyLimit) core.SharedLimit {
	return core.SharedLimit{
		Kind: core.KindQuota, Name: fmt.Sprintf("envoy %+q %s %s", domain, l.Unit, match), Resource: domain,
		Count: float64(l.RequestsPerUnit), Period: l.Period(), Config: core.ClusterConfig{Global: true},
	}
}

func quotaRule(r core.QuotaRule) broker.Rule {
	r.By, r.When = slices.Clone(r.By), slices.Clone(r.When)
	rule := broker.Rule{Rule: r, Mode: r.Mode}
	rule.Shared, _ = core.SharedLimitOf(r)
	selectors := slices.Clone(r.By)
	for _, condition := range r.When {
		selectors = append(selectors, condition.Selector)
	}
	for _, selector := range selectors {
		if _, ok := entryKey(selector); !ok {
			rule.Idle = fmt.Sprintf("Envoy sends only a descriptor's entries, so %q has no value; write arg:KEY with an entry's key", selector)
		}
	}
	return rule
}

func (s *Server) buildLocked() *ruleset {
	before, inForce := s.rules.Load(), s.broker.Limits()
	set := &ruleset{domains: map[string]*domain{}, limits: make(map[broker.Key]*limit, len(inForce))}
	for _, source := range slices.Sorted(maps.Keys(s.sources)) {
		for _, rule := range s.sources[source] {
			if rule.Idle != "" || rule.Mode == core.Off {
				continue
			}
			key, name := broker.KeyOf(rule.Shared), rule.Shared.Resource
			if set.limits[key] == nil {
				set.limits[key] = s.newLimit(inForce[key], before.limits[key])
			}
			if set.domains[name] == nil {
				set.domains[name] = &domain{exact: map[string]*limit{}}
			}
			set.domains[name].add(set.limits[key])
		}
	}
	return set
}

// newLimit makes a limit ready. It takes over from old, unless that is nil.
func (s *Server) newLimit(held *broker.Limit[core.Budget], old *limit) *limit {
	if old != nil && old.Limit == held {
		return old
	}
	mode := held.Mode
	if s.options.Shadow {
		mode = core.Shadow
	}
	l := &limit{Limit: held, countRefusal: s.engine.RefusalCounter(held.Rule.Rule, mode), nearLimit: new(atomic.Int64)}
	if old != nil {
		l.nearLimit = old.nearLimit
	}
	switch r := held.Rule.Rule.(type) {
	case core.EnvoyRule:
		l.path = r.Path()
		last := l.path[len(l.path)-1]
		l.settings, l.quotaMode = limitOf(last), last.QuotaMode
	case core.QuotaRule:
		l.quota, l.settings = &r, core.EnvoyLimit{Unit: r.Per, Name: r.PolicyName()}
	}
	return l
}

// share returns the budget of a limit.
func (s *Server) share(shared core.SharedLimit) core.Budget {
	if shared.Period == 0 {
		return noBudget{}
	}
	return s.cluster.Share(shared)
}

// noBudget stands in for the budget of a descriptor that counts nothing.
type noBudget struct{ core.Budget }

func (noBudget) Release() {}

// Bounds on what is kept in memory for the limits that requests bring along. To
// drop one loses no count, since the cluster has that.
const (
	maxOverrides      = 1024
	valuesPerOverride = 512
)

// An overrideTable holds the limits that requests have brought along.
type overrideTable struct {
	answers   broker.Answers
	nearLimit atomic.Int64

	mu     sync.Mutex
	limits map[overrideKey]*limit
}

type overrideKey struct {
	domain string
	override
}

// overrideOf returns the limit that a descriptor has brought along. Descriptors with
// the same entries and unit share a count, so a tenant's new plan keeps what was spent.
func (s *Server) overrideOf(domain string, o override) *limit {
	t := &s.overrides
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.limits[overrideKey{domain, o}]; l != nil {
		return l
	}
	if len(t.limits) == maxOverrides {
		for key, l := range t.limits { // one at random
			l.Budget.Release()
			delete(t.limits, key)
			break
		}
	}
	settings := core.EnvoyLimit{RequestsPerUnit: int64(min(o.RequestsPerUnit, math.MaxUint32)), Unit: units[o.Unit]}
	rule := broker.Rule{
		Rule:   core.EnvoyRule{Domain: domain, Descriptors: []core.EnvoyDescriptor{{Key: overrideName, RateLimit: settings}}},
		Shared: fixedWindow(domain, "", settings),
	}
	rule.Shared.PerValue, rule.Shared.Capacity = true, valuesPerOverride
	l := s.newLimit(&broker.Limit[core.Budget]{Rule: rule, Budget: s.share(rule.Shared), Answers: &t.answers}, nil)
	l.nearLimit, t.limits[overrideKey{domain, o}] = &t.nearLimit, l
	return l
}

// overrideName stands for such limits in the log and the metrics.
const overrideName = "descriptor with a limit of its own"

func (t *overrideTable) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.limits {
		l.Budget.Release()
	}
	clear(t.limits)
}
