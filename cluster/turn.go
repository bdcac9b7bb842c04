package cluster

import (
	"context"

	"github.com/sluice/sluice/core"
)

// maxAsked bounds the hot values that calls ask one node about at once. A flood of
// them would else queue up past the timeout, and pass for an outage of every rule.
const maxAsked = 256

// takeInTurn is takeAll for hot values. A call for one that is being asked about
// already needs no turn, since such calls share their requests.
func (b *Budget) takeInTurn(ctx context.Context, n int64, accounts []*account) core.Grant {
	if len(accounts) == 1 && accounts[0].askers.Load() > 0 {
		return b.takeAll(ctx, n, accounts)
	}
	l, weight := b.route.link.Load(), int64(min(len(accounts), maxAsked))
	if !l.awaitTurn(ctx, weight) {
		if ctx.Err() != nil {
			return core.Grant{}
		}
		return b.takeCrowdedOut(n, accounts)
	}
	defer l.asked.Release(weight)
	if len(accounts) == 1 {
		accounts[0].askers.Add(1)
		defer accounts[0].askers.Add(-1)
	}
	return b.takeAll(ctx, n, accounts)
}

func (l *link) awaitTurn(ctx context.Context, weight int64) bool {
	if l.asked.TryAcquire(weight) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, l.cluster.timeout/4)
	defer cancel()
	return l.asked.Acquire(ctx, weight) == nil
}

// takeCrowdedOut decides a call whose turn did not come. It keeps to the share even
// if an outage would let all through, so that no flood switches a rule off.
func (b *Budget) takeCrowdedOut(n int64, accounts []*account) core.Grant {
	lockAll(accounts)
	defer unlockAll(accounts)
	now := b.cluster.now()
	grant, decided := b.decideLocked(now, n, accounts)
	if !decided {
		grant = b.spendSharesLocked(now, n, accounts)
	}
	for _, a := range accounts {
		a.countLocked(now, n)
	}
	return grant
}
