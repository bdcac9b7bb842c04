package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
)

const (
	// lanes is how many round trips a busy link has under way. They leave evenly
	// spaced, so a call waits a small part of one for its own to start.
	lanes = 8
	// minSpacing lets requests to a nearby Redis gather behind the one under way.
	minSpacing = time.Millisecond
	// A few more lanes, widely spaced, bridge a sudden rise in the round trip time.
	maxLanes     = 12
	extraSpacing = 5 * time.Millisecond
	// maxBatch keeps one round trip from holding Redis up for long.
	maxBatch = 256
	// Renewals go a few at a time, or those of a thousand hot values would keep
	// Redis from a waiting call until it timed out. A link may have one more
	// batch under way for each renewalSpan of its round trip time.
	maxRenewals = 64
	renewalSpan = 10 * time.Millisecond
)

var errUnprobed = errors.New("not reached yet")

// A link carries the requests of many accounts to one Redis node, in shared
// round trips. It has no goroutine between them. An account's lock may be held
// when a link's is taken, never the other way round.
type link struct {
	cluster *Cluster
	node    string
	session atomic.Pointer[session] // nil while the node is away
	probing atomic.Bool
	flights sync.WaitGroup
	asked   *semaphore.Weighted // hot values, up to maxAsked

	mu         sync.Mutex
	err        error      // why there is no session
	urgent     []*account // calls wait for these, or soon will
	due        []*account // renewals
	rounds     map[time.Duration]*round
	rtt        time.Duration
	lastLaunch time.Duration
	spacer     *time.Timer
	closed     bool
}

// A session is one unbroken spell of a link being up.
type session struct {
	lost chan struct{} // closed at its end

	// The link's mutex guards these.
	underWay int // round trips
	renewing int // renewals in them
}

// A round is the accounts of one period that will be renewed together.
type round struct {
	accounts []*account
	timer    *time.Timer
}

func newLink(c *Cluster, node string) *link {
	return &link{cluster: c, node: node, asked: semaphore.NewWeighted(maxAsked), err: errUnprobed, rounds: map[time.Duration]*round{}}
}

func (l *link) up() bool { return l.session.Load() != nil }

func (l *link) fault() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil && l.node != "" {
		return fmt.Errorf("node %s: %w", l.node, l.err)
	}
	return l.err
}

// probed starts a session, or records why there is still none.
func (l *link) probed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.up() {
		return
	}
	if l.err = explain(err); err == nil {
		l.session.Store(&session{lost: make(chan struct{})})
	}
}

// fail ends a session, unless it has ended already.
func (l *link) fail(s *session, err error) {
	if l.end(s, err) {
		l.cluster.rouse()
		l.cluster.review()
	}
}

func (l *link) end(s *session, err error) bool {
	l.mu.Lock()
	if !l.session.CompareAndSwap(s, nil) {
		l.mu.Unlock()
		return false
	}
	l.err = explain(err)
	close(s.lost)
	stranded := slices.Concat(l.urgent, l.due, l.takeRoundsLocked())
	l.urgent, l.due = nil, nil
	l.mu.Unlock()

	for _, a := range stranded {
		a.strand()
	}
	return true
}

func (l *link) measured(rtt time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rtt = rtt
}

// send queues an account for the next round trip. It returns the session that
// will carry it, or nil if there is none.
func (l *link) send(a *account) *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.session.Load()
	if s == nil || l.closed {
		return nil
	}
	l.urgent = append(l.urgent, a)
	l.launchLocked()
	return s
}

// schedule books an account's renewal within period, and reports whether it could.
func (l *link) schedule(a *account, period time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.up() || l.closed {
		return false
	}
	r := l.rounds[period]
	if r == nil {
		// By chance, so that no instance is always the last to ask.
		delay := time.Duration(float64(period) * (0.6 + 0.4*l.cluster.random()))
		r = &round{}
		r.timer = time.AfterFunc(delay, func() { l.renew(period, r) })
		l.rounds[period] = r
	}
	r.accounts = append(r.accounts, a)
	return true
}

func (l *link) renew(period time.Duration, r *round) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rounds[period] == r {
		delete(l.rounds, period)
		l.due = append(l.due, r.accounts...)
		l.launchLocked()
	}
}

func (l *link) takeRoundsLocked() (accounts []*account) {
	for _, r := range l.rounds {
		r.timer.Stop()
		accounts = append(accounts, r.accounts...)
	}
	clear(l.rounds)
	return accounts
}

func (l *link) launch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.launchLocked()
}

// launchLocked starts a round trip if there is work, and it is time for one.
func (l *link) launchLocked() {
	s := l.session.Load()
	if s == nil || l.closed || s.underWay == maxLanes {
		return
	}
	renewals := max(0, min(len(l.due), maxRenewals, maxRenewals*int(1+l.rtt/renewalSpan)-s.renewing))
	if len(l.urgent)+renewals == 0 {
		return
	}
	now := l.cluster.now()
	spacing := max(l.rtt/lanes, minSpacing)
	if s.underWay >= lanes {
		spacing = max(spacing, extraSpacing)
	}
	if wait := l.lastLaunch + spacing - now; s.underWay > 0 && wait > 0 {
		if l.spacer == nil {
			l.spacer = time.AfterFunc(wait, l.launch)
		} else {
			l.spacer.Reset(wait)
		}
		return
	}

	urgent := takeFirst(&l.urgent, maxBatch)
	due := takeFirst(&l.due, renewals)
	l.lastLaunch = now
	s.underWay++
	s.renewing += renewals
	l.flights.Go(func() {
		errands := prepareAll(nil, urgent, lease.TopUp)
		rtt := l.fly(s, prepareAll(errands, due, lease.Renew))
		l.mu.Lock()
		defer l.mu.Unlock()
		s.underWay--
		s.renewing -= renewals
		l.rtt += (min(rtt, l.cluster.timeout) - l.rtt) / 4
		l.launchLocked()
	})
	l.launchLocked()
}

func takeFirst(queue *[]*account, n int) []*account {
	if n >= len(*queue) {
		all := *queue
		*queue = nil
		return all
	}
	first := (*queue)[:n:n]
	*queue = (*queue)[n:]
	return first
}

func prepareAll(errands []errand, accounts []*account, why lease.Purpose) []errand {
	for _, a := range accounts {
		errands = append(errands, a.prepare(why))
	}
	return errands
}

// fly makes one round trip, and returns how long it took.
func (l *link) fly(s *session, errands []errand) time.Duration {
	c := l.cluster
	requests := make([]ledger.Request, len(errands))
	for i, e := range errands {
		requests[i] = e.call.Request
	}

	sent := c.now()
	replies, err := c.exchange(context.Background(), requests)
	received := c.now()
	if err != nil {
		l.fail(s, err)
		for _, e := range errands {
			e.account.abandon(e)
		}
		return received - sent
	}
	for i, e := range errands {
		e.account.apply(e, received, replies[i])
	}
	return received - sent
}

// close waits for the round trips under way, and gives back what is leased.
func (l *link) close() {
	l.mu.Lock()
	l.closed = true
	if l.spacer != nil {
		l.spacer.Stop()
	}
	holders := slices.Concat(l.urgent, l.due, l.takeRoundsLocked())
	l.urgent, l.due = nil, nil
	l.mu.Unlock()

	l.flights.Wait()
	for batch := range slices.Chunk(holders, maxBatch) {
		if s := l.session.Load(); s != nil {
			l.fly(s, prepareAll(nil, batch, lease.Settle))
		}
	}
	if s := l.session.Load(); s != nil {
		l.end(s, errClosed)
	}
	for _, a := range holders {
		a.strand()
	}
}
