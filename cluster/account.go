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

// An account joins one counter's lease to the calls that spend it and the link
// that renews it.
type account struct {
	budget *Budget
	key    string
	terms  terms
	tills  atomic.Pointer[tills] // nil until calls come very fast
	askers atomic.Int32          // calls that have a turn to ask about this hot value

	mu        sync.Mutex
	lease     lease.Account
	fleetSize int64    // that the lease's limit was worked out for
	claims    []*claim // not yet sent
	queuedOn  *link    // that will send the next request, if one is queued
	queuedIn  *session
	scheduled bool         // a renewal is booked
	share     *lease.Share // nil until an outage
	sharedAt  time.Duration
}

// A claim is a call's wait for tokens from Redis.
type claim struct {
	n        int64
	link     *link
	session  *session      // nil if the claim was answered at once
	answered chan struct{} // closed once the fields below are set

	state     claimState
	bucket    int64
	remaining int64
}

type claimState uint8

const (
	waiting claimState = iota
	granted
	refused
	unanswered // Redis is away
	withdrawn  // the call has stopped waiting
)

func (cl *claim) answer(state claimState, bucket, remaining int64) {
	if cl.state == waiting {
		cl.state, cl.bucket, cl.remaining = state, bucket, remaining
		close(cl.answered)
	}
}

// An errand is an account's part of a round trip.
type errand struct {
	account *account
	call    lease.Call
	claims  []*claim
}

func (b *Budget) newAccount(key string, perSecond float64) *account {
	a := &account{budget: b, key: key, terms: newTerms(perSecond, b.config), fleetSize: -1}
	a.followFleetLocked()
	a.lease.Start(b.cluster.now())
	return a
}

func (a *account) followFleetLocked() {
	if size := a.budget.cluster.fleet.size(); size != a.fleetSize {
		a.fleetSize, a.lease.Window = size, a.terms.window(size)
	}
}

// try decides a call on this account alone, if that needs no round trip.
func (a *account) try(n int64) (grant core.Grant, decided bool) {
	now := a.budget.cluster.now()
	var till *till
	if tills := a.tills.Load(); tills != nil {
		till = tills.lock()
		grant, decided = till.takeLocked(now, n)
		till.mu.Unlock()
		if decided {
			return grant, true
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if till != nil {
		till.empty(&a.lease)
	}
	if grant, decided = a.budget.decideLocked(now, n, []*account{a}); decided {
		a.countLocked(now, n)
		if till != nil && !grant.Fallback {
			a.stockLocked(till, now, n, grant)
		}
	}
	return grant, decided
}

// checkLocked says what the lease would make of a call, were it all in hand.
func (a *account) checkLocked(now time.Duration, n int64) lease.Outcome {
	a.followFleetLocked()
	outcome := a.lease.Check(now, n)
	if outcome != lease.Spent && a.tills.Load().recallTokens(&a.lease) {
		outcome = a.lease.Check(now, n)
	}
	return outcome
}

// countLocked records a call as demand, and asks for more before it runs out.
func (a *account) countLocked(now time.Duration, n int64) {
	a.lease.Count(1, n)
	if a.lease.Low(now) && (!a.tills.Load().recallTokens(&a.lease) || a.lease.Low(now)) {
		a.sendLocked()
	}
}

// claimLocked takes n tokens from the lease, or else asks Redis for them.
func (a *account) claimLocked(now time.Duration, n int64) *claim {
	switch {
	case a.lease.Check(now, n) == lease.Spent:
		return &claim{n: n, state: granted, bucket: a.lease.Spend(now, n).Bucket, remaining: a.lease.Remaining(now)}
	case !a.sendLocked():
		return &claim{n: n, state: unanswered}
	}
	a.lease.Await(now, n)
	cl := &claim{n: n, link: a.queuedOn, session: a.queuedIn, answered: make(chan struct{})}
	a.claims = append(a.claims, cl)
	return cl
}

// withdrawLocked ends a claim whose call has failed. Any tokens go back.
func (a *account) withdrawLocked(cl *claim) {
	switch cl.state {
	case granted:
		a.lease.Refund(cl.bucket, cl.n)
		a.sendLocked()
	case waiting:
		cl.state = withdrawn
		a.lease.Doubt()
	default:
	}
}

// shareLocked returns the account's share for an outage, and its size.
func (a *account) shareLocked(now time.Duration) (share *lease.Share, size float64) {
	c := a.budget.cluster
	size = a.terms.share(c.fleet.members.Load(), c.fleet.shares())
	if a.share == nil {
		a.share = lease.NewShare(now, a.lease.Window.Length(), min(a.lease.Used(now), int64(size)), c.random())
	}
	a.sharedAt = now
	return a.share, size
}

// sendLocked makes sure that a request is queued, and reports whether one is.
func (a *account) sendLocked() bool {
	if a.queuedIn == nil {
		a.queuedOn = a.budget.route.link.Load()
		a.queuedIn = a.queuedOn.send(a)
	}
	return a.queuedIn != nil
}

// scheduleLocked books a renewal if there will be something to ask or give back.
func (a *account) scheduleLocked() {
	if !a.scheduled && (a.lease.Owes() || a.lease.Busy() && !a.budget.released.Load()) {
		a.scheduled = a.budget.route.link.Load().schedule(a, a.lease.Period())
	}
}

func (a *account) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lease.Owes() {
		a.sendLocked()
	}
}

// prepare makes the account's request for a round trip that is about to leave.
func (a *account) prepare(why lease.Purpose) errand {
	a.mu.Lock()
	defer a.mu.Unlock()
	if why == lease.Renew {
		a.scheduled = false
	} else {
		a.queuedIn = nil
	}
	if a.budget.released.Load() {
		why = lease.Settle
	}

	e := errand{account: a, claims: slices.DeleteFunc(a.claims, func(cl *claim) bool { return cl.state != waiting })}
	a.claims = nil
	var need, least int64
	for i, cl := range e.claims {
		need = min(need+cl.n, maxLimit)
		if i == 0 || cl.n < least {
			least = cl.n
		}
	}
	a.followFleetLocked()
	a.tills.Load().recall(&a.lease)
	e.call = a.lease.Request(a.budget.cluster.now(), why, need, least)
	e.call.Key = a.key
	a.scheduleLocked()
	return e
}

// apply takes in a reply, and answers the calls that were waiting for it.
func (a *account) apply(e errand, received time.Duration, reply ledger.Reply) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tills.Load().recall(&a.lease)
	bucket := a.lease.Apply(received, e.call, reply)

	now, left := a.budget.cluster.now(), reply.Granted
	for _, cl := range e.claims {
		if cl.state == waiting && cl.n <= left {
			left -= cl.n
			cl.answer(granted, bucket, reply.Room[0]+reply.Leased[0]+left)
		}
	}
	a.lease.Refund(bucket, left)
	// The lease can also serve calls that came while the request was away.
	for _, claims := range [][]*claim{e.claims, a.claims} {
		for _, cl := range claims {
			if cl.state == waiting && a.lease.Check(now, cl.n) == lease.Spent {
				cl.answer(granted, a.lease.Spend(now, cl.n).Bucket, a.lease.Remaining(now))
			}
		}
	}
	for _, cl := range e.claims {
		cl.answer(refused, 0, 0)
	}

	if now-a.sharedAt > 2*a.lease.Window.Length() {
		a.share = nil
	}
	if a.tills.Load() == nil && a.lease.Rate() >= tillRate {
		a.tills.Store(newTills())
	}
	if left > 0 {
		a.sendLocked()
	}
	a.scheduleLocked()
}

// abandon ends an errand that got no reply.
func (a *account) abandon(e errand) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lease.Abandon(e.call)
	for _, cl := range e.claims {
		cl.answer(unanswered, 0, 0)
	}
}

// strand tells the account that a link has dropped it from its queues.
func (a *account) strand() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queuedIn, a.scheduled = nil, false
	a.tills.Load().recall(&a.lease)
	for _, cl := range a.claims {
		cl.answer(unanswered, 0, 0)
	}
	a.claims = nil
}
