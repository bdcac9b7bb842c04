package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// A Pending is a call that has been put to a budget, and may be waiting for Redis.
type Pending struct {
	grant  core.Grant
	claims *claim // nil if grant is the verdict
}

// A claim is a call's wait for one counter.
type claim struct {
	n       int64
	account *account // one of these three is set
	places  *places
	first   *firstCall
	next    *claim // for the call's next value

	link     *link
	madeAt   time.Duration
	expired  <-chan struct{} // closed when the timeout is over
	answered chan struct{}   // closed once state and grant are set; nil if they were from the start

	// The counter's lock guards these.
	sentAt time.Duration // 0 until its request has left
	state  claimState
	grant  core.Grant
}

type claimState uint8

const (
	waiting    claimState = iota
	decided               // grant is the verdict
	unanswered            // Redis is unreachable, slow or overloaded
	withdrawn             // the call has stopped waiting
)

func (cl *claim) answer(state claimState, grant core.Grant) {
	if cl.state == waiting {
		cl.state, cl.grant = state, grant
		close(cl.answered)
	}
}

// queue readies a claim to wait for a link.
func (cl *claim) queue(l *link, now time.Duration) {
	cl.link, cl.madeAt, cl.answered, cl.expired = l, now, make(chan struct{}), l.cluster.deadlineFor(now)
}

// A deadline ends the waits of calls that began at nearly the same time. A timer for
// each call would cost as much as the rest of its work.
type deadline struct {
	sharedUntil time.Duration
	expired     chan struct{}
}

func (c *Cluster) deadlineFor(now time.Duration) <-chan struct{} {
	if d := c.deadline.Load(); d != nil && now < d.sharedUntil {
		return d.expired
	}
	d := &deadline{sharedUntil: now + c.timeout/64, expired: make(chan struct{})}
	// The last part of the wait is timed afresh. A process that was paused
	// then gets to read the answer that has been lying in its socket.
	last := c.timeout / 8
	time.AfterFunc(c.timeout-last, func() { time.AfterFunc(last, func() { close(d.expired) }) })
	c.deadline.Store(d)
	return d.expired
}

// gather drops the claims that no longer wait, and notes that the rest are leaving.
// It returns the tokens that they need in all, and the fewest that would serve one.
func gather(now time.Duration, claims []*claim) (sent []*claim, need, least int64) {
	sent = claims[:0]
	for _, cl := range claims {
		if cl.state == waiting {
			cl.sentAt, sent, need = now, append(sent, cl), min(need+cl.n, maxTokens)
			if least == 0 || 0 < cl.n && cl.n < least {
				least = cl.n
			}
		}
	}
	return sent, need, least
}

// claimAll claims n tokens from each account, asking Redis where it must.
func claimAll(n int64, accounts []*account) (p Pending) {
	if len(accounts) == 0 {
		return Pending{grant: core.Grant{OK: true}}
	}
	lockAll(accounts)
	defer unlockAll(accounts)
	now := accounts[0].budget.cluster.now()
	grant, decided := decideLocked(now, n, accounts)
	p.grant = grant
	for i := len(accounts) - 1; i >= 0; i-- {
		if !decided {
			cl := accounts[i].claimLocked(now, n)
			cl.next, p.claims = p.claims, cl
		}
		if n > 0 {
			accounts[i].countLocked(now, n)
		}
	}
	return p
}

// Ready reports whether Wait would return at once.
func (p Pending) Ready() bool {
	for cl := p.claims; cl != nil; cl = cl.next {
		if !cl.ready() {
			return false
		}
	}
	return true
}

func (cl *claim) ready() bool {
	if cl.answered == nil {
		return true
	}
	select {
	case <-cl.answered:
		return true
	default:
		return false
	}
}

// Wait returns the verdict, within the cluster's timeout of the call's beginning.
// If ctx ends first it spends nothing, and returns the zero Grant. Call it once.
func (p Pending) Wait(ctx context.Context) core.Grant {
	grant := p.grant
	for cl := p.claims; cl != nil; cl = cl.next {
		state := cl.await(ctx)
		if state == decided && cl.grant.OK {
			grant = tighter(grant, cl.grant, cl == p.claims)
			continue
		}
		var refusal core.Grant
		if state == decided {
			refusal = cl.grant
		}
		switch alone := state == unanswered; {
		case cl.places != nil:
			return p.withdrawPlaces(alone, refusal)
		case cl.first != nil:
			return cl.first.withdraw(state)
		default:
			return p.withdraw(alone, refusal)
		}
	}
	return grant
}

// withdraw ends the claims of a call that did not get them all. If that is for want
// of an answer, the instance decides alone.
func (p Pending) withdraw(alone bool, refusal core.Grant) core.Grant {
	var few [8]*account
	accounts := few[:0]
	for cl := p.claims; cl != nil; cl = cl.next {
		accounts = append(accounts, cl.account)
	}
	lockAll(accounts)
	defer unlockAll(accounts)
	now := accounts[0].budget.cluster.now()
	for cl := p.claims; cl != nil; cl = cl.next {
		cl.account.withdrawLocked(now, cl)
	}
	if alone {
		return decideAloneLocked(now, p.claims.n, accounts)
	}
	return refusal
}

// await waits for the answer to a claim. If none comes in time, it tells the link.
func (cl *claim) await(ctx context.Context) claimState {
	if cl.ready() {
		return cl.state
	}
	select {
	case <-cl.answered:
	case <-cl.expired:
	case <-ctx.Done():
		return withdrawn
	}
	if cl.ready() {
		return cl.state
	}
	cl.link.timedOut(cl.madeAt, cl.leftAt())
	return unanswered
}

func (cl *claim) leftAt() time.Duration {
	var mu *sync.Mutex
	switch {
	case cl.places != nil:
		mu = &cl.places.mu
	case cl.first != nil:
		mu = &cl.first.mu
	default:
		mu = &cl.account.mu
	}
	mu.Lock()
	defer mu.Unlock()
	return cl.sentAt
}
