package pace

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A WarmUp lowers a rate while its resource is cold. Idle seconds fill a store
// of tokens and traffic drains it; the fuller the store, the lower the rate.
// It is safe for concurrent use.
type WarmUp struct {
	count, coldFactor float64
	warn, full, slope float64

	second atomic.Int64  // of the last fill
	rate   atomic.Uint64 // the bits of the rate since then

	mu     sync.Mutex
	tokens float64
}

// NewWarmUp returns a cold WarmUp that reaches count a second over period.
func NewWarmUp(count float64, period time.Duration, coldFactor int) *WarmUp {
	count = min(count, 1e18) // keeps the store of tokens finite
	w := &WarmUp{count: count, coldFactor: float64(coldFactor)}
	w.warn = math.Floor(math.Floor(period.Seconds()*count) / (w.coldFactor - 1))
	w.full = w.warn + math.Floor(2*period.Seconds()*count/(1+w.coldFactor))
	w.slope = (w.coldFactor - 1) / count / (w.full - w.warn)
	w.second.Store(math.MinInt32)
	return w
}

// TakeOver makes w as warm as old, which may have another count or period. It
// must be called before w is used.
func (w *WarmUp) TakeOver(old *WarmUp) {
	old.mu.Lock()
	defer old.mu.Unlock()
	if old.tokens >= old.warn && old.full > old.warn {
		w.tokens = w.warn + math.Floor((old.tokens-old.warn)*(w.full-w.warn)/(old.full-old.warn))
	} else if old.warn > 0 {
		w.tokens = math.Floor(old.tokens * w.warn / old.warn)
	}
	w.publishLocked(old.second.Load())
}

// Rate returns the calls a second allowed at now, given the passes of the
// previous whole second.
func (w *WarmUp) Rate(now, prevSecond int64) float64 {
	if second := now / int64(time.Second); second > w.second.Load() {
		w.fill(second, float64(prevSecond))
	}
	return math.Float64frombits(w.rate.Load())
}

func (w *WarmUp) fill(second int64, passed float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	idle := second - w.second.Load()
	if idle <= 0 {
		return
	}
	quiet := passed < math.Floor(math.Floor(w.count)/w.coldFactor)
	if w.tokens < w.warn || w.tokens > w.warn && quiet {
		w.tokens = math.Floor(w.tokens + float64(idle*1000)*w.count/1000)
	}
	w.tokens = max(0, min(w.tokens, w.full)-passed)
	w.publishLocked(second)
}

func (w *WarmUp) publishLocked(second int64) {
	rate := w.count
	if w.tokens >= w.warn && w.full > w.warn {
		// The conversion forbids a fused multiply-add, which rounds differently.
		rate = math.Nextafter(1/(float64((w.tokens-w.warn)*w.slope)+1/w.count), math.Inf(1))
	}
	w.rate.Store(math.Float64bits(rate))
	w.second.Store(second)
}
