// Package hot limits each of an unbounded set of values apart, in bounded
// memory. It knows values only by their 64-bit hashes, so it retains no user
// data. Times are nanoseconds since the Unix epoch.
package hot

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/pace"
)

// Config describes a rate for each value.
type Config struct {
	Period   time.Duration
	Burst    int64
	Queue    bool
	MaxWait  time.Duration
	Capacity int // how many of the most recent values are remembered, at least
}

// A Limiter is safe for concurrent use.
type Limiter struct {
	config Config
	cache  cache
}

// state is a token bucket, or a queue that uses only at. The zero value is a
// value never seen.
type state struct{ tokens, at int64 }

// NewLimiter returns a limiter that has seen no value.
func NewLimiter(config Config) *Limiter {
	return &Limiter{config: config, cache: cache{capacity: config.Capacity}}
}

// Take charges n to a value whose limit is count, a whole number or a fraction
// below 1. It returns how long the call must wait, as [pace.Queue.Join] does. A pinned
// value is never forgotten.
func (l *Limiter) Take(key uint64, pinned bool, now, n, patience int64, count float64) (wait int64, ok bool) {
	if count == 0 {
		return 0, false
	}
	shard := l.cache.shard(key)
	shard.mu.Lock()
	switch s := shard.stateLocked(key, pinned); {
	case l.config.Queue:
		cost := pace.Rounded(float64(n) * float64(l.config.Period.Milliseconds()) / count)
		wait, ok = s.join(now, cost, int64(l.config.MaxWait), patience)
	case count < 1:
		if n <= 1 {
			_, ok = s.join(now, pace.Spacing(1, count, l.config.Period), 0, 0)
		}
	default:
		ok = s.draw(now/int64(time.Millisecond), n, count, &l.config)
	}
	shard.mu.Unlock()
	return wait, ok
}

func (s *state) join(now, cost, maxWait, patience int64) (wait int64, ok bool) {
	due := pace.Next(s.at, now, cost)
	if due > now && due-now >= maxWait {
		return 0, false
	}
	if due-now > patience {
		return due - now, false
	}
	s.at = due
	return due - now, true
}

// draw takes from a bucket that is topped up only once a period has passed.
func (s *state) draw(nowMillis, n int64, count float64, config *Config) bool {
	full := min(count+float64(config.Burst), math.MaxInt64/2)
	next := *s
	if gap, period := nowMillis-s.at, config.Period.Milliseconds(); s.at == 0 {
		next = state{int64(full), nowMillis}
	} else if gap > period {
		earned := math.Floor(float64(gap) * count / float64(period))
		next = state{int64(min(full, float64(s.tokens)+earned)), nowMillis}
	}
	if next.tokens -= n; next.tokens < 0 {
		return false
	}
	*s = next
	return true
}
