package pace

import (
	"math"
	"time"
)

// A Refill describes a token bucket. It holds Count plus Burst, and gets Count for
// each Period, though only once more than a whole period has passed. A Count
// below 1 allows one call in Period/Count.
type Refill struct {
	Count  float64 // above 0
	Burst  int64
	Period time.Duration
}

// Size returns how many tokens the bucket holds.
func (r Refill) Size() int64 {
	if r.Count < 1 {
		return 1
	}
	return int64(min(r.Count+float64(r.Burst), math.MaxInt64/4))
}

// A Bucket records what was taken, not what is left, so that an edit of the limit
// refills nothing. The zero value is full.
type Bucket struct{ Used, FilledAt int64 }

// Refilled returns the bucket as it is at now.
func (b Bucket) Refilled(r Refill, now int64) Bucket {
	gap, period := now/millisecond-b.FilledAt/millisecond, r.Period.Milliseconds()
	switch {
	case b.FilledAt == 0, r.Count < 1 && (b.Used == 0 || now >= b.FreeAt(r, 1)):
		return Bucket{0, now}
	case r.Count < 1 || gap <= period:
		return b
	}
	earned := math.Floor(float64(gap) * r.Count / float64(period))
	return Bucket{int64(max(0, float64(min(b.Used, r.Size()))-earned)), now}
}

// FreeAt returns when the bucket will have earned n tokens.
func (b Bucket) FreeAt(r Refill, n int64) int64 {
	if r.Count < 1 {
		return b.FilledAt + Spacing(1, r.Count, r.Period)
	}
	period := float64(r.Period.Milliseconds())
	gap := max(period+1, math.Ceil(float64(n)*period/r.Count))
	return b.FilledAt - b.FilledAt%millisecond + int64(min(gap, century/float64(millisecond)))*millisecond
}
