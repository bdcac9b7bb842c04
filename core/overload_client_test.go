package core_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

func clientRule(throttle bool, retryBudget float64) core.Rules {
	return flows(core.FlowRule{Resource: "api", Grade: core.InFlight, Count: core.NoCeiling, Throttle: throttle, RetryBudget: retryBudget})
}

// attempt runs idempotent work that fails with each of errs in turn, the last for ever.
func (r *rig) attempt(errs ...error) (attempts int, err error) {
	_, err = core.Do(r.t.Context(), r.Engine, "api", func(context.Context) (int, error) {
		attempts++
		return 0, errs[min(attempts, len(errs))-1]
	}, &core.DoOptions[int]{Idempotent: true})
	return attempts, err
}

func TestThrottleSendsAnOverloadedServerTwiceWhatItAccepts(t *testing.T) {
	r := newRig(t, clientRule(true, 0))
	const perSecond, capacity = 500, 100
	var received, accepted int
	for second := range 120 {
		if second == 60 {
			received, accepted = 0, 0
			r.load(clientRule(true, 0.1)) // an edit keeps the counts
		}
		room := capacity
		for i := range perSecond {
			if entry, err := r.at(1000*second+2*i).Enter(t.Context(), "api"); err == nil {
				if received++; room > 0 {
					room, accepted = room-1, accepted+1
				} else {
					entry.Overloaded()
				}
				entry.Exit(nil)
			}
		}
	}
	assert.GreaterOrEqual(t, accepted, 60*capacity*98/100)
	assert.LessOrEqual(t, float64(received), 2.2*float64(accepted))
	equal(t, "critical calls, which are counted apart", r.passes(100, "api", core.WithPriority(core.PriorityCritical)), 100)
	equal(t, "calls half a minute later", r.at(151_000).passes(100, "api"), 100)
}

func TestThrottleCountsTimeoutsButNotOtherErrorsOrCallsInFlight(t *testing.T) {
	r := newRig(t, clientRule(true, 0))
	for range 100 {
		r.enter("api")
		r.enter("api").Exit(errWork)
	}
	r.at(60_000)
	sent := 0
	for range 1000 {
		attempts, _ := r.attempt(context.DeadlineExceeded)
		sent += attempts
	}
	assert.InDelta(t, 100, sent, 60)
}

func TestRetriesStayWithinTheirBudgetInAnOutage(t *testing.T) {
	r := newRig(t, clientRule(false, 0.1))
	total := 0
	for range 300 {
		attempts, err := r.attempt(errWork)
		assert.ErrorIs(t, err, errWork)
		assert.ErrorIs(t, err, core.ErrRetriesExhausted)
		assert.LessOrEqual(t, attempts, 3)
		total += attempts
	}
	assert.InDelta(t, 322, total, 8)

	r.passes(20, "api")
	attempts, err := r.attempt(errWork, nil)
	assert.NoError(t, err, "successes earn retries")
	equal(t, "attempts", attempts, 2)
}

type comeBackError time.Duration

func (comeBackError) Error() string               { return "come back later" }
func (e comeBackError) RetryAfter() time.Duration { return time.Duration(e) }

func TestWhatIsRetried(t *testing.T) {
	r := newRig(t, clientRule(false, 0.1))
	attempts, _ := r.attempt(comeBackError(2*time.Second), nil)
	equal(t, "attempts after pushback", attempts, 2)
	assert.InDelta(t, 2250, time.Duration(r.slept.Load()).Milliseconds(), 250)

	for _, final := range []error{comeBackError(time.Hour), errors.Join(errWork, core.ErrRetriesExhausted), &core.BlockError{}} {
		attempts, _ = r.attempt(final, nil)
		equal(t, "attempts after "+final.Error(), attempts, 1)
	}

	attempts = 0
	_, err := core.Do(t.Context(), r.Engine, "api", func(context.Context) (int, error) { attempts++; return 0, errWork }, nil)
	equal(t, "attempts of work that is not idempotent", attempts, 1)
	equal(t, "its error", err, errWork)

	rules := clientRule(false, 0.1)
	rules.Degrade = []core.DegradeRule{touchy("api")}
	r.load(rules)
	attempts, err = r.attempt(errWork, nil)
	equal(t, "attempts once a breaker has opened", attempts, 1)
	equal(t, "their error", err, errWork)

	r.load(core.Rules{})
	attempts, _ = r.attempt(errWork, nil)
	equal(t, "attempts without a budget", attempts, 1)
}
