package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

// A link that turns slow for the third time, with less than flapMemory between the
// spells, is reported as slow until flapCalm has passed without one. Redis at the edge
// of the timeout is then one outage that an alert can see, not hundreds. Between the
// spells calls do ask Redis, since its answer is better than a share.
const (
	flapMemory = 10 * time.Second
	flapCalm   = 2 * time.Second
)

// staleAfter is the life of a lease.
const staleAfter = 100 * time.Millisecond

var (
	errUnprobed = errors.New("not reached yet")
	errGrace    = errors.New("reachable again; waiting for the other instances to report what they spent")
)

// A linkState is what a link can do for a call.
type linkState uint8

const (
	linkUp   linkState = iota
	linkSlow           // requests and leases go on, but no call waits for them
	linkDown           // the instance keeps to its share
)

// linkHealth is the part of a link's condition that its mutex guards.
type linkHealth struct {
	err        error // why there is no session
	answeredAt time.Duration
	lateAt     time.Duration // when a reply was last too late
	spells     int           // of being slow, in a row
}

func (l *link) up() bool     { return l.session.Load() != nil }
func (l *link) timely() bool { return l.up() && !l.slow.Load() }

func (l *link) state(now time.Duration, longWindow bool) linkState {
	switch s := l.session.Load(); {
	case s == nil || l.stale.Load() || longWindow && now < s.graceUntil:
		return linkDown
	case l.slow.Load():
		return linkSlow
	default:
		return linkUp
	}
}

// problem says why some calls are decided without the node, if they are.
func (l *link) problem() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.health.err
	flapping := l.health.spells >= 3 && l.cluster.now()-l.health.lateAt < flapCalm
	if s := l.session.Load(); s != nil && (l.slow.Load() || flapping) {
		err = fmt.Errorf("no answer within %v", l.cluster.timeout)
	} else if s != nil && l.cluster.now() < s.graceUntil {
		err = errGrace
	}
	if err != nil && l.node != "" {
		return fmt.Errorf("node %s: %w", l.node, err)
	}
	return err
}

// probed takes in the result of a probe. A session that this starts has the grace period.
func (l *link) probed(rtt time.Duration, err error, grace time.Duration) {
	if s := l.session.Load(); s != nil && err != nil {
		l.fail(s, err)
		return
	} else if s != nil {
		l.answered(rtt)
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if l.health.err = redisclient.Explain(err); err == nil {
		l.rtt = min(rtt, l.cluster.timeout)
		l.silent.Store(false)
		l.slow.Store(rtt > l.cluster.timeout)
		l.stale.Store(rtt > max(l.cluster.timeout, staleAfter))
		l.session.Store(&session{graceUntil: l.cluster.now() + grace})
	}
}

// answered notes a reply, which may end a slow spell.
func (l *link) answered(rtt time.Duration) {
	l.mu.Lock()
	h, now, recovered := &l.health, l.cluster.now(), false
	h.answeredAt = now
	l.stale.Store(l.slow.Load() && rtt > max(l.cluster.timeout, staleAfter))
	l.silent.Store(false)
	switch {
	case !l.slow.Load():
	case rtt > l.cluster.timeout:
		h.lateAt = now
	default:
		l.slow.Store(false)
		recovered = true
	}
	l.mu.Unlock()
	if recovered {
		l.cluster.review()
	}
}

// timedOut notes that a call gave up on a request, which was made and sent at the
// given times; sent is 0 if it is still queued. The link is slow, unless it is
// answering in time and the request only queued too long behind a flood of others.
func (l *link) timedOut(made, sent time.Duration) {
	l.mu.Lock()
	h, c := &l.health, l.cluster
	now := c.now()
	late := h.answeredAt <= made || sent != 0 && now-sent >= c.timeout*3/4
	began := late && l.up() && !l.slow.Swap(true)
	if began {
		if h.spells++; now-h.lateAt > flapMemory {
			h.spells = 1
		}
		h.lateAt = now
		l.silent.Store(true)
	}
	l.mu.Unlock()
	if began {
		c.wakeWatcher()
		c.review()
	}
}

// fail ends a session, unless it has ended already.
func (l *link) fail(s *session, err error) {
	if l.end(s, err) {
		l.cluster.wakeWatcher()
		l.cluster.review()
	}
}

func (l *link) end(s *session, err error) bool {
	l.mu.Lock()
	if !l.session.CompareAndSwap(s, nil) {
		l.mu.Unlock()
		return false
	}
	l.health.err = redisclient.Explain(err)
	queued := l.takeAllLocked()
	l.mu.Unlock()

	for _, sender := range queued {
		sender.detach()
	}
	return true
}

// noteRestored counts a lost counter that was put back, and warns of the first few.
func (c *Cluster) noteRestored() {
	if n := c.restored.Add(1); n&(n-1) == 0 { // ever more rarely
		c.logger.Warn("Redis has lost a counter, and this instance put back what it knew; if Redis evicts keys, give it more memory",
			"restored", n)
	}
}
