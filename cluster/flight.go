package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
)

// A sender has business with one counter.
type sender interface {
	// prepare makes the request for a round trip that is about to leave, and reports
	// whether there is one. The link then calls either apply or, without a reply, abandon.
	prepare(r *pendingRequest, now time.Duration, why lease.Purpose) bool
	apply(r *pendingRequest, now time.Duration, reply *ledger.Reply)
	abandon(r *pendingRequest)
	// detach says that the link has dropped the sender from its queues.
	detach()
}

// A pendingRequest is one sender's part of a round trip.
type pendingRequest struct {
	sender   sender
	call     lease.Call
	claims   []*claim
	reported []ledger.Charge
}

// A flight is the memory of one round trip, which is large enough to be worth reusing.
type flight struct {
	pending  []pendingRequest
	requests []ledger.Request
}

var flightPool = sync.Pool{New: func() any { return new(flight) }}

func (f *flight) add(senders []sender, now time.Duration, why lease.Purpose) {
	for _, s := range senders {
		f.pending = append(f.pending, pendingRequest{sender: s})
		if r := &f.pending[len(f.pending)-1]; s.prepare(r, now, why) {
			f.requests = append(f.requests, r.call.Request)
		} else {
			f.pending = f.pending[:len(f.requests)]
		}
	}
}

func (f *flight) recycle() {
	clear(f.pending)
	clear(f.requests)
	f.pending, f.requests = f.pending[:0], f.requests[:0]
	flightPool.Put(f)
}

// fly makes one round trip for some senders and some renewals, and returns how
// long it took.
func (l *link) fly(s *session, senders, renewals []sender, why lease.Purpose) time.Duration {
	c, f := l.cluster, flightPool.Get().(*flight)
	defer f.recycle()
	sent := c.now()
	f.add(senders, sent, why)
	f.add(renewals, sent, lease.Renew)
	if len(f.requests) == 0 {
		return 0
	}

	replies, err := l.exchange(context.Background(), f.requests)
	received := c.now()
	if err != nil {
		l.fail(s, err)
		for i := range f.pending {
			f.pending[i].sender.abandon(&f.pending[i])
		}
		return received - sent
	}
	l.answered(received - sent)
	for i := range f.pending {
		if replies[i].Restored {
			c.noteRestored()
		}
		f.pending[i].sender.apply(&f.pending[i], received, &replies[i])
	}
	return received - sent
}

func (l *link) exchange(ctx context.Context, requests []ledger.Request) ([]ledger.Reply, error) {
	c := l.cluster
	ctx, cancel := context.WithTimeout(ctx, c.ioTimeout)
	defer cancel()
	c.roundTrips.Add(1)
	sent := c.now()
	estimate, _ := l.redisTime(sent)
	replies, err := c.store.Exchange(ctx, estimate, requests)
	if err == nil {
		var clock lease.Clock
		if l.sampled.Load() {
			clock = *l.clock.Load()
		}
		clock.Sample(sent, c.now(), replies[0].Now)
		l.clock.Store(&clock)
		l.sampled.Store(true)
	}
	return replies, err
}
