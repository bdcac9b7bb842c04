package cluster

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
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
	// fullBatch is enough requests to be worth a round trip at once. Redis then
	// works on one batch while the instance prepares the next.
	fullBatch = 32
	// maxBatch keeps one round trip from holding Redis up for long.
	maxBatch = 256

	// Only so many renewals and rare values are under way at a time, or a thousand
	// of them would keep Redis from a waiting call until it timed out. A link may
	// have as many again for each distanceStep of its round trip time.
	maxRenewals   = 64
	maxRareValues = 512
	distanceStep  = 10 * time.Millisecond
	// maxBacklog is more rare values than Redis could answer within the timeout.
	maxBacklog = 4096
)

// A link carries the requests of many senders to one Redis node, in shared round
// trips. It has no goroutine between them. A sender's lock may be held when a
// link's is taken, never the other way round.
type link struct {
	cluster *Cluster
	node    string
	probing atomic.Bool
	flights sync.WaitGroup

	session atomic.Pointer[session] // nil while the node is unreachable
	slow    atomic.Bool             // replies come too late for calls to wait
	stale   atomic.Bool             // so late that a lease or a count is out of date when it arrives
	silent  atomic.Bool             // no reply has come since a call timed out
	clock   atomic.Pointer[lease.Clock]
	sampled atomic.Bool // the clock is Redis's

	mu         sync.Mutex
	health     linkHealth
	urgent     []sender // calls wait for these, or soon will
	rare       []sender // the same, for values that hold no lease
	due        []sender // renewals
	rounds     map[time.Duration]*round
	rtt        time.Duration
	lastLaunch time.Duration
	spacer     *time.Timer
	spacerAt   time.Duration // when it fires
	closed     bool
}

// A session is one unbroken spell of a link being up.
type session struct {
	graceUntil time.Duration // until then, long windows keep to their shares

	// What is under way. The link's mutex guards these.
	roundTrips, renewals, rareValues int
	starting                         bool // a round trip is about to take its batch
}

// A round is the senders of one period that will be renewed together.
type round struct {
	senders []sender
	timer   *time.Timer
}

func newLink(c *Cluster, node string) *link {
	l := &link{cluster: c, node: node, health: linkHealth{err: errUnprobed}, rounds: map[time.Duration]*round{}}
	wall := new(lease.Clock) // stands in until Redis has spoken
	wall.Sample(c.now(), c.now(), time.Duration(time.Now().UnixNano()))
	l.clock.Store(wall)
	return l
}

// redisTime returns the earliest and the latest that Redis's clock can show now.
func (l *link) redisTime(now time.Duration) (earliest, latest time.Duration) {
	return l.clock.Load().Bounds(now)
}

// send queues a sender for the next round trip, and reports whether it could.
func (l *link) send(s sender, rare bool) bool {
	if !l.up() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.up() || l.closed || rare && len(l.rare) >= maxBacklog:
		return false
	case rare:
		l.rare = append(l.rare, s)
	default:
		l.urgent = append(l.urgent, s)
	}
	l.launchLocked()
	return true
}

// schedule books a sender's renewal within period, and reports whether it could.
func (l *link) schedule(s sender, period time.Duration) bool {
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
	r.senders = append(r.senders, s)
	return true
}

func (l *link) renew(period time.Duration, r *round) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rounds[period] == r {
		delete(l.rounds, period)
		l.due = append(l.due, r.senders...)
		l.launchLocked()
	}
}

// takeAllLocked empties the queues.
func (l *link) takeAllLocked() []sender {
	senders := slices.Concat(l.urgent, l.rare, l.due)
	l.urgent, l.rare, l.due = nil, nil, nil
	for _, r := range l.rounds {
		r.timer.Stop()
		senders = append(senders, r.senders...)
	}
	clear(l.rounds)
	return senders
}

func (l *link) launch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spacerAt = 0
	l.launchLocked()
}

// launchLocked starts a round trip if there is work, and it is time for one.
func (l *link) launchLocked() {
	if s := l.session.Load(); l.beginLocked(s) {
		l.flights.Go(func() { l.roundTrips(s) })
	}
}

// beginLocked reports whether a round trip should start. If so the caller must make it.
func (l *link) beginLocked(s *session) bool {
	if s == nil || s != l.session.Load() || s.starting || l.closed || s.roundTrips == maxLanes {
		return false
	}
	urgent, rare, renewals := l.nextBatchLocked(s)
	s.starting = urgent+rare+renewals > 0 && (s.roundTrips == 0 || !l.spaceLocked(s, urgent+rare))
	return s.starting
}

// nextBatchLocked returns how many senders of each queue the next round trip may take.
func (l *link) nextBatchLocked(s *session) (urgent, rare, renewals int) {
	distance := int(1 + l.rtt/distanceStep)
	urgent = min(len(l.urgent), maxBatch)
	rare = max(0, min(len(l.rare), maxBatch-urgent, maxRareValues*distance-s.rareValues))
	renewals = max(0, min(len(l.due), maxRenewals, maxRenewals*distance-s.renewals))
	return urgent, rare, renewals
}

// roundTrips makes round trips for as long as another is due when one ends.
func (l *link) roundTrips(s *session) {
	for more := true; more; {
		runtime.Gosched() // callers that are ready to run can then join this batch

		l.mu.Lock()
		var urgent, rare, renewals int
		if s == l.session.Load() {
			urgent, rare, renewals = l.nextBatchLocked(s)
		}
		waited := slices.Concat(takeFirst(&l.urgent, urgent), takeFirst(&l.rare, rare))
		due := takeFirst(&l.due, renewals)
		l.lastLaunch, s.starting = l.cluster.now(), false
		s.roundTrips, s.renewals, s.rareValues = s.roundTrips+1, s.renewals+renewals, s.rareValues+rare
		l.launchLocked()
		l.mu.Unlock()

		rtt := l.fly(s, waited, due, lease.TopUp)

		l.mu.Lock()
		s.roundTrips, s.renewals, s.rareValues = s.roundTrips-1, s.renewals-renewals, s.rareValues-rare
		if rtt > 0 && len(waited) <= 2*fullBatch { // a large batch measures Redis's work more than its distance
			l.rtt += (min(rtt, l.cluster.timeout) - l.rtt) / 4
		}
		more = l.beginLocked(s)
		l.mu.Unlock()
	}
}

// spaceLocked reports whether the next round trip, for so many waiting senders,
// is too soon after the last. If so, it will be launched in time.
func (l *link) spaceLocked(s *session, waiting int) bool {
	spacing := max(l.rtt/lanes, minSpacing)
	switch {
	case s.roundTrips >= lanes:
		spacing = max(spacing, extraSpacing)
	case s.roundTrips == 1 && waiting >= fullBatch || waiting >= maxBatch:
		return false
	}
	at := l.lastLaunch + spacing
	wait := at - l.cluster.now()
	switch {
	case wait <= 0:
		return false
	case l.spacer == nil:
		l.spacer = time.AfterFunc(wait, l.launch)
	case l.spacerAt != at:
		l.spacer.Reset(wait)
	}
	l.spacerAt = at
	return true
}

func takeFirst(queue *[]sender, n int) []sender {
	first := (*queue)[:n:n]
	if *queue = (*queue)[n:]; n > 0 && len(*queue) == 0 {
		*queue = make([]sender, 0, n) // as large as the next batch is likely to be
	}
	return first
}

// close waits for the round trips under way, and gives back what is leased.
func (l *link) close() {
	l.mu.Lock()
	l.closed = true
	if l.spacer != nil {
		l.spacer.Stop()
	}
	holders := l.takeAllLocked()
	l.mu.Unlock()

	l.flights.Wait()
	for batch := range slices.Chunk(holders, maxBatch) {
		if s := l.session.Load(); s != nil {
			l.fly(s, batch, nil, lease.Settle)
		}
	}
	if s := l.session.Load(); s != nil {
		l.end(s, errClosed)
	}
	for _, holder := range holders {
		holder.detach()
	}
}
