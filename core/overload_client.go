package core

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/table"
)

// Overloaded says that the server of an outbound call was too busy for it: it said so, as
// with HTTP's 429 and 503, or it did not answer in time. Call it before the entry ends.
// Rules with [FlowRule.Throttle] count such calls.
func (e Entry) Overloaded() { e.visit(func(r *record) { r.args.overload.overloaded = true }) }

// noteError tells the overload steps if the error that a call is about to end with is a timeout.
func (e Entry) noteError(err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		e.visit(func(r *record) { r.args.overload.timedOut = true })
	}
}

// timedOut reports whether a call has ended because of a deadline.
func timedOut(c *call.Call) bool {
	return argumentsOf(c).overload.timedOut || c.Outcome == call.Failure && errors.Is(c.Context.Err(), context.DeadlineExceeded)
}

// A throttleStep refuses a share of the calls while their server is overloaded.
type throttleStep struct {
	throttles perSubject[throttle]
	shadow    bool
}

type throttle struct{ adaptive.Throttle }

func (c *compiler) addThrottle(r *FlowRule, step call.Step) {
	step.Checker = &throttleStep{newPerSubject(c, r, (*throttle).weigh), r.Mode == Shadow}
	c.add(step)
}

func (s *throttleStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	state := s.throttles.of(c, t)
	if !c.Lock(&state.Mutex) {
		return contended
	}
	notes := &argumentsOf(c).overload
	if notes.luck == 0 {
		notes.luck = rand.Float64()
	}
	if notes.luck >= state.Share(c.Now, c.Level) {
		c.Claim(state, call.Claim{})
		return call.Answer{}
	}
	if !s.shadow { // else the call goes out, and is counted when it ends
		state.Count(c.Now, c.Level, false)
	}
	return shed
}

func (t *throttle) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if admitted {
		c.Keep(t, claim)
	}
}

func (t *throttle) Release(c *call.Call, _ call.Claim) {
	if overloaded := timedOut(c) || argumentsOf(c).overload.overloaded; overloaded || c.Outcome != call.Inconclusive {
		t.Mutex.Lock()
		defer t.Mutex.Unlock()
		t.Count(c.Now, c.Level, !overloaded)
	}
}

func (t *throttle) weigh(now int64) table.Weight {
	if !t.Mutex.TryLock() {
		return table.Pinned
	}
	defer t.Mutex.Unlock()
	if t.Idle(now) {
		return table.Expired
	}
	return max(table.Live, table.Spent(t.Share(now, PriorityNormal.level()), 1))
}

// A retryStep tells a call its retry budget, and refuses none.
type retryStep struct {
	budgets perSubject[adaptive.RetryBudget]
	share   float64
}

// A retryAllowance is the budget that a call's retries come out of.
type retryAllowance struct {
	budget *adaptive.RetryBudget // nil if no rule gives one
	share  float64
}

func (c *compiler) addRetryBudget(r *FlowRule, step call.Step) {
	weigh := func(budget *adaptive.RetryBudget, _ int64) table.Weight {
		if budget.Full() {
			return table.Expired
		}
		return table.Live
	}
	step.Checker = &retryStep{newPerSubject(c, r, weigh), r.RetryBudget}
	c.add(step)
}

// Check gives the call the smallest of the budgets that it meets.
func (s *retryStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	notes := &argumentsOf(c).overload
	if notes.retries.budget == nil || s.share <= notes.retries.share {
		notes.retries = retryAllowance{s.budgets.of(c, t), s.share}
		c.Claim(s, call.Claim{})
	}
	return call.Answer{}
}

func (s *retryStep) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if admitted {
		c.Keep(s, claim)
	}
}

func (s *retryStep) Release(c *call.Call, _ call.Claim) {
	if notes := &argumentsOf(c).overload; notes.retries.budget != nil {
		notes.retries.budget.Earn(notes.retries.share, c.Outcome == call.Success && !notes.overloaded)
		notes.retries.budget = nil // it earns once, however many budgets it met
	}
}

// ErrRetriesExhausted is part of the error of a call that [Do] would have retried, had it
// not run out of attempts or budget. Do does not retry work that fails with it, so that
// retries do not multiply from layer to layer.
var ErrRetriesExhausted = errors.New("retries exhausted")

const (
	maxAttempts  = 3
	firstBackoff = 50 * time.Millisecond
	maxPushback  = 10 * time.Second // a server that asks for longer gets no retry
)

// A Retry decides on the retries of one idempotent call, under the [FlowRule.RetryBudget]
// of its resource. The zero value is for a call that has not been retried yet. [Do] and the
// adapters' clients use it; any other client follows this pattern:
//
//	var retry core.Retry
//	for {
//		entry, err := engine.Enter(ctx, "inventory")
//		if err != nil {
//			return err
//		}
//		err = send(entry.Context())
//		again := err != nil && retry.Allow(entry, 0)
//		entry.Exit(err)
//		if !again || retry.Wait(ctx) != nil {
//			return err
//		}
//	}
type Retry struct {
	path      *call.Path
	retries   int
	wait      time.Duration
	exhausted bool
}

// Allow reports whether a failed attempt may be followed by another, and takes that from
// the budget. Call it before the entry ends. Pushback is how long the server asked its
// client to wait, or 0. A call gets three attempts at most, and none that would start
// after its deadline or more than ten seconds from now.
func (r *Retry) Allow(entry Entry, pushback time.Duration) (allowed bool) {
	entry.visit(func(attempt *record) {
		allowance := attempt.args.overload.retries
		if allowance.budget == nil || attempt.Context.Err() != nil || pushback > maxPushback {
			return
		}
		// The jitter keeps clients that failed together from coming back together.
		backoff := firstBackoff << r.retries
		r.path, r.wait = attempt.Path, max(pushback, backoff/2)+rand.N(max(backoff, pushback/4))
		if int64(r.wait) >= waitBudget(&attempt.Call) {
			return
		}
		allowed = r.retries+1 < maxAttempts && allowance.budget.Spend(allowance.share)
		if r.exhausted = !allowed; allowed {
			r.retries++
		}
	})
	return allowed
}

// Wait returns nil when the attempt that Allow has allowed is due, or ctx's error if that ends first.
func (r *Retry) Wait(ctx context.Context) error {
	if r.path == nil {
		return ctx.Err()
	}
	return r.path.Sleep(ctx, r.wait)
}

// Exhausted reports whether Allow said no for lack of attempts or budget. The call's own
// caller should then not retry either.
func (r *Retry) Exhausted() bool { return r.exhausted }
