// Package pace has the limits that spread calls over time: queues, token buckets
// and warm-up, with the arithmetic of Sentinel for Java. Times are nanoseconds
// since the Unix epoch.
package pace

import (
	"math"
	"time"
)

const (
	millisecond = int64(time.Millisecond)
	century     = float64(100 * 365 * 24 * time.Hour)
)

// Spacing returns the time that n calls take up at count calls a period.
func Spacing(n int64, count float64, period time.Duration) int64 {
	return nanoseconds(float64(period) * float64(n) / count)
}

// RoundedSpacing is [Spacing] in whole milliseconds, as Java has it. It is not rounded
// if it is below one, or if that would let over 2% too many calls through.
func RoundedSpacing(n int64, count float64, period time.Duration) int64 {
	millis := float64(n) * float64(period.Milliseconds()) / count
	if whole := round(millis); millis >= 1 && whole >= 0.98*millis {
		millis = whole
	}
	return nanoseconds(millis * float64(millisecond))
}

// SteadySpacing is the spacing in a flow rule's queue without warm-up. Java rounds
// that only where the count divides the period's milliseconds.
func SteadySpacing(n int64, count float64, period time.Duration) int64 {
	millis := period.Milliseconds()
	if whole := int64(round(count)); count <= float64(millis) && whole > 0 && millis%whole == 0 {
		return RoundedSpacing(n, count, period)
	}
	return Spacing(n, count, period)
}

func nanoseconds(ns float64) int64 { return int64(min(round(ns), century)) }

func round(x float64) float64 { return math.Floor(float64(x) + 0.5) }
