package cluster

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

// maxValues bounds the hot values of one call. Redis could not check many more
// within the timeout, and one call must not pass for an outage.
const maxValues = 512

// A Budget is one instance's access to one shared limit. An engine makes its
// own; use one directly to hand out tokens without an engine. It implements
// [core.Budget], and is safe for concurrent use.
type Budget struct {
	cluster  *Cluster
	config   core.ClusterConfig
	route    route
	released atomic.Bool

	// A flow rule has one account, a hot-parameter rule one for each value.
	account *account
	values  *valueTable
}

// Flow starts sharing a valid flow rule, without waiting for Redis.
func (c *Cluster) Flow(rule core.FlowRule) *Budget {
	rule = rule.WithDefaults()
	if rule.Cluster.Window == time.Second { // as by default, so the rule's own longer period counts
		rule.Cluster.Window = max(time.Second, rule.StatInterval)
	}
	b := c.newBudget("flow", rule.Cluster)
	b.account = b.newAccount(b.route.key, rule.Count/rule.StatInterval.Seconds())
	return b
}

// Param starts sharing a valid hot-parameter rule, without waiting for Redis.
func (c *Cluster) Param(rule core.ParamFlowRule) *Budget {
	rule = rule.WithDefaults()
	b := c.newBudget("param", rule.Cluster)
	b.values = newValueTable(b, rule)
	return b
}

func (c *Cluster) newBudget(kind string, config core.ClusterConfig) *Budget {
	b := &Budget{cluster: c, config: config}
	b.route.key = ledger.RuleKey(c.namespace, kind, config.FlowID)
	c.addRoute(&b.route)
	return b
}

// Release says that the rule is no longer in force. Its leases go back to Redis.
func (b *Budget) Release() {
	if b.released.Swap(true) {
		return
	}
	b.cluster.removeRoute(&b.route)
	if b.account != nil {
		b.account.release()
	}
}

// Take spends n tokens. Under a hot-parameter rule it spends n for each
// distinct value, or none at all, and refuses a call with over 512 values. It
// may wait for one round trip, though no longer than the cluster's timeout. If
// ctx ends first it returns the zero Grant.
//
// Under a flood of hot values a call first waits its turn, for up to a quarter of
// the timeout. If that does not come, the instance's share decides.
func (b *Budget) Take(ctx context.Context, n int64, values []core.Value) core.Grant {
	if grant, decided := b.TryTake(n, values); decided {
		return grant
	}
	if ctx.Err() != nil {
		return core.Grant{}
	}
	if b.values != nil {
		return b.takeInTurn(ctx, n, b.accounts(nil, values))
	}
	return b.takeAll(ctx, n, b.accounts(nil, values))
}

// TryTake is Take for a caller that must not wait. If only Redis can decide,
// it spends nothing and reports false. During an outage it always decides.
func (b *Budget) TryTake(n int64, values []core.Value) (grant core.Grant, decided bool) {
	switch {
	case n <= 0:
		return core.Grant{OK: true}, true
	case b.account != nil:
		return b.account.try(n)
	case len(values) > maxValues:
		return core.Grant{}, true
	case len(values) == 1:
		return b.values.account(values[0]).try(n)
	default:
		var few [8]*account
		return b.tryAll(n, b.accounts(few[:0], values))
	}
}

// accounts appends the accounts that a call draws on, each once and in the
// order in which they may be locked.
func (b *Budget) accounts(accounts []*account, values []core.Value) []*account {
	if b.account != nil {
		return append(accounts, b.account)
	}
	return b.values.accounts(accounts, values)
}

// tryAll decides a call from what the accounts hold, as one step.
func (b *Budget) tryAll(n int64, accounts []*account) (grant core.Grant, decided bool) {
	lockAll(accounts)
	defer unlockAll(accounts)
	now := b.cluster.now()
	if grant, decided = b.decideLocked(now, n, accounts); decided {
		for _, a := range accounts {
			a.countLocked(now, n)
		}
	}
	return grant, decided
}

// decideLocked gives the verdict if it needs no round trip.
func (b *Budget) decideLocked(now time.Duration, n int64, accounts []*account) (grant core.Grant, decided bool) {
	outcome := lease.Spent
	for _, a := range accounts {
		if o := a.checkLocked(now, n); o != lease.Spent && outcome != lease.Refused {
			outcome = o
		}
	}
	switch {
	case outcome == lease.Spent:
		grant = core.Grant{OK: true}
		for i, a := range accounts {
			a.lease.Spend(now, n)
			if left := a.lease.Remaining(now); i == 0 || left < grant.Remaining {
				grant.Remaining = left
			}
		}
		return grant, true
	case !b.route.link.Load().up():
		return b.fallBackLocked(now, n, accounts), true
	default:
		return core.Grant{}, outcome == lease.Refused
	}
}

// fallBackLocked decides a call in an outage.
func (b *Budget) fallBackLocked(now time.Duration, n int64, accounts []*account) core.Grant {
	if !b.config.PassWhenDown {
		return b.spendSharesLocked(now, n, accounts)
	}
	b.cluster.fallbacks.Inc()
	return core.Grant{OK: true, Fallback: true}
}

// spendSharesLocked decides a call by this instance's part of the limit.
func (b *Budget) spendSharesLocked(now time.Duration, n int64, accounts []*account) core.Grant {
	b.cluster.fallbacks.Inc()
	for _, a := range accounts {
		if share, size := a.shareLocked(now); n > a.lease.Window.Limit || !share.Allows(now, n, size) {
			return core.Grant{Fallback: true}
		}
	}
	for _, a := range accounts {
		share, size := a.shareLocked(now)
		share.Spend(now, n, size)
	}
	return core.Grant{OK: true, Fallback: true}
}

// takeAll claims n tokens from each account, asking Redis where it must.
func (b *Budget) takeAll(ctx context.Context, n int64, accounts []*account) core.Grant {
	c := b.cluster
	claims := make([]*claim, len(accounts))
	lockAll(accounts)
	now := c.now()
	grant, decided := b.decideLocked(now, n, accounts)
	for i, a := range accounts {
		if !decided {
			claims[i] = a.claimLocked(now, n)
		}
		a.countLocked(now, n)
	}
	unlockAll(accounts)
	if decided {
		return grant
	}

	state := granted
	grant = core.Grant{OK: true, Remaining: math.MaxInt64}
	for _, cl := range claims {
		if state = b.await(ctx, cl, now+c.timeout); state != granted {
			break
		}
		grant.Remaining = min(grant.Remaining, cl.remaining)
	}
	if state == granted {
		return grant
	}

	lockAll(accounts)
	defer unlockAll(accounts)
	for i, a := range accounts {
		a.withdrawLocked(claims[i])
	}
	if state == unanswered {
		return b.fallBackLocked(c.now(), n, accounts)
	}
	return core.Grant{}
}

// await waits for the answer to a claim. If none comes in time, Redis is away.
func (b *Budget) await(ctx context.Context, cl *claim, deadline time.Duration) claimState {
	if cl.session == nil {
		return cl.state
	}
	c := b.cluster
	// The last part of the wait is timed afresh. A process that was paused
	// then gets to read the answer that has been lying in its socket.
	grace := c.timeout / 8
	timer := time.NewTimer(deadline - grace - c.now())
	defer timer.Stop()
	for range 2 {
		select {
		case <-cl.answered:
			return cl.state
		case <-cl.session.lost:
			return unanswered
		case <-ctx.Done():
			return withdrawn
		case <-timer.C:
			timer.Reset(grace)
		}
	}
	select {
	case <-cl.answered:
		return cl.state
	default:
		cl.link.fail(cl.session, fmt.Errorf("no answer within %v", c.timeout))
		return unanswered
	}
}

func lockAll(accounts []*account) {
	for _, a := range accounts {
		a.mu.Lock()
	}
}

func unlockAll(accounts []*account) {
	for _, a := range accounts {
		a.mu.Unlock()
	}
}

// Refund leaves the tokens spent: a lease cannot take them back yet.
func (*Budget) Refund(int64, []core.Value, core.Grant) {}

// Charge spends what the instance holds.
func (b *Budget) Charge(n int64, values []core.Value) { b.TryTake(n, values) }
