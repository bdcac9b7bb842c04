// Package pace spaces calls evenly and warms limits up, with the arithmetic of
// Sentinel for Java. Times are nanoseconds since the Unix epoch.
package pace

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	millisecond = float64(time.Millisecond)
	century     = float64(100 * 365 * 24 * time.Hour)
)

// Forever is the patience of a caller without a deadline.
const Forever = math.MaxInt64

// Next returns when a call that costs cost may go, after one that went at last.
// A last of 0 means that none has.
func Next(last, now, cost int64) int64 {
	if last == 0 {
		return now
	}
	return max(now, last+cost)
}

// A Queue lets calls go one after another. The zero value is an empty queue,
// safe for concurrent use.
type Queue struct{ last atomic.Int64 }

// Join takes a place and returns the wait for it, unless that is over maxWait.
// If it is over only the caller's patience, it is returned with no place taken.
func (q *Queue) Join(now, cost, maxWait, patience int64) (wait int64, ok bool) {
	for {
		last := q.last.Load()
		due := Next(last, now, cost)
		if due-now > maxWait {
			return 0, false
		}
		if due-now > patience {
			return due - now, false
		}
		if q.last.CompareAndSwap(last, due) {
			return due - now, true
		}
	}
}

// Spacing returns the time that n calls take up at count calls a period.
func Spacing(n int64, count float64, period time.Duration) int64 {
	return nanoseconds(float64(period) * float64(n) / count)
}

// SteadyCost is [Spacing] as a plain queue has it: in whole milliseconds where
// the count divides the period's.
func SteadyCost(n int64, count float64, period time.Duration) int64 {
	millis := period.Milliseconds()
	if whole := int64(round(count)); count <= float64(millis) && whole > 0 && millis%whole == 0 {
		return Rounded(float64(millis) * float64(n) / count)
	}
	return Spacing(n, count, period)
}

// Rounded returns a cost given in milliseconds, made whole unless it is below one.
func Rounded(millis float64) int64 {
	if millis >= 1 {
		millis = round(millis)
	}
	return nanoseconds(millis * millisecond)
}

func nanoseconds(ns float64) int64 { return int64(min(round(ns), century)) }

func round(x float64) float64 { return math.Floor(float64(x) + 0.5) }
