package cluster

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

const maxTokens = ledger.MaxTokens

// An account joins one counter's lease to the calls that spend it and the link
// that renews it.
type account struct {
	budget *Budget
	key    string
	route  *route
	count  float64 // the rule's, or the exception's for this value
	record *record
	caches atomic.Pointer[cpuCaches] // nil until calls come very fast

	mu        sync.Mutex
	lease     lease.Account
	claims    []*claim // not yet sent
	queuedOn  *link    // that will send the next request, if one is queued
	scheduled bool     // a renewal is booked
}

func (b *Budget) newAccount(v core.Value) *account {
	a := &account{budget: b}
	a.key, a.route, a.count = b.counterOf(v)
	a.lease.FleetSize = -1
	a.followFleetLocked()
	a.lease.Start(b.cluster.now())
	a.record = b.cluster.records.of(b, a.key, a.count, a.lease.Window.Long() || !b.limit.PerValue)
	return a
}

func (a *account) followFleetLocked() {
	if size := a.budget.cluster.fleet.size(); size != a.lease.FleetSize {
		a.lease.FleetSize, a.lease.Window = size, a.budget.limit.Window(a.count, size)
	}
}

func (a *account) linkState(now time.Duration) linkState {
	return a.route.link.Load().state(now, a.lease.Window.Long())
}

// try decides a call on this account alone, if that needs no round trip.
func (a *account) try(n int64) (grant core.Grant, decided bool) {
	now := a.budget.cluster.now()
	var cache *cpuCache
	if caches := a.caches.Load(); caches != nil {
		cache = caches.lock()
		grant, decided = cache.takeLocked(now, n)
		cache.mu.Unlock()
		if decided {
			return grant, true
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if cache != nil {
		cache.empty(&a.lease)
	}
	if grant, decided = decideLocked(now, n, []*account{a}); decided {
		a.countLocked(now, n)
		if cache != nil && !grant.Fallback {
			a.stockLocked(cache, now, n, grant)
		}
	}
	return grant, decided
}

// checkLocked says what the lease would make of a call, were it all in hand.
func (a *account) checkLocked(now time.Duration, n int64) lease.Outcome {
	a.followFleetLocked()
	outcome := a.lease.Check(now, n)
	if outcome != lease.Spent && a.caches.Load().recallTokens(&a.lease) {
		outcome = a.lease.Check(now, n)
	}
	return outcome
}

// spendLocked takes n tokens that are in hand.
func (a *account) spendLocked(now time.Duration, n int64) core.Grant {
	return a.grantLocked(now, a.lease.Spend(now, n).Bucket, a.lease.Remaining(now))
}

// grantLocked is the verdict for tokens of a bucket. The receipt is the bucket's start.
func (a *account) grantLocked(now time.Duration, bucket, remaining int64) core.Grant {
	w := &a.lease.Window
	return core.Grant{OK: true, Limit: w.Limit, Remaining: remaining, Reset: a.lease.MoreAt(now) - now, Receipt: int64(w.Start(bucket))}
}

func (a *account) refusalLocked(now time.Duration, n int64) core.Grant {
	return core.Grant{Limit: a.lease.Window.Limit, Remaining: a.lease.Remaining(now), Reset: a.lease.FitsAt(now, n) - now}
}

// countLocked records a call as demand, and asks for more before it runs out.
func (a *account) countLocked(now time.Duration, n int64) {
	a.lease.Count(1, n)
	if a.lease.Low(now) && (!a.caches.Load().recallTokens(&a.lease) || a.lease.Low(now)) {
		a.sendLocked()
	}
}

// claimLocked takes n tokens from the lease, or else asks Redis for them.
func (a *account) claimLocked(now time.Duration, n int64) *claim {
	cl := &claim{n: n, account: a}
	switch {
	case a.lease.Check(now, max(n, 1)) == lease.Spent:
		cl.state, cl.grant = decided, a.spendLocked(now, n)
	case !a.sendLocked():
		cl.state = unanswered
	default:
		a.lease.Expect(now, n)
		cl.queue(a.queuedOn, now)
		a.claims = append(a.claims, cl)
	}
	return cl
}

// withdrawLocked ends a claim whose call has failed. Any tokens go back.
func (a *account) withdrawLocked(now time.Duration, cl *claim) {
	if cl.state == waiting {
		cl.state = withdrawn
		a.lease.Invalidate()
	} else if cl.grant.OK && cl.n > 0 {
		a.refundLocked(now, cl.n, time.Duration(cl.grant.Receipt), false)
	}
}

func (a *account) refund(n int64, spentAt time.Duration, spentAlone bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refundLocked(a.budget.cluster.now(), n, spentAt, spentAlone)
}

func (a *account) refundLocked(now time.Duration, n int64, spentAt time.Duration, spentAlone bool) {
	if spentAlone || !a.lease.Unspend(now, a.lease.Window.Bucket(spentAt), n) {
		a.record.add(&a.lease.Window, spentAt, -n)
		a.caches.Load().recall(&a.lease) // they may hold refusals
		a.lease.Invalidate()
		a.reportLocked()
	}
}

func (a *account) charge(n int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.budget.cluster.now()
	_, at := a.route.link.Load().redisTime(now)
	switch {
	case n == 0:
	case n < 0:
		a.refundLocked(now, -n, at, false)
	case a.checkLocked(now, n) == lease.Spent:
		a.lease.Spend(now, n)
		a.lease.Count(0, n)
	default:
		a.record.add(&a.lease.Window, at, n)
		a.lease.Overdraw(now, n)
		a.lease.Count(0, n)
		a.reportLocked()
	}
}

// reportLocked has the record's news sent at once, if Redis is answering at all.
func (a *account) reportLocked() {
	if !a.route.link.Load().silent.Load() {
		a.sendLocked()
	}
}

// sendLocked makes sure that a request is queued, and reports whether one is.
func (a *account) sendLocked() bool {
	if l := a.route.link.Load(); a.queuedOn == nil && l.send(a, a.budget.limit.PerValue && !a.scheduled) {
		a.queuedOn = l
	}
	return a.queuedOn != nil
}

// scheduleLocked books a renewal if there will be something to ask or give back.
func (a *account) scheduleLocked() {
	if !a.scheduled && (a.lease.Owes() || a.lease.Busy() && !a.budget.released.Load()) {
		a.scheduled = a.route.link.Load().schedule(a, a.lease.Period())
	}
}

func (a *account) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lease.Owes() {
		a.sendLocked()
	}
}

func (a *account) prepare(r *pendingRequest, now time.Duration, why lease.Purpose) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if why == lease.Renew {
		a.scheduled = false
	} else {
		a.queuedOn = nil
	}
	if a.budget.released.Load() || a.linkState(now) == linkDown {
		why = lease.Settle
	}

	var need, least int64
	r.claims, need, least = gather(now, a.claims)
	a.claims = nil
	a.followFleetLocked()
	a.caches.Load().recall(&a.lease)
	r.call = a.lease.Request(now, why, need, least)
	r.call.Key = a.key
	r.reported = a.record.fill(&r.call.Request, a.route.link.Load(), now)
	a.scheduleLocked()
	return true
}

func (a *account) apply(r *pendingRequest, now time.Duration, reply *ledger.Reply) {
	a.mu.Lock()
	defer a.mu.Unlock()
	reply.Counter.Charges = slices.Clone(reply.Counter.Charges) // or one value would keep a whole batch's in memory
	a.caches.Load().recall(&a.lease)
	bucket := a.lease.Apply(now, &r.call, reply)
	unreported := a.record.apply(&r.call, r.reported, reply, a.linkState(now) == linkDown)
	if unreported > 0 {
		a.lease.Overdraw(now, unreported)
	} else if unreported < 0 {
		a.lease.Invalidate()
	}

	left := reply.Granted
	for _, cl := range r.claims {
		if remaining := reply.Room[0] + reply.Leased[0] + left - cl.n; cl.state == waiting && cl.n <= left && (cl.n > 0 || remaining > 0) {
			left -= cl.n
			cl.answer(decided, a.grantLocked(now, bucket, remaining))
		}
	}
	a.lease.Refund(bucket, left)
	// The lease can also serve calls that came while the request was under way.
	a.serveLocked(now, r.claims)
	a.serveLocked(now, a.claims)
	for _, cl := range r.claims {
		if cl.state == waiting {
			cl.answer(decided, a.refusalLocked(now, max(cl.n, 1)))
		}
	}

	if a.lease.Rate() >= cacheRate && a.caches.Load() == nil {
		a.caches.Store(newCPUCaches())
	}
	if left > 0 || unreported != 0 {
		a.sendLocked()
	}
	a.scheduleLocked()
}

// serveLocked passes the waiting calls that the lease has tokens for. A call can be
// newer than the reply, and must not spend a bucket that ended before it began.
func (a *account) serveLocked(repliedAt time.Duration, claims []*claim) {
	for _, cl := range claims {
		if now := max(repliedAt, cl.madeAt); cl.state == waiting && a.lease.Check(now, max(cl.n, 1)) == lease.Spent {
			cl.answer(decided, a.spendLocked(now, cl.n))
		}
	}
}

func (a *account) abandon(r *pendingRequest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lease.Abandon(&r.call)
	a.record.abandon(&r.call.Window, r.reported)
	for _, cl := range r.claims {
		cl.answer(unanswered, core.Grant{})
	}
}

func (a *account) detach() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queuedOn, a.scheduled = nil, false
	a.caches.Load().recall(&a.lease)
	for _, cl := range a.claims {
		cl.answer(unanswered, core.Grant{})
	}
	a.claims = nil
}

// decideAloneLocked decides a call by this instance's share of what was left.
//
// A rule that lets all through does so only in an outage. When there are merely more
// values than Redis can answer it keeps to the share, so that no flood switches it off.
func decideAloneLocked(now time.Duration, n int64, accounts []*account) core.Grant {
	b := accounts[0].budget
	b.cluster.fallbacks.Inc()
	portion := b.cluster.fleet.portion()
	portion.PerValue, portion.Phase = b.limit.PerValue, b.cluster.phase

	var grant core.Grant
	for i, a := range accounts {
		earliest, latest := a.route.link.Load().redisTime(now)
		next := a.record.allows(&a.lease.Window, earliest, max(n, 1), portion)
		if next.OK = next.OK || b.limit.Config.PassWhenDown && a.linkState(now) != linkUp; !next.OK {
			a.reportLocked() // the reply may show that more is left
			return next
		}
		next.Remaining, next.Receipt = max(0, next.Remaining-n), int64(latest)
		grant = tighter(grant, next, i == 0)
	}
	for _, a := range accounts {
		// Counted at the latest time that it can be, a token leaves the window no sooner than it should.
		a.record.spend(&a.lease.Window, time.Duration(grant.Receipt), n, portion)
		a.reportLocked()
	}
	return grant
}
