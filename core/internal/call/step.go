// Package call is the path of a call through the engine. It knows resources, meters
// and steps, and no type of rule.
//
// A rule takes part through a few small interfaces:
//
//   - [Checker]: check. The path locks every meter that the call is counted in, runs
//     all the checks, and counts the call before it unlocks. So limits are exact, also
//     beside each other. What a check takes is a [Claim], which is undone if a later
//     check refuses.
//   - [Reserver]: reserve. A step that must wait, for its turn or for Redis, does
//     so with no lock held. Then all other checks run again.
//   - [Forecaster]: keeps a call that will be refused anyway out of a queue.
//   - [Finisher]: finish. It is told how the call ended.
//
// Times are nanoseconds since the Unix epoch.
package call

import "sync/atomic"

// A Checker decides on a call, without waiting. It runs under the call's locks, and
// may run several times for one call. State outside the meters is locked with
// [Call.Lock] and changed under [Call.Claim].
type Checker interface {
	Check(c *Call, t *Target, s *Step) Answer
}

// A Reserver is a [Checker] that may answer Wait or Ask. Reserve then runs once, with no
// lock held, and its answer stands for the rest of the call. It registers what it takes
// with [Call.Keep].
type Reserver interface {
	Reserve(c *Call, t *Target, s *Step) Answer
}

// A Forecaster is a [Checker] that is consulted before a call joins the queue of an earlier
// step. Forecast is like Check, but refuses only if the refusal is sure to last for its Reset, as
// that of a spent rate limit is. It must not answer Wait.
type Forecaster interface {
	Forecast(c *Call, t *Target, s *Step) Answer
}

// A Finisher is a [Checker] that hears of the end of every admitted call, with no lock
// held. That includes calls that began before its rule was loaded.
type Finisher interface {
	Finish(c *Call, t *Target)
}

// A Verdict is what one step makes of a call.
type Verdict uint8

// The verdicts.
const (
	Pass      Verdict = iota
	Skip              // the step does not apply to the call
	Refuse            // also from Reserve
	Late              // only from Reserve: refused, since the call's deadline is before its turn
	Ended             // the call's context has ended; also from Reserve
	Unsure            // a meter could not tell: check again under exact holds
	Contended         // Call.Lock failed: check again
	Wait              // reserve now, and run the later checks afterwards
	Ask               // reserve if all other checks pass
)

// An Answer is a verdict, and how much of a limit is left.
type Answer struct {
	Verdict Verdict
	// Limit is 0 on a pass, and negative on a refusal, if the step counts nothing.
	Limit, Remaining int64
	// On a pass, Reset is the time until more of the limit is available. On a refusal it
	// is the time until the same call could pass, or 0 if it never can. With Wait it is the wait.
	Reset int64
}

// Refusal returns the answer of a step that refuses without counting.
func Refusal(wait int64) Answer { return Answer{Verdict: Refuse, Limit: -1, Reset: wait} }

// Tighter reports whether a pass has less left than another, which may have no limit.
func (a Answer) Tighter(other Answer) bool {
	return a.Limit > 0 && (other.Limit == 0 || a.Remaining < other.Remaining)
}

// A Rule is what a step came from. The path only tells it that it has applied to a call.
type Rule interface{ NoteMatch() }

// A Counter names one of the meters that a call to a resource is counted in.
type Counter uint8

// The counters.
const (
	OfResource Counter = iota
	OfOrigin
	OfEntrance
	OfWeb // the entrance that stands for every HTTP request
	counters
)

// Callers says which origins a step applies to.
type Callers uint8

// The callers of a step.
const (
	Anyone       Callers = iota
	NamedCaller          // the one in Step.Caller
	OtherCallers         // each that no enforced step of the plan has as its Caller
)

// A Step is one check of one rule.
type Step struct {
	Checker Checker
	// Limit and Counter are for the checker. With them here, the commonest checks
	// touch no memory of their own.
	Limit   int64
	Counter Counter

	Shadow    bool   // its refusals are reported, and the call goes on
	Inbound   bool   // it applies only to inbound calls that are not essential, and once to each
	selective bool   // it has Inbound or Entrance
	matched   uint32 // 1 once Rule has been told; atomic, so a step in a plan must not be copied

	Cause    uint8 // its kind's place in the order of checking
	Callers  Callers
	Caller   string
	Entrance string // if not empty, it applies only to calls through that entrance

	Rule Rule
}

func (s *Step) noteMatch() {
	if atomic.LoadUint32(&s.matched) == 0 {
		atomic.StoreUint32(&s.matched, 1)
		s.Rule.NoteMatch()
	}
}

// A Claim is a step's note of something that it has taken for a call. Its fields mean what the
// step chooses: a token bucket notes the value's key, and the bucket's state before the call.
type Claim struct {
	Key  uint64
	A, B int64
}

// A Settler has made a claim during a check.
type Settler interface {
	// Settle confirms the claim if the call is admitted, and else undoes it. The
	// check's locks are still held, so no other call sees a claim that is undone.
	Settle(c *Call, claim Claim, admitted bool)
}

// A Keeper holds something for a call.
type Keeper interface {
	// Release runs with no lock held, once the call has ended or has failed to get in.
	// [Call.Admitted] says which.
	Release(c *Call, claim Claim)
}
