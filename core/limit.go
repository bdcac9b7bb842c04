package core

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// Measure is what a limit counts.
type Measure uint8

// The measures of flow, hot-parameter and gateway rules.
const (
	Rate     Measure = iota // calls admitted per period
	InFlight                // calls that have entered and not yet exited
)

// Behavior is how a rate limit treats the traffic that reaches it.
type Behavior uint8

// The behaviours. Hot-parameter and gateway rules treat all but Queue as Reject.
const (
	Reject      Behavior = iota // refuse what is over the limit
	WarmUp                      // start at a part of the limit and rise to it
	Queue                       // space calls evenly, making them wait
	WarmUpQueue                 // queue at the rate that warm-up allows
)

// Queues reports whether b is Queue or WarmUpQueue.
func (b Behavior) Queues() bool { return b == Queue || b == WarmUpQueue }

// WarmsUp reports whether b is WarmUp or WarmUpQueue.
func (b Behavior) WarmsUp() bool { return b == WarmUp || b == WarmUpQueue }

// periodOf returns a rate's period, and 0 for a limit on calls in flight.
func periodOf(grade Measure, period time.Duration) time.Duration {
	if grade == InFlight {
		return 0
	}
	return period
}

// fractional reports whether count allows less than one call a period, but some.
func fractional(count float64) bool { return count > 0 && count < 1 }

// whole drops a limit's fraction, and keeps it clear of overflow.
func whole(count float64) int64 { return int64(min(count, math.MaxInt64/8)) }

// wholeAboveOne drops the fraction of a count above 1.
func wholeAboveOne(count float64) float64 {
	if count > 1 {
		return math.Floor(count)
	}
	return count
}

// inFlightWait is the advice after a refusal that any call's end may lift.
const inFlightWait = int64(time.Second)

// passed returns the answer to a call that fits in a limit, with left to spare.
func passed(limit, left, reset int64) call.Answer {
	return call.Answer{Limit: limit, Remaining: max(0, left), Reset: reset}
}

// exceeded returns the answer to a call of weight n that does not fit in a limit.
// Waiting cannot help one that weighs more than the whole limit.
func exceeded(limit, used, n, wait int64) call.Answer {
	if limit == 0 || n > limit {
		wait = 0
	}
	return call.Answer{Verdict: call.Refuse, Limit: limit, Remaining: max(0, limit-used), Reset: wait}
}
