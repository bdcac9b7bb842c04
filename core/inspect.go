package core

import (
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/meter"
)

// Stats are counts since the engine first saw a name. They start again if the
// name is forgotten, which happens only to idle names that no rule spells out.
// A call counts as its weight, except in InFlight and Timed.
type Stats struct {
	Passed    int64
	Completed int64 // failed ones too
	Failed    int64
	InFlight  int64

	// ResponseTime is the sum over Timed calls, so their ratio is the mean. Above
	// some 250 calls a second both are estimates, from one call in 16.
	ResponseTime time.Duration
	Timed        int64

	// Joined is the part of the calls that met this resource through [Also]. To sum
	// resources and count each call once, subtract it.
	Joined struct{ Passed, Blocked int64 }

	blocked [meter.Causes]int64
}

func statsOf(t call.Totals) Stats {
	s := Stats{
		Passed: t.Passed, Completed: t.Completed, Failed: t.Failed, InFlight: t.InFlight,
		ResponseTime: time.Duration(t.Elapsed), Timed: t.Timed, blocked: t.Refusals.ByCause,
	}
	s.Joined.Passed, s.Joined.Blocked = t.Joined, t.Refusals.Joined
	return s
}

// Blocked returns the number of calls refused.
func (s Stats) Blocked() (n int64) {
	for _, blocked := range s.blocked {
		n += blocked
	}
	return n
}

// BlockedByKind yields the calls refused by each kind that has refused any.
func (s Stats) BlockedByKind() iter.Seq2[Kind, int64] {
	return func(yield func(Kind, int64) bool) {
		for by, n := range s.blocked {
			if n > 0 && !yield(kindOfCause(uint8(by)), n) {
				return
			}
		}
	}
}

// InboundStats returns the counts of all inbound calls together.
func (e *Engine) InboundStats() Stats { return statsOf(e.path.Inbound()) }

// Resources yields each resource that the engine remembers, in no particular order.
func (e *Engine) Resources() iter.Seq2[string, Stats] {
	return func(yield func(string, Stats) bool) {
		for name, totals := range e.path.Resources() {
			if !yield(name, statsOf(totals)) {
				return
			}
		}
	}
}

// A Route is a resource as reached through one entrance.
type Route struct{ Entrance, Resource string }

// Routes yields the counts of each resource for each entrance that it was called
// through, [DefaultEntrance] included, in no particular order.
func (e *Engine) Routes() iter.Seq2[Route, Stats] {
	return func(yield func(Route, Stats) bool) {
		for route, totals := range e.path.Routes() {
			if !yield(Route(route), statsOf(totals)) {
				return
			}
		}
	}
}

// A Histogram is a distribution of response times since the engine was made. On a busy
// resource it is an estimate, as [Stats.ResponseTime] is.
type Histogram struct {
	Bounds []time.Duration // the longest time in each bucket
	Counts []int64         // the calls in each bucket alone, and last those that took longer
	Sum    time.Duration
}

// ResponseTimes returns the distribution of all inbound calls' response times.
func (e *Engine) ResponseTimes() Histogram {
	return Histogram{slices.Clone(call.ResponseTimeBounds[:]), e.path.ResponseTimes(), e.InboundStats().ResponseTime}
}

// Evictions returns how many live counts the engine has dropped for lack of room. Each
// may have let a call through that a limit should have refused; see [WithRoom].
func (e *Engine) Evictions() int64 { return e.path.Evictions.Value() }

// ClusterHealth returns the health of the engine's cluster, if it has one.
func (e *Engine) ClusterHealth() (health ClusterHealth, ok bool) {
	if e.cluster == nil {
		return ClusterHealth{}, false
	}
	return e.cluster.Health(), true
}
