// Package broker holds the limits of a server that answers for other processes. It
// merges the rules of several sources, keeps a budget for each limit, and counts the
// answers. A protocol's server finds the limit that a request names, puts the request
// to its budget, and words the reply.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core"
)

var errClosed = errors.New("the server is closed")

// A Key names a limit, as it does in Redis.
type Key struct {
	Kind   core.Kind
	FlowID int64
	Name   string // only without a flow ID
}

// KeyOf returns the key of a limit.
func KeyOf(limit core.SharedLimit) Key {
	if limit.Config.FlowID != 0 {
		return Key{Kind: limit.Kind, FlowID: limit.Config.FlowID}
	}
	return Key{Kind: limit.Kind, Name: limit.Name}
}

// A Rule is a valid rule that a server has been given.
type Rule struct {
	Rule   core.Rule // with its defaults filled in
	Shared core.SharedLimit
	Mode   core.Mode
	Idle   string // why the protocol can't apply it, if so; it then gets no budget
}

func (r *Rule) applies() bool { return r.Mode != core.Off && r.Idle == "" }

// A Limit is a rule in force, with a budget of type B.
type Limit[B core.Budget] struct {
	Rule
	Budget B
	*Answers
}

// Answers counts a limit's requests by outcome, across edits of its rule.
type Answers struct {
	Granted, Blocked atomic.Int64
	Failed           atomic.Int64 // decided without Redis
}

// Count counts a request by its grant.
func (a *Answers) Count(grant core.Grant) {
	switch {
	case grant.Fallback:
		a.Failed.Add(1)
	case grant.OK:
		a.Granted.Add(1)
	default:
		a.Blocked.Add(1)
	}
}

// A Broker holds the limits of one namespace. It is safe for concurrent use.
type Broker[B core.Budget] struct {
	share  func(core.SharedLimit) B
	logger *slog.Logger
	limits atomic.Pointer[map[Key]*Limit[B]] // replaced, never changed

	mu      sync.Mutex
	sources map[string][]Rule // nil once closed
}

// New returns a broker without rules. It gets its budgets from share, which is
// usually a cluster's Budget method.
func New[B core.Budget](share func(core.SharedLimit) B, logger *slog.Logger) *Broker[B] {
	b := &Broker[B]{share: share, logger: logger, sources: map[string][]Rule{}}
	b.limits.Store(&map[Key]*Limit[B]{})
	return b
}

// Limits returns the limits in force. The caller must not change the map.
func (b *Broker[B]) Limits() map[Key]*Limit[B] { return *b.limits.Load() }

// Load replaces the rules of one source, in one step. It fails, and changes nothing,
// if two different rules would have the same key. An edited rule keeps its count.
func (b *Broker[B]) Load(source string, rules []Rule) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sources == nil {
		return errClosed
	}
	sources := maps.Clone(b.sources)
	sources[source] = rules
	merged, err := merge(sources)
	if err != nil {
		return err
	}

	before, after := b.Limits(), make(map[Key]*Limit[B], len(merged))
	for key, rule := range merged {
		switch old := before[key]; {
		case old == nil:
			after[key] = &Limit[B]{rule, b.share(rule.Shared), new(Answers)}
		case reflect.DeepEqual(old.Rule.Rule, rule.Rule):
			after[key] = old
		default:
			after[key] = &Limit[B]{rule, b.share(rule.Shared), old.Answers}
		}
	}
	b.sources = sources
	b.swapLocked(after)
	for _, rule := range rules {
		if rule.Idle != "" && rule.Mode != core.Off {
			b.logger.Warn("a rule cannot apply in this server", "source", source, "rule", rule.Rule.String(), "reason", rule.Idle)
		}
	}
	return nil
}

func merge(sources map[string][]Rule) (map[Key]Rule, error) {
	merged, owners := map[Key]Rule{}, map[Key]string{}
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		for _, rule := range sources[source] {
			key := KeyOf(rule.Shared)
			switch other, taken := merged[key]; {
			case !rule.applies():
			case !taken:
				merged[key], owners[key] = rule, source
			case other.Rule.String() != rule.Rule.String():
				return nil, fmt.Errorf("two different %s rules, of %q and %q, are counted under %s; give each its own",
					key.Kind, owners[key], source, cmp.Or(key.Name, fmt.Sprint("flowId ", key.FlowID)))
			}
		}
	}
	return merged, nil
}

func (b *Broker[B]) swapLocked(after map[Key]*Limit[B]) {
	for key, old := range *b.limits.Swap(&after) {
		if after[key] != old {
			old.Budget.Release()
		}
	}
}

// Rules returns how each rule has fared, by source. A rule that is published more
// than once appears once.
func (b *Broker[B]) Rules() []core.RuleStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	var statuses []core.RuleStatus
	listed := map[Key]int{}
	for _, source := range slices.Sorted(maps.Keys(b.sources)) {
		for _, rule := range b.sources[source] {
			status := core.RuleStatus{Rule: rule.Rule, Resource: rule.Shared.Resource, Mode: rule.Mode, Sources: []string{source}, Idle: rule.Idle}
			if key := KeyOf(rule.Shared); rule.applies() {
				if i, seen := listed[key]; seen {
					statuses[i].Sources = slices.Compact(append(statuses[i].Sources, source))
					continue
				}
				l := b.Limits()[key]
				listed[key], status.Blocked = len(statuses), l.Blocked.Load()
				status.Matched = status.Blocked+l.Granted.Load()+l.Failed.Load() > 0
			}
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// Close releases every budget.
func (b *Broker[B]) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sources = nil
	b.swapLocked(map[Key]*Limit[B]{})
}
