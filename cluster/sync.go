package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
)

// minSweepGap is the least time between two checks of every record.
const minSweepGap = time.Second

// syncRecords keeps long windows right when no call asks about them. It reports
// what was spent alone, reads the limits that have one counter, and reads a few
// values. If that or any call finds a counter lost, it reads every record, which
// puts back the others.
func (c *Cluster) syncRecords(ctx context.Context) {
	t := &c.records
	budgets, records := c.newestBudgets(), map[*record]bool{}
	for _, r := range t.pick(1) {
		records[r] = true
	}
	for _, b := range budgets {
		if b.account != nil {
			records[b.account.record] = true
		}
	}
	c.sendRecords(ctx, budgets, slices.Collect(maps.Keys(records)))

	if began := c.now(); began >= t.nextSweep && t.lossSeen.Swap(false) {
		c.sendRecords(ctx, budgets, t.pick(maxRecords))
		t.nextSweep = c.now() + max(minSweepGap, 10*(c.now()-began))
	}
}

// sendRecords exchanges records with Redis, one batch at a time, so that calls'
// requests get in between.
func (c *Cluster) sendRecords(ctx context.Context, budgets map[string]*Budget, records []*record) {
	byLink := map[*link][]sender{}
	for _, r := range records {
		if s, ok := r.sync(budgets[r.Rule], c); ok {
			byLink[s.link] = append(byLink[s.link], s)
		}
	}
	for l, senders := range byLink {
		for batch := range slices.Chunk(senders, maxBatch) {
			if s := l.session.Load(); s != nil && !l.silent.Load() && ctx.Err() == nil {
				l.fly(s, batch, nil, lease.Settle)
			}
		}
	}
}

// A recordSync is a sender for a record by itself.
type recordSync struct {
	record *record
	link   *link
	window ledger.Window
}

// sync prepares to send a record under its limit's budget, which is nil if the rule
// is gone. It drops a record that has expired.
func (r *record) sync(b *Budget, c *Cluster) (recordSync, bool) {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	if now, _ := c.fleet.route.link.Load().redisTime(c.now()); r.listed && r.Expires <= now {
		r.unlistLocked()
	}
	if b == nil || !r.listed && b.limit.PerValue {
		return recordSync{}, false
	}
	route := &b.route
	if b.shards != nil {
		route = &b.shards[ledger.ShardOf(r.Key)]
	}
	w := b.limit.Window(r.Count, c.fleet.size())
	return recordSync{r, route.link.Load(), w}, w.Long()
}

func (s recordSync) prepare(r *pendingRequest, now time.Duration, _ lease.Purpose) bool {
	r.call = lease.Call{Sent: now, Request: ledger.Request{Key: s.record.Key, Window: s.window}}
	r.reported = s.record.fill(&r.call.Request, s.link, now)
	return true
}

func (s recordSync) apply(r *pendingRequest, now time.Duration, reply *ledger.Reply) {
	reply.Counter.Charges = slices.Clone(reply.Counter.Charges)
	s.record.apply(&r.call, r.reported, reply, s.link.state(now, true) == linkDown)
}

func (s recordSync) abandon(r *pendingRequest) { s.record.abandon(&s.window, r.reported) }
func (recordSync) detach()                     {}
