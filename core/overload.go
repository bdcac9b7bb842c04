package core

import (
	"fmt"
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/table"
)

// This file has what the overload fields of a flow rule share: Adaptive, Priorities,
// Throttle and RetryBudget.

const (
	// NoCeiling is the Count of a flow rule that should have no fixed limit of its own.
	// It is the largest that Java reads.
	NoCeiling = math.MaxInt32

	// NoWait is the MaxQueueingTime of an adaptive rule whose calls must never wait.
	NoWait = time.Nanosecond

	// defaultAdaptiveWait is the longest that a call waits under an adaptive limit.
	defaultAdaptiveWait = 500 * time.Millisecond
)

// Priorities give the calls to a flow rule's resource a priority, by caller. It holds
// under every rule that the call meets, and calls made inside it inherit it.
type Priorities []CallerPriority

// A CallerPriority is the priority of one caller's calls.
type CallerPriority struct {
	// LimitApp is a caller's name, OtherCallers for each that the list does not
	// name, or AllCallers for every call that no other entry covers.
	LimitApp string
	Priority Priority
}

func (p *Priorities) list() Priorities {
	if p == nil {
		return nil
	}
	return *p
}

func (p *Priorities) hash(seed maphash.Seed) (hash uint64) {
	for _, entry := range p.list() {
		hash = call.Combine(hash, maphash.Comparable(seed, entry))
	}
	return hash
}

func (r FlowRule) describeOverload() (s string) {
	if list := r.Priorities.list(); len(list) > 0 {
		s += "; priority is " + listOf(list, "and", func(entry CallerPriority) string {
			switch entry.LimitApp {
			case AllCallers:
				return entry.Priority.String() + " by default"
			case OtherCallers:
				return entry.Priority.String() + " for other callers"
			default:
				return entry.Priority.String() + " for " + quote(entry.LimitApp)
			}
		})
	}
	if r.Throttle {
		s += "; calls are throttled while their server is overloaded"
	}
	if r.RetryBudget > 0 {
		s += "; retries may add " + percent(r.RetryBudget) + " to the calls"
	}
	return s
}

func describeAdaptive(ceiling float64) string {
	const found = "as many calls at a time as it can serve without a backlog"
	if ceiling >= NoCeiling {
		return found
	}
	return fmt.Sprintf("%s (at most %s)", found, decimal(ceiling))
}

func (c *checker) overload(r *FlowRule) {
	if r.Adaptive {
		c.adaptive(r)
	}
	c.need("RetryBudget", r.RetryBudget >= 0 && r.RetryBudget <= 1, "a share from 0 to 1, such as 0.1 for one retry in ten calls")
	named := make(map[string]bool)
	for i, entry := range r.Priorities.list() {
		first := len(c.faults)
		c.need("Priorities.LimitApp", !blank(entry.LimitApp) && !named[entry.LimitApp], "a caller that the list names only once")
		c.known("Priorities.Priority", entry.Priority >= PriorityCritical && entry.Priority <= PriorityBulk)
		c.inItem(first, i)
		named[entry.LimitApp] = true
	}
}

func (c *checker) adaptive(r *FlowRule) {
	if r.Grade != InFlight {
		c.conflict("Grade", "Adaptive", "a limit on calls in flight, since a rate cannot be adaptive")
	}
	if r.ClusterMode {
		c.conflict("ClusterMode", "Adaptive", "false, since each instance finds its own limit")
	}
	if r.Strategy == Related {
		c.conflict("Strategy", "Adaptive", "one that counts the resource's own calls")
	}
	if r.Memory != (MemoryLimit{}) {
		c.conflict("Adaptive", "Memory.LowUsageCount", "false in a limit that follows memory use")
	}
	c.wait("MaxQueueingTime", r.MaxQueueingTime)
}

// overloadNotes are what the overload steps keep with a call.
type overloadNotes struct {
	slots []heldSlot // under adaptive limits
	waits bool       // in this run of the checks, an adaptive limit had no room
	yield bool       // see adaptiveLimit.hold

	timedOut   bool    // it ended with a deadline's error
	overloaded bool    // see Entry.Overloaded
	luck       float64 // drawn once, for throttles; 0 until then
	retries    retryAllowance
}

func (n *overloadNotes) reset() { *n = overloadNotes{slots: n.slots[:0]} }

// A priorityStep sets a call's priority, before any step can queue it.
type priorityStep map[string]Priority // by LimitApp

func (c *compiler) addPriorities(list Priorities) {
	if len(list) == 0 || c.rule.mode == Shadow {
		return
	}
	byCaller := make(priorityStep, len(list))
	for _, entry := range list {
		byCaller[call.Clip(entry.LimitApp)] = entry.Priority
	}
	c.rule.firstSteps = append(c.rule.firstSteps, call.Step{Checker: byCaller, Rule: c.rule})
}

func (s priorityStep) Check(c *call.Call, _ *call.Target, _ *call.Step) call.Answer {
	priority, ok := s[c.Origin]
	if !ok && c.Origin != "" {
		priority, ok = s[OtherCallers]
	}
	if !ok {
		priority, ok = s[AllCallers]
	}
	if !ok || argumentsOf(c).fixedPriority {
		return skipped
	}
	c.Level = priority.level()
	return call.Answer{}
}

// perSubject is a rule's state of type S. A rule has one, unless it is for a pattern or
// for "other" callers: then it has one for each resource or caller.
type perSubject[S any] struct {
	only     *subjectState[S]
	each     store[*subjectState[S]]
	byOrigin bool
}

type subjectState[S any] struct {
	state            S
	resource, origin string
}

// newPerSubject returns the states of a flow rule, or those of the rule that it replaces.
// A table that is short of room drops the lightest.
func newPerSubject[S any](c *compiler, r *FlowRule, weigh func(state *S, now int64) table.Weight) perSubject[S] {
	p := perSubject[S]{byOrigin: r.LimitApp == OtherCallers && r.Strategy == Direct}
	if r.Regex || p.byOrigin {
		const heavy = 8 // one of these states takes the memory of that many counters, or more
		p.each = newStore(c, true, max(1, c.room/heavy), func(_ uint64, s **subjectState[S], now int64) table.Weight {
			return weigh(&(*s).state, now)
		})
	} else if p.only = replacedState[subjectState[S]](c); p.only != nil {
		keepState(c, p.only)
	} else {
		p.only = keepState(c, &subjectState[S]{resource: r.Resource})
	}
	return p
}

// of returns the state for a call. It holds a table's lock only while it looks, and
// weigh never waits for a lock, so a check may use it whatever it holds.
func (p *perSubject[S]) of(c *call.Call, t *call.Target) *S {
	if p.only != nil {
		return &p.only.state
	}
	return p.find(c, t)
}

func (p *perSubject[S]) find(c *call.Call, t *call.Target) (state *S) {
	key, origin := t.Resource.Hash, ""
	if p.byOrigin {
		key, origin = call.Combine(key, c.Path.Hash(c.Origin)), c.Origin
	}
	p.each.update(key, c.Now, func(found **subjectState[S]) {
		if *found == nil {
			*found = &subjectState[S]{resource: t.Resource.Name, origin: strings.Clone(origin)}
		}
		state = &(*found).state
	})
	return state
}

func (p *perSubject[S]) all() iter.Seq[*subjectState[S]] {
	if p.only != nil {
		return slices.Values([]*subjectState[S]{p.only})
	}
	return p.each.table.All()
}
