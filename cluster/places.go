package cluster

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

const (
	// placeTTL is how long a crashed instance keeps its places. A live one renews
	// them with every heartbeat, for as long as its calls last.
	placeTTL = 4 * time.Second
	// An instance with busyCalls calls in a placePeriod keeps spare places for the
	// next ones, while most of the limit is free.
	placePeriod = 100 * time.Millisecond
	busyCalls   = 4
	// refusalLife is how long Redis's word that no place is free answers calls. It
	// is short, since a call may end on another instance at any moment.
	refusalLife = 5 * time.Millisecond
)

// places is one instance's part of one limit on calls in flight. It belongs to the
// cluster and not to a budget, so calls keep their places across an edit.
//
// Each request replaces the number that Redis holds for the instance, so only one is
// under way at a time.
type places struct {
	key string

	mu     sync.Mutex
	budget *Budget // the latest to use them
	count  float64
	gone   bool // removed from the cluster's table

	inUse      int64
	held       int64 // in Redis, by the instance; what is not in use is spare
	heldUntil  time.Duration
	room       int64 // in Redis, when it last said
	freshUntil time.Duration

	// Demand in this period and in the one before.
	periodStart time.Duration
	calls, peak [2]int64

	claims                     []*claim
	queuedOn                   *link
	scheduled, underWay, again bool // again: send once more when the reply has come
}

// placesOf returns the places of each distinct value, in the order in which they may be locked.
func (b *Budget) placesOf(values []core.Value) (all []*places) {
	if !b.limit.PerValue {
		values = []core.Value{{}}
	}
	for _, v := range values {
		key, _, count := b.counterOf(v)
		p, _ := b.cluster.places.LoadOrCompute(key, func() (*places, bool) { return &places{key: key, budget: b, count: count}, false })
		all = append(all, p)
		if p.mu.Lock(); !b.released.Load() {
			p.budget, p.count = b, count
		}
		p.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b *places) int { return strings.Compare(a.key, b.key) })
	return slices.Compact(all)
}

// lockPlaces returns the places of a call, locked.
func (b *Budget) lockPlaces(values []core.Value) []*places {
	for {
		all := b.placesOf(values)
		for _, p := range all {
			p.mu.Lock()
		}
		if !slices.ContainsFunc(all, func(p *places) bool { return p.gone }) {
			return all
		}
		unlockPlaces(all)
	}
}

func unlockPlaces(all []*places) {
	for _, p := range all {
		p.mu.Unlock()
	}
}

func (b *Budget) tryPlaces(n int64, values []core.Value) (grant core.Grant, decided bool) {
	all := b.lockPlaces(values)
	defer unlockPlaces(all)
	return b.decidePlacesLocked(b.cluster.now(), n, all)
}

// decidePlacesLocked gives the verdict if it needs no round trip.
func (b *Budget) decidePlacesLocked(now time.Duration, n int64, all []*places) (grant core.Grant, decided bool) {
	decided = true
	for _, p := range all {
		switch limit := p.limitLocked(); {
		case p.inUse+n <= limit && n <= p.spareLocked(now):
		case !b.route.link.Load().timely():
			return b.takePlacesAloneLocked(now, n, all), true
		case p.inUse+n > limit || now < p.freshUntil && n > p.room+p.spareLocked(now):
			return core.Grant{Limit: limit}, true
		default:
			decided = false
		}
	}
	if !decided {
		return core.Grant{}, false
	}
	grant.OK = true
	for i, p := range all {
		grant = tighter(grant, p.enterLocked(now, n), i == 0)
	}
	return grant, true
}

// takePlacesAloneLocked decides a call by the instance's share, which is at least one call.
func (b *Budget) takePlacesAloneLocked(now time.Duration, n int64, all []*places) core.Grant {
	b.cluster.fallbacks.Inc()
	portion, lenient := b.cluster.fleet.portion(), b.limit.Config.PassWhenDown && !b.route.link.Load().timely()
	for _, p := range all {
		limit := p.limitLocked()
		share := int64(float64(limit) * float64(portion.Members) / float64(portion.Fleet))
		if !lenient && p.inUse+n > min(limit, max(share, n)) {
			return core.Grant{Fallback: true, Limit: limit}
		}
	}
	grant := core.Grant{OK: true}
	for i, p := range all {
		grant = tighter(grant, p.enterLocked(now, n), i == 0)
		p.sendLocked()
	}
	grant.Fallback = true
	return grant
}

// claimPlaces asks Redis for the places that the instance does not hold already.
func (b *Budget) claimPlaces(n int64, values []core.Value) (pending Pending) {
	all, now := b.lockPlaces(values), b.cluster.now()
	defer unlockPlaces(all)
	if grant, decided := b.decidePlacesLocked(now, n, all); decided {
		return Pending{grant: grant}
	}
	for _, p := range slices.Backward(all) {
		cl := &claim{n: n, places: p, next: pending.claims}
		switch pending.claims = cl; {
		case n <= p.spareLocked(now):
			cl.state, cl.grant = decided, p.enterLocked(now, n)
		case p.sendLocked():
			cl.queue(b.route.link.Load(), now)
			p.claims = append(p.claims, cl)
		default:
			cl.state = unanswered
		}
		p.periodStart = max(p.periodStart, now-placePeriod) // keeps them in the table until the call has its verdict
	}
	return pending
}

// withdrawPlaces is withdraw for calls in flight.
func (pending Pending) withdrawPlaces(alone bool, refusal core.Grant) core.Grant {
	var all []*places
	for cl := pending.claims; cl != nil; cl = cl.next {
		p := cl.places
		p.mu.Lock()
		if all = append(all, p); cl.state == waiting {
			cl.state = withdrawn
		} else if cl.grant.OK {
			p.leaveLocked(cl.n)
		}
	}
	defer unlockPlaces(all)
	if b := all[0].budget; alone {
		return b.takePlacesAloneLocked(b.cluster.now(), pending.claims.n, all)
	}
	return refusal
}

func (p *places) limitLocked() int64 {
	return p.budget.limit.Window(p.count, p.budget.cluster.fleet.size()).Limit
}

func (p *places) spareLocked(now time.Duration) int64 {
	if now >= p.heldUntil {
		return 0
	}
	return max(0, p.held-p.inUse)
}

func (p *places) enterLocked(now time.Duration, n int64) core.Grant {
	p.rollLocked(now)
	p.inUse += n
	p.calls[0], p.peak[0] = p.calls[0]+1, max(p.peak[0], p.inUse)
	return core.Grant{OK: true, Limit: p.limitLocked(), Remaining: p.room + p.spareLocked(now)}
}

func (p *places) leave(n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveLocked(n)
}

func (p *places) leaveLocked(n int64) {
	p.inUse = max(0, p.inUse-n)
	now := p.budget.cluster.now()
	p.serveLocked(now, p.claims)
	p.giveBackLocked(now)
}

// serveLocked hands spare places to waiting calls.
func (p *places) serveLocked(now time.Duration, claims []*claim) {
	for _, cl := range claims {
		if cl.state == waiting && cl.n <= p.spareLocked(now) && p.inUse+cl.n <= p.limitLocked() {
			cl.answer(decided, p.enterLocked(now, cl.n))
		}
	}
}

// giveBackLocked sees to it that spare places go back: at once, or after a period
// if they are likely to be used again.
func (p *places) giveBackLocked(now time.Duration) {
	switch {
	case p.held <= p.inUse:
	case p.wantedLocked(now) == 0:
		p.sendLocked()
	case !p.scheduled:
		p.scheduled = p.budget.route.link.Load().schedule(p, placePeriod)
	}
}

func (p *places) rollLocked(now time.Duration) {
	for range 2 {
		if now-p.periodStart >= placePeriod {
			p.calls, p.peak = [2]int64{0, p.calls[0]}, [2]int64{p.inUse, p.peak[0]}
			p.periodStart = max(p.periodStart+placePeriod, now-placePeriod)
		}
	}
}

// wantedLocked returns how many places a busy instance would like to hold, or 0 if
// it should hold no more than it uses.
func (p *places) wantedLocked(now time.Duration) int64 {
	p.rollLocked(now)
	limit, peak := p.limitLocked(), max(p.peak[0], p.peak[1])
	if max(p.calls[0], p.calls[1]) < busyCalls || limit <= lease.SmallLimit || p.room < limit/4 || p.budget.released.Load() {
		return 0
	}
	return peak + peak/4 + 2
}

// sendLocked makes sure that a request will follow, and reports whether one will.
func (p *places) sendLocked() bool {
	if p.underWay {
		p.again = true
		return true
	}
	if l := p.budget.route.link.Load(); p.queuedOn == nil && l.send(p, p.budget.limit.PerValue && p.held == 0) {
		p.queuedOn = l
	}
	return p.queuedOn != nil
}

func (p *places) prepare(r *pendingRequest, now time.Duration, why lease.Purpose) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if why == lease.Renew {
		p.scheduled = false
	} else {
		p.queuedOn = nil
	}
	if p.again = p.underWay; p.again || p.gone {
		return false
	}
	p.underWay = true

	request := ledger.Request{Key: p.key, Window: ledger.Window{Limit: p.limitLocked()}}
	r.claims, request.Need, request.Least = gather(now, p.claims)
	p.claims = nil
	wanted := p.wantedLocked(now)
	if why == lease.Settle {
		wanted = 0
	}
	keep := max(p.inUse, min(wanted, p.inUse+p.spareLocked(now)))
	p.held = min(p.held, keep)
	request.Places = &ledger.Places{
		Holder: p.budget.cluster.fleet.instance, Keep: keep, Spare: max(0, wanted-keep-request.Need), TTL: placeTTL,
	}
	r.call = lease.Call{Sent: now, Request: request}
	return true
}

func (p *places) apply(r *pendingRequest, now time.Duration, reply *ledger.Reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.underWay = false
	p.held, p.heldUntil = r.call.Places.Keep+reply.Granted+reply.Leased[0], r.call.Sent+placeTTL-heartbeat
	p.room, p.freshUntil = reply.Room[0], now+refusalLife
	p.serveLocked(now, r.claims)
	p.serveLocked(now, p.claims)
	for _, cl := range r.claims {
		cl.answer(decided, core.Grant{Limit: r.call.Limit})
	}
	if p.giveBackLocked(now); p.again && !p.sendLocked() {
		p.detachLocked()
	}
}

func (p *places) abandon(r *pendingRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.underWay, p.claims = false, append(p.claims, r.claims...)
	p.detachLocked()
}

func (p *places) detach() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detachLocked()
}

func (p *places) detachLocked() {
	p.queuedOn, p.scheduled = nil, false
	for _, cl := range p.claims {
		cl.answer(unanswered, core.Grant{})
	}
	p.claims = nil
}

// renewPlaces renews the places that are held, and forgets those long unused.
func (c *Cluster) renewPlaces() {
	now := c.now()
	c.places.Range(func(key string, p *places) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case p.inUse > 0 || p.spareLocked(now) > 0:
			if !p.scheduled {
				p.scheduled = p.budget.route.link.Load().schedule(p, 0)
			}
		case !p.underWay && p.queuedOn == nil && now-p.periodStart > 2*placePeriod+2*c.timeout:
			p.gone = true
			c.places.Delete(key)
		}
		return true
	})
}
