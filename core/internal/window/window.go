// Package window counts events in a window of time that slides or is fixed.
// Times are nanoseconds since the Unix epoch.
package window

import "slices"

// A Shape cuts time into buckets, and says how many of the newest make up the
// window. With one bucket the window is a fixed period.
type Shape struct {
	Span    int64 // of a bucket; buckets are aligned to Unix time
	Buckets int64
	// OnlyNewest keeps just the newest bucket that has events. That is enough to tell
	// whether the window is empty, and takes no memory however many buckets it has.
	OnlyNewest bool

	// Calendar, if set, replaces both: the window is the period that it returns.
	Calendar func(now int64) (start, end int64)
}

// Bucket returns the bounds of the bucket that an instant lies in.
func (s *Shape) Bucket(at int64) (start, end int64) {
	if s.Calendar != nil {
		return s.Calendar(at)
	}
	start = at - at%s.Span
	return start, start + s.Span
}

// earlier returns the length of the window before its newest bucket.
func (s *Shape) earlier() int64 { return max(s.Buckets-1, 0) * s.Span }

// start returns when the window begins.
func (s *Shape) start(now int64) int64 {
	start, _ := s.Bucket(now)
	return start - s.earlier()
}

// expiry returns when an event leaves the window.
func (s *Shape) expiry(at int64) int64 {
	_, end := s.Bucket(at)
	return end + s.earlier()
}

// A Counter counts events. The zero value is empty. It is not safe for concurrent use.
//
// It stores only the buckets that have events, each with the time of its last one.
// So a quiet counter is small whatever its shape, and it keeps its counts when a
// rule's edit changes the shape.
type Counter struct {
	newest bucket
	older  *history // nil until a second bucket is needed
}

type bucket struct{ at, count int64 }

type history struct {
	buckets []bucket // oldest first
	sum     int64
}

// Sum returns the events in the window, and drops older buckets that have left it.
//
// The newest bucket stays until Add replaces it. Calls read the clock before they get the lock,
// so the next one may still belong to the period that has just ended.
func (c *Counter) Sum(shape *Shape, now int64) (sum int64) {
	start := shape.start(now)
	if c.newest.at >= start {
		sum = c.newest.count
	}
	if c.older == nil {
		return sum
	}
	expired := 0
	for ; expired < len(c.older.buckets) && c.older.buckets[expired].at < start; expired++ {
		c.older.sum -= c.older.buckets[expired].count
	}
	c.older.buckets = slices.Delete(c.older.buckets, 0, expired)
	return c.older.sum + sum
}

// Add counts n events. A time before the last event's counts as that time.
func (c *Counter) Add(shape *Shape, now, n int64) {
	if n == 0 {
		return
	}
	if start, _ := shape.Bucket(now); c.newest.at < start && c.newest.count > 0 {
		if c.newest.at >= start-shape.earlier() && !shape.OnlyNewest {
			c.archive()
		}
		c.newest.count = 0
	}
	c.newest.at = max(c.newest.at, now)
	c.AddToNewest(n)
}

func (c *Counter) archive() {
	if c.older == nil {
		c.older = new(history)
	}
	c.older.buckets = append(c.older.buckets, c.newest)
	c.older.sum += c.newest.count
}

// AddToNewest counts n events in the same bucket as the last.
func (c *Counter) AddToNewest(n int64) {
	const most = 1 << 58 // a bucket stops there, so that charges cannot overflow a sum
	c.newest.count = min(c.newest.count+min(n, most), most)
}

// FreeAt returns when n of the events that [Counter.Sum] last counted will have
// left the window. If there are fewer, it is when an event counted now will.
func (c *Counter) FreeAt(shape *Shape, now, n int64) int64 {
	if c.older != nil {
		for _, b := range c.older.buckets {
			if n -= b.count; n <= 0 {
				return shape.expiry(b.at)
			}
		}
	}
	start, end := shape.Bucket(now)
	if at := c.newest.at; n <= c.newest.count && at >= start-shape.earlier() && (at < start || at >= end) {
		return shape.expiry(at)
	}
	return end + shape.earlier()
}
