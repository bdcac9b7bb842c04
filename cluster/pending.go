package cluster

import (
	"context"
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
	account *account // one of these two is set
	places  *places
	next    *claim // for the call's next value

	link     *link
	madeAt   time.Duration
	answered chan struct{} // closed once state and grant are set; nil if they were from the start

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
		if cl.places != nil {
			return p.withdrawPlaces(state == unanswered, refusal)
		}
		return p.withdraw(state == unanswered, refusal)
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
	c := cl.link.cluster
	// The last part of the wait is timed afresh. A process that was paused
	// then gets to read the answer that has been lying in its socket.
	grace := c.timeout / 8
	if now := c.now(); now-cl.madeAt < c.timeout || cl.link.timely() {
		timer := time.NewTimer(cl.madeAt + c.timeout - grace - now)
		defer timer.Stop()
		for range 2 {
			select {
			case <-cl.answered:
				return cl.state
			case <-ctx.Done():
				return withdrawn
			case <-timer.C:
				timer.Reset(grace)
			}
		}
	}
	if cl.ready() {
		return cl.state
	}
	cl.link.timedOut(cl.madeAt, cl.leftAt())
	return unanswered
}

func (cl *claim) leftAt() time.Duration {
	if cl.places != nil {
		cl.places.mu.Lock()
		defer cl.places.mu.Unlock()
	} else {
		cl.account.mu.Lock()
		defer cl.account.mu.Unlock()
	}
	return cl.sentAt
}
