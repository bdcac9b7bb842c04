package core

import (
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/table"
	"github.com/sluice/sluice/core/internal/window"
)

// checkMeter compares the passes in a meter's own window of one second with a limit.
func checkMeter(c *call.Call, h *meter.Hold, limit int64) call.Answer {
	switch used, sure := h.Rate(c.N, limit); {
	case !sure:
		return unsure
	case used+c.N > limit || limit == 0:
		return exceeded(limit, used, c.N, h.FreeAt(used+c.N-limit)-c.Now)
	default:
		return passed(limit, limit-used-c.N, h.FreeAt(1)-c.Now)
	}
}

// checkInFlight compares a meter's calls in flight, plus n, with a limit.
func checkInFlight(h *meter.Hold, n, limit int64) call.Answer {
	switch used, sure := h.InFlight(n, limit); {
	case !sure:
		return unsure
	case used+n > limit || limit == 0:
		return exceeded(limit, used, n, inFlightWait)
	default:
		return passed(limit, limit-used-1, 0)
	}
}

// windows are the windows of one rule, by key. A rule needs its own if its period is
// not a meter's, or if it is a shadow rule: the meter also counts the calls that it
// would have refused, so it would report too many.
type windows struct {
	store[window.Counter]
	shape window.Shape
}

// newWindows returns windows for count calls in each period. As in sentinel-golang, one slides
// by half seconds if it is made of them and at most ten seconds long, and is otherwise fixed.
// Below one call a period, it is the time that must lie between two calls.
func newWindows(c *compiler, manyKeys bool, count float64, period time.Duration) *windows {
	const longestSliding = 10 * time.Second
	w := &windows{shape: window.Shape{Span: int64(period), Buckets: 1}}
	if fractional(count) {
		w.shape = window.Shape{Span: 1, Buckets: pace.Spacing(1, count, period), OnlyNewest: true}
	} else if int64(period)%meter.BucketSpan == 0 && period <= longestSliding {
		w.shape = window.Shape{Span: meter.BucketSpan, Buckets: int64(period) / meter.BucketSpan}
	}
	w.store = newStore(c, manyKeys, 0, func(_ uint64, counter *window.Counter, now int64) table.Weight {
		return table.Spent(float64(counter.Sum(&w.shape, now)), max(count, 1))
	})
	return w
}

// check compares a key's window with a limit. If the rule is new to the key, the window
// starts with what seed, if not nil, knows of the last second.
func (w *windows) check(c *call.Call, key uint64, limit int64, seed *meter.Hold) call.Answer {
	shard := w.table.Shard(key)
	if !c.Lock(&shard.Mutex) {
		return contended
	}
	counter := shard.Find(key)
	if counter == nil {
		if counter = new(window.Counter); seed != nil && !w.seed(c, key, seed, counter) {
			return unsure
		}
	}
	used := counter.Sum(&w.shape, c.Now)
	if used+c.N > limit || limit == 0 {
		return exceeded(limit, used, c.N, counter.FreeAt(&w.shape, c.Now, used+c.N-limit)-c.Now)
	}
	return passed(limit, limit-used-c.N, counter.FreeAt(&w.shape, c.Now, 1)-c.Now)
}

// seed fills a new window from a meter, and stores it. It reports false if the hold is not exact.
func (w *windows) seed(c *call.Call, key uint64, h *meter.Hold, counter *window.Counter) bool {
	exact, ok := h.Exact()
	if !ok {
		return false
	}
	if start, older, newer := exact.Buckets(); older+newer > 0 {
		counter.Add(&w.shape, start, older)
		counter.Add(&w.shape, start+meter.BucketSpan, newer)
		*w.locked(c, key) = *counter
	}
	return true
}

// spend is check, and also counts the call in the window if it is admitted.
func (w *windows) spend(c *call.Call, key uint64, limit int64, seed *meter.Hold) call.Answer {
	answer := w.check(c, key, limit, seed)
	if answer.Verdict == call.Pass {
		c.Claim(w, call.Claim{Key: key})
	}
	return answer
}

func (w *windows) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if admitted {
		w.locked(c, claim.Key).Add(&w.shape, c.Now, c.N)
	}
}
