package lease

import "time"

const (
	// Two clocks drift apart by at most one part in driftRatio, which is as
	// fast as NTP slews one.
	driftRatio = 2000
	// clockGuard covers the drift during the life of a lease.
	clockGuard = 100 * time.Microsecond
)

// A Clock bounds Redis's time, given this instance's.
type Clock struct {
	known     bool
	low, high time.Duration // Redis's time less ours lies between these
	at        time.Duration // of the last sample
}

// Sample learns that Redis read its clock between sent and now. It reports
// whether that contradicts the earlier samples: the clock has stepped, or
// another server has taken over.
func (c *Clock) Sample(sent, now, redis time.Duration) (stepped bool) {
	low, high := redis-now-clockGuard, redis-sent+clockGuard
	if c.known {
		drift := max(0, now-c.at) / driftRatio
		if l, h := max(low, c.low-drift), min(high, c.high+drift); l <= h {
			low, high = l, h
		} else {
			stepped = true
		}
	}
	*c = Clock{known: true, low: low, high: high, at: now}
	return stepped
}

// Bounds returns the earliest and the latest that Redis's clock can show now.
func (c *Clock) Bounds(now time.Duration) (earliest, latest time.Duration) {
	return now + c.low, now + c.high
}

func (c *Clock) spread() time.Duration { return c.high - c.low }
