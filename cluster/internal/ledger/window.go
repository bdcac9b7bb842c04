package ledger

import "time"

// A Window is a limit: any Buckets consecutive buckets hold at most Limit
// tokens. Bucket n starts at n × Width on Redis's clock, unless there is a Calendar.
type Window struct {
	Width   time.Duration // whole milliseconds; with a Calendar, a bucket's usual length
	Buckets int64
	Limit   int64

	// Burst is the part of Limit that does not come back with every window. With a
	// Limit of 15 and a Burst of 5, 15 tokens can be had at once, but over many
	// windows only 10 in each.
	Burst int64

	// Quota says that the key's Width never changes, so Redis can store bucket
	// numbers, which are shorter than times. A quota of one bucket is a fixed
	// period: nothing that is charged to it counts in the next.
	Quota    bool
	Calendar Calendar // only for a quota of one bucket
}

// A Calendar numbers periods of unequal length, such as months, consecutively.
// Times are counted from the Unix epoch.
type Calendar interface {
	Bucket(at time.Duration) int64
	Start(bucket int64) time.Duration
}

// Length is the time that the window covers.
func (w *Window) Length() time.Duration { return w.Width * time.Duration(w.Buckets) }

// Bucket returns the number of the bucket that holds a time on Redis's clock.
func (w *Window) Bucket(at time.Duration) int64 {
	if w.Calendar != nil {
		return w.Calendar.Bucket(at)
	}
	return int64(at / w.Width)
}

// Start returns when a bucket starts on Redis's clock.
func (w *Window) Start(bucket int64) time.Duration {
	if w.Calendar != nil {
		return w.Calendar.Start(bucket)
	}
	return time.Duration(bucket) * w.Width
}

// Expiry returns when tokens that were charged at a time leave the window.
func (w *Window) Expiry(at time.Duration) time.Duration { return w.Start(w.Bucket(at) + w.Buckets) }

// Sum adds up the charges that have not left the window by now.
func (w *Window) Sum(charges []Charge, now time.Duration) (tokens int64) {
	if len(charges) == 0 {
		return 0
	}
	oldest := w.Start(w.Bucket(now) - w.Buckets + 1)
	for _, c := range charges {
		if c.At >= oldest {
			tokens += c.Tokens
		}
	}
	return tokens
}

// Frees returns when so many tokens of the charges will have left the window. If
// there are fewer, it returns when tokens that are charged now will have.
func (w *Window) Frees(charges []Charge, now time.Duration, tokens int64) time.Duration {
	oldest := w.Start(w.Bucket(now) - w.Buckets + 1)
	for _, c := range charges {
		if c.At < oldest {
			continue
		}
		if tokens -= c.Tokens; tokens <= 0 {
			return w.Expiry(c.At)
		}
	}
	return w.Expiry(now)
}

// Fits returns when a call for so many tokens, which was refused, could pass. If it
// never can, that is now.
func (w *Window) Fits(charges []Charge, now time.Duration, tokens int64) time.Duration {
	switch excess := w.Sum(charges, now) + tokens - w.Limit; {
	case tokens > w.Limit:
		return now
	case excess > 0:
		return w.Frees(charges, now, excess)
	default: // the room is set aside: for a burst to come back, or for other instances
		return w.Start(w.Bucket(now) + 1)
	}
}

// Long reports whether the window is so long that a miscount would be felt for
// some time. Its counts are then worth keeping track of when no calls come.
func (w *Window) Long() bool { return w.Length() >= 10*time.Second }
