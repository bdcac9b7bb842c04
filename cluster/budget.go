package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/cluster/internal/terms"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

// maxValues bounds the values of one call, which Redis must check within the timeout.
const maxValues = 512

// A Budget is one instance's access to one shared limit. An engine makes its
// own; use one directly to hand out tokens without an engine. It implements
// [core.Budget], and is safe for concurrent use.
//
// Its methods take a call's values. Under a limit for each value they act on every
// distinct one, or on none; under any other limit the values are ignored.
type Budget struct {
	cluster  *Cluster
	limit    *terms.Terms
	route    route   // its key is the limit's
	shards   []route // nil but for a quota
	released atomic.Bool

	// A rate has one of these. Calls in flight have neither.
	account *account
	values  *valueTable
}

// Budget starts sharing a limit, without waiting for Redis. A limit of the kind
// quota that is neither strict nor by the calendar has fixed periods, counted from
// the Unix epoch.
func (c *Cluster) Budget(limit core.SharedLimit) *Budget {
	b := &Budget{cluster: c, limit: terms.New(limit)}
	b.route.key = b.limit.Key(c.namespace)
	if limit.Kind == core.KindQuota {
		b.shards = c.quotaShards()
	}
	switch {
	case limit.Grade == core.InFlight:
	case limit.PerValue:
		b.values = newValueTable(b)
	default:
		b.account = b.newAccount(core.Value{})
	}
	c.addBudget(b)
	return b
}

// Share is [Cluster.Budget] for an engine.
func (c *Cluster) Share(limit core.SharedLimit) core.Budget { return c.Budget(limit) }

// Flow is [Cluster.Budget] for a valid flow rule.
func (c *Cluster) Flow(rule core.FlowRule) *Budget { return c.budgetOf(rule) }

// Param is [Cluster.Budget] for a valid hot-parameter rule.
func (c *Cluster) Param(rule core.ParamFlowRule) *Budget { return c.budgetOf(rule) }

func (c *Cluster) budgetOf(rule core.Rule) *Budget {
	limit, _ := core.SharedLimitOf(rule)
	return c.Budget(limit)
}

// Release says that the rule is no longer in force. Its leases go back to Redis.
func (b *Budget) Release() {
	if b.released.Swap(true) {
		return
	}
	b.cluster.removeBudget(b)
	if b.account != nil {
		b.account.release()
	}
}

// Take spends n tokens, or takes n places under a limit on calls in flight. It
// refuses a call with over 512 values. It may wait for one round trip, though no
// longer than the cluster's timeout. If ctx ends first it returns the zero Grant.
func (b *Budget) Take(ctx context.Context, n int64, values []core.Value) core.Grant {
	if ctx.Err() != nil {
		grant, _ := b.TryTake(n, values)
		return grant
	}
	pending := b.Begin(n, values)
	return pending.Wait(ctx)
}

// TryTake is Take for a caller that must not wait. If only Redis can decide,
// it spends nothing and reports false. During an outage it always decides.
func (b *Budget) TryTake(n int64, values []core.Value) (grant core.Grant, decided bool) {
	var few [8]*account
	grant, _, decided = b.try(n, values, few[:0], false)
	return grant, decided
}

// try is TryTake. If it can't decide on a rate, it appends the call's accounts; a
// value that is new has none. Asking says that the caller will then ask Redis.
func (b *Budget) try(n int64, values []core.Value, accounts []*account, asking bool) (grant core.Grant, undecided []*account, decided bool) {
	a := b.account
	switch {
	case n <= 0:
		return core.Grant{OK: true}, nil, true
	case a != nil:
	case len(values) > maxValues:
		return core.Grant{}, nil, true
	case b.values == nil:
		grant, decided = b.tryPlaces(n, values)
		return grant, nil, decided
	case len(values) == 1:
		if a = b.values.accountUnlessNew(values[0], asking); a != nil {
			break
		}
		if b.mayAskFirst(n, values[0]) {
			return core.Grant{}, nil, false
		}
		a = b.values.account(values[0])
	default:
		accounts = b.values.accounts(accounts, values)
		grant, decided = tryAll(n, accounts)
		return grant, accounts, decided
	}
	grant, decided = a.try(n)
	return grant, append(accounts, a), decided
}

// Begin starts a Take and never waits. Calls that are begun together share a
// round trip, without a goroutine for each. The caller must call [Pending.Wait].
func (b *Budget) Begin(n int64, values []core.Value) Pending {
	var few [8]*account
	grant, accounts, decided := b.try(n, values, few[:0], true)
	switch {
	case decided:
		return Pending{grant: grant}
	case b.limit.Grade == core.InFlight:
		return b.claimPlaces(n, values)
	case len(accounts) == 0:
		return b.claimFirst(n, values[0])
	default:
		return claimAll(n, accounts)
	}
}

// Peek starts to find out whether one more token could be had, and what remains,
// without spending any. It is for rates and quotas, not for calls in flight.
func (b *Budget) Peek(values []core.Value) Pending { return claimAll(0, b.accounts(nil, values)) }

// Refund undoes a Take that was granted, or gives back the places of a call that
// has ended. It never waits.
func (b *Budget) Refund(n int64, values []core.Value, grant core.Grant) {
	switch {
	case !grant.OK || n <= 0:
	case b.limit.Grade == core.InFlight:
		for _, p := range b.placesOf(values) {
			p.leave(n)
		}
	default:
		var few [8]*account
		for _, a := range b.accounts(few[:0], values) {
			a.refund(n, time.Duration(grant.Receipt), grant.Fallback)
		}
	}
}

// Charge spends n tokens whether or not they fit, and never waits. A negative n
// gives back the tokens that were spent last, by any instance.
func (b *Budget) Charge(n int64, values []core.Value) {
	var few [8]*account
	for _, a := range b.accounts(few[:0], values) {
		a.charge(max(-ledger.MaxTokens, min(n, ledger.MaxTokens)))
	}
}

// Usage is what Redis holds for one value of a rate or a quota.
type Usage struct {
	Limit, Used int64         // Used includes tokens that instances have leased
	Reset       time.Duration // until the next tokens come back
}

// Usage asks Redis for a value's count. Unlike [Budget.Peek] it fails in an outage.
func (b *Budget) Usage(ctx context.Context, value core.Value) (Usage, error) {
	return b.inspect(ctx, value, false)
}

// Reset sets a value's count to 0 for the whole fleet, and returns the count before.
func (b *Budget) Reset(ctx context.Context, value core.Value) (Usage, error) {
	return b.inspect(ctx, value, true)
}

func (b *Budget) inspect(ctx context.Context, value core.Value, reset bool) (Usage, error) {
	if b.limit.Grade == core.InFlight {
		return Usage{}, errors.New("cluster: a limit on calls in flight has no count to read or reset")
	}
	key, route, count := b.counterOf(value)
	w := b.limit.Window(count, b.cluster.fleet.size())
	requests := []ledger.Request{{Key: key, Window: w}}
	if reset {
		requests = append(requests, ledger.Request{Key: key, Window: w, Clear: true})
	}
	replies, err := route.link.Load().exchange(ctx, requests)
	if err != nil {
		return Usage{}, fmt.Errorf("cluster: Redis: %w", redisclient.Explain(err))
	}
	charges, now := replies[0].Counter.Charges, replies[0].Now
	return Usage{Limit: w.Limit, Used: w.Sum(charges, now), Reset: w.Frees(charges, now, 1) - now}, nil
}

// counterOf returns where a value is counted, and the count that applies to it.
func (b *Budget) counterOf(v core.Value) (key string, r *route, count float64) {
	var buffer [64]byte
	var id []byte
	key, r, count = b.route.key, &b.route, b.limit.Count
	if b.limit.PerValue {
		id, count = v.AppendKey(buffer[:0]), b.limit.CountOf(v)
	}
	if b.shards != nil {
		key, shard := ledger.QuotaKey(key, id)
		return key, &b.shards[shard], count
	}
	if b.limit.PerValue {
		key = ledger.ValueKey(key, id)
	}
	return key, r, count
}

// accounts appends the accounts that a call draws on, each once and in the
// order in which they may be locked.
func (b *Budget) accounts(accounts []*account, values []core.Value) []*account {
	switch {
	case b.account != nil:
		return append(accounts, b.account)
	case b.values != nil:
		return b.values.accounts(accounts, values)
	default:
		return nil
	}
}

// tryAll decides a call from what the accounts hold, as one step.
func tryAll(n int64, accounts []*account) (grant core.Grant, decided bool) {
	if len(accounts) == 0 {
		return core.Grant{OK: true}, true
	}
	lockAll(accounts)
	defer unlockAll(accounts)
	now := accounts[0].budget.cluster.now()
	if grant, decided = decideLocked(now, n, accounts); decided {
		for _, a := range accounts {
			a.countLocked(now, n)
		}
	}
	return grant, decided
}

// decideLocked gives the verdict if it needs no round trip. A call for no tokens
// passes if one for a single token would.
func decideLocked(now time.Duration, n int64, accounts []*account) (grant core.Grant, decided bool) {
	var unknown, alone bool
	for _, a := range accounts {
		outcome := a.checkLocked(now, max(n, 1))
		if outcome == lease.Spent {
			continue
		}
		// A slow Redis's refusals are still worth more than a share.
		switch state := a.linkState(now); {
		case outcome == lease.Refused && state != linkDown:
			return a.refusalLocked(now, max(n, 1)), true
		case state != linkUp:
			alone = true
		case n > 0 || !a.lease.Fresh(now):
			unknown = true
		}
	}
	if alone {
		return decideAloneLocked(now, n, accounts), true
	}
	if unknown {
		return core.Grant{}, false
	}
	for i, a := range accounts {
		grant = tighter(grant, a.spendLocked(now, n), i == 0)
	}
	return grant, true
}

// tighter combines the grants for two values of a call, unless next is the first.
func tighter(grant, next core.Grant, first bool) core.Grant {
	if first {
		return next
	}
	// A refund to the earliest bucket frees no token sooner than it should be.
	receipt := min(grant.Receipt, next.Receipt)
	if next.Remaining < grant.Remaining {
		grant = next
	}
	grant.Receipt = receipt
	return grant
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
