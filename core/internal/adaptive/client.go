package adaptive

import (
	"sync"
	"time"

	counting "github.com/sluice/sluice/core/internal/window"
)

// throttleWindow is the last 30 seconds.
var throttleWindow = counting.Shape{Span: int64(time.Second), Buckets: 30}

// A Throttle makes a client refuse calls itself while its server is overloaded, so that the
// server gets about twice what it accepts. It is the method in Google's "Site Reliability
// Engineering", chapter 21, with each priority counted apart. The zero value is ready
// to use, and every method needs Mutex held.
type Throttle struct {
	Mutex  sync.Mutex
	levels [Levels]struct{ requests, accepts counting.Counter }
}

// Share returns the share of calls to refuse. A tenth always goes out, to notice a recovery.
func (t *Throttle) Share(now int64, level int) float64 {
	requests, accepts := t.levels[level].requests.Sum(&throttleWindow, now), t.levels[level].accepts.Sum(&throttleWindow, now)
	return min(max(0, float64(requests-2*accepts)/float64(requests+1)), 0.9)
}

// Count counts a call whose fate is known: the server took it, or one side refused it.
// Calls still in flight are left out, or a sudden burst would throttle itself.
func (t *Throttle) Count(now int64, level int, accepted bool) {
	t.levels[level].requests.Add(&throttleWindow, now, 1)
	if accepted {
		t.levels[level].accepts.Add(&throttleWindow, now, 1)
	}
}

// Idle reports whether the throttle has counted nothing lately.
func (t *Throttle) Idle(now int64) bool {
	for i := range t.levels {
		if t.levels[i].requests.Sum(&throttleWindow, now) > 0 {
			return false
		}
	}
	return true
}

// bankedRetries is the most retries that a budget saves up.
const bankedRetries = 10

// A RetryBudget keeps retries to a share of a client's calls. The zero value is a full
// budget. It is safe for concurrent use.
type RetryBudget struct {
	mu    sync.Mutex
	spent float64 // of bankedRetries
}

// Earn adds share of a retry for an attempt that has ended. A failure earns only half: in
// a lasting outage, that keeps the saved-up retries within the share as well.
func (b *RetryBudget) Earn(share float64, succeeded bool) {
	if !succeeded {
		share /= 2
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(0, b.spent-share)
}

// Spend takes one retry, if there is one. It also takes back what that attempt
// will earn, since only first attempts should.
func (b *RetryBudget) Spend(share float64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent > bankedRetries-1 {
		return false
	}
	b.spent += 1 + share
	return true
}

// Full reports whether the budget is as good as new.
func (b *RetryBudget) Full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent == 0
}
