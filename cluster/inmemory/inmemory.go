// Package inmemory is a cluster of one instance, without Redis, on any clock. Shared
// rules count in it exactly as they do on Redis, so it serves replays, tests and a lone
// server. It keeps up to 200,000 counters, and beyond that forgets those with the least spent.
package inmemory

import (
	"context"
	"crypto/sha256"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/cluster/internal/ledger/model"
	"github.com/sluice/sluice/cluster/internal/terms"
	"github.com/sluice/sluice/core"
)

const capacity = 200_000

// New returns a cluster that reads the time from now, which must be after 1970. It
// is safe for concurrent use, and never makes a call wait.
func New(now func() time.Time) core.Cluster {
	return &cluster{now: now, since: now(), inFlight: map[string]int64{}}
}

type cluster struct {
	now   func() time.Time
	since time.Time

	mu        sync.Mutex
	redis     model.Redis
	inFlight  map[string]int64 // by key
	forgotten int64
}

func (c *cluster) Share(limit core.SharedLimit) core.Budget {
	t := terms.New(limit)
	return &budget{c, t, t.Key("")}
}

func (c *cluster) Health() core.ClusterHealth {
	c.mu.Lock()
	defer c.mu.Unlock()
	return core.ClusterHealth{Connected: true, Since: c.since, FleetSize: 1, Forgotten: c.forgotten}
}

type budget struct {
	*cluster
	limit *terms.Terms
	key   string
}

// requests returns an empty request for each of a call's counters.
func (b *budget) requests(values []core.Value) (requests []ledger.Request) {
	if !b.limit.PerValue {
		return []ledger.Request{{Key: b.key, Window: b.limit.Window(b.limit.Count, 1)}}
	}
	for i, v := range values {
		if !slices.Contains(values[:i], v) {
			key := sha256.Sum256(v.AppendKey([]byte(b.key))) // so that a long value takes no more room
			requests = append(requests, ledger.Request{Key: string(key[:16]), Window: b.limit.Window(b.limit.CountOf(v), 1)})
		}
	}
	return requests
}

func (b *budget) Take(_ context.Context, n int64, values []core.Value) core.Grant {
	grant, _ := b.TryTake(n, values)
	return grant
}

func (b *budget) TryTake(n int64, values []core.Value) (core.Grant, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, requests := time.Duration(b.now().UnixNano()), b.requests(values)
	grant, least := core.Grant{OK: true}, int64(math.MaxInt64)
	for _, r := range requests {
		next := b.checkLocked(now, n, r)
		if !next.OK {
			return next, true
		}
		if next.Remaining < least {
			grant, least = next, next.Remaining
		}
	}
	b.addLocked(now, now, n, requests)
	return grant, true
}

func (b *budget) checkLocked(now time.Duration, n int64, r ledger.Request) core.Grant {
	if b.limit.Grade == core.InFlight {
		left := r.Limit - b.inFlight[r.Key] - n
		return core.Grant{OK: left >= 0, Limit: r.Limit, Remaining: max(left, 0)}
	}
	reply := b.redis.Exchange(now, r)
	charges, grant := reply.Counter.Charges, core.Grant{Limit: r.Limit, Remaining: reply.Room[0]}
	if grant.OK = n <= grant.Remaining; grant.OK {
		grant.Remaining, grant.Reset, grant.Receipt = grant.Remaining-n, r.Frees(charges, now, 1)-now, int64(now)
	} else {
		grant.Reset = r.Fits(charges, now, n) - now
	}
	return grant
}

func (b *budget) addLocked(now, at time.Duration, n int64, requests []ledger.Request) {
	for _, r := range requests {
		if b.limit.Grade != core.InFlight {
			r.Entries = []ledger.Entry{{Bucket: r.Bucket(at), Spent: n}}
			b.redis.Exchange(now, r)
			b.forgotten += int64(b.redis.Trim(now, capacity))
		} else if b.inFlight[r.Key] += n; b.inFlight[r.Key] <= 0 {
			delete(b.inFlight, r.Key)
		}
	}
}

func (b *budget) Refund(n int64, values []core.Value, grant core.Grant) {
	if grant.OK {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.addLocked(time.Duration(b.now().UnixNano()), time.Duration(grant.Receipt), -n, b.requests(values))
	}
}

func (b *budget) Charge(n int64, values []core.Value) {
	if b.limit.Grade != core.InFlight {
		b.mu.Lock()
		defer b.mu.Unlock()
		now := time.Duration(b.now().UnixNano())
		b.addLocked(now, now, min(n, ledger.MaxTokens), b.requests(values))
	}
}

func (*budget) Release() {}
