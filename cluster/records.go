package cluster

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

const (
	recordShards = 16
	// maxRecords bounds what an instance remembers, at about 300 bytes for each.
	maxRecords = 1 << 16
	// minSweepGap is the least time between two checks of every record.
	minSweepGap = time.Second
)

var recordSeed = maphash.MakeSeed()

// A recordTable holds the records of long windows, and of limits with one counter,
// by their keys in Redis. They outlive accounts, so that neither an edit of the
// rule nor a flood of values forgets what was spent. The record of a value in a
// short window belongs to its account alone.
type recordTable struct {
	shards    [recordShards]recordShard
	forgotten atomic.Int64
	changed   atomic.Bool // since the state was saved
	lossSeen  atomic.Bool // Redis has lost a counter, so it may have lost others
	nextSweep time.Duration
}

type recordShard struct {
	mu         sync.Mutex // also guards the shard's records
	byKey      map[string]*record
	unreported map[*record]struct{}
}

// A record is a [lease.Record] that is safe for concurrent use. An account's lock
// may be held when a record's is taken, never the other way round.
type record struct {
	table *recordTable
	shard *recordShard
	kept  bool // it belongs in the table

	savedRecord
	listed bool // it is in the table
}

// A savedRecord is the part of a record that is kept for a restart.
type savedRecord struct {
	Key     string        `json:"key"`
	Rule    string        `json:"rule"`    // the key of the limit
	Count   float64       `json:"count"`   // the rule's, or the exception's for this value
	Full    float32       `json:"full"`    // the part of the limit that was used when the record last changed
	Expires time.Duration `json:"expires"` // on Redis's clock
	lease.Record
}

func (t *recordTable) shardOf(key string) *recordShard {
	return &t.shards[maphash.String(recordSeed, key)%recordShards]
}

// of returns the record of a new account.
func (t *recordTable) of(a *account) *record {
	shard, kept := t.shardOf(a.key), a.lease.Window.Long() || !a.budget.limit.PerValue
	if kept {
		shard.mu.Lock()
		defer shard.mu.Unlock()
		if r := shard.byKey[a.key]; r != nil {
			r.Count = a.count
			return r
		}
	}
	return &record{table: t, shard: shard, kept: kept, savedRecord: savedRecord{Key: a.key, Rule: a.budget.route.key, Count: a.count}}
}

// changedLocked files a record anew, at a time on Redis's clock.
func (r *record) changedLocked(w *ledger.Window, now time.Duration) {
	if !r.kept {
		return
	}
	if !r.Reporting() {
		r.Expires = 0
	}
	r.Expires, r.Full = max(r.Expires, r.Expiry(w)), float32(r.Used(w, now))/float32(max(w.Limit, 1))
	if !r.listed && r.Expires > now {
		r.listLocked(now)
	}
	if !w.Long() || !r.listed {
		return
	}
	if len(r.Unreported) > 0 {
		r.shard.unreported[r] = struct{}{}
	} else {
		delete(r.shard.unreported, r)
	}
	if !r.table.changed.Load() {
		r.table.changed.Store(true)
	}
}

func (r *record) listLocked(now time.Duration) {
	s := r.shard
	if s.byKey == nil {
		s.byKey, s.unreported = map[string]*record{}, map[*record]struct{}{}
	}
	if len(s.byKey) >= maxRecords/recordShards {
		s.shrinkLocked(now)
	}
	if other := s.byKey[r.Key]; other != nil {
		other.unlistLocked()
	}
	s.byKey[r.Key], r.listed = r, true
}

func (r *record) unlistLocked() {
	delete(r.shard.byKey, r.Key)
	delete(r.shard.unreported, r)
	r.listed = false
}

// shrinkLocked drops the quarter of the records that matter least: those that have
// expired, then those with the most of their limit left.
func (s *recordShard) shrinkLocked(now time.Duration) {
	worth := func(r *record) float32 {
		if r.Expires <= now {
			return -1
		}
		return r.Full
	}
	worths := make([]float32, 0, len(s.byKey))
	for _, r := range s.byKey {
		worths = append(worths, worth(r))
	}
	slices.Sort(worths)
	cut := worths[len(worths)/4]
	below, _ := slices.BinarySearch(worths, cut)
	ties := len(worths)/4 - below // how many of those at the cut must go
	for _, r := range s.byKey {
		w := worth(r)
		if w == cut {
			ties--
		}
		if w < cut || w == cut && ties >= 0 {
			if r.unlistLocked(); w >= 1 || w >= 0 && len(r.Unreported) > 0 {
				r.table.forgotten.Add(1)
			}
		}
	}
}

func (r *record) add(w *ledger.Window, at time.Duration, tokens int64) {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	r.Add(w, at, tokens)
	r.changedLocked(w, at)
}

// allows gives the share's verdict on a call, before its tokens are spent.
func (r *record) allows(w *ledger.Window, now time.Duration, n int64, p lease.Portion) core.Grant {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	left, ok := r.Allows(w, now, n, p)
	grant := core.Grant{OK: ok, Fallback: true, Limit: w.Limit, Remaining: left}
	if n <= w.Limit {
		grant.Reset = r.MoreAt(w, now) - now
	}
	return grant
}

func (r *record) spend(w *ledger.Window, at time.Duration, n int64, p lease.Portion) {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	r.Spend(w, at, n, p)
	r.changedLocked(w, at)
}

// fill adds what the record knows to a request. It reports nothing to a node that
// has gone silent: a report whose reply is lost must be sent again, and may count twice.
func (r *record) fill(request *ledger.Request, l *link, now time.Duration) (reported []ledger.Charge) {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	earliest, _ := l.redisTime(now)
	r.Describe(request, earliest)
	if l.silent.Load() {
		return nil
	}
	return r.Report(request)
}

// apply takes in a reply, and returns the tokens that are still unreported.
func (r *record) apply(call *lease.Call, reported []ledger.Charge, reply *ledger.Reply, keepShare bool) (unreported int64) {
	r.shard.mu.Lock()
	defer r.shard.mu.Unlock()
	same := len(reported) == 0 && r.Share == nil && slices.Equal(r.Known.Charges, reply.Counter.Charges)
	if r.Apply(call.Sent, reported, reply.Counter, keepShare); !same {
		r.changedLocked(&call.Window, reply.Now)
	}
	if reply.Restored && call.Long() {
		r.table.lossSeen.Store(true)
	}
	return call.Sum(r.Unreported, reply.Now)
}

func (r *record) abandon(w *ledger.Window, reported []ledger.Charge) {
	if len(reported) > 0 {
		r.shard.mu.Lock()
		defer r.shard.mu.Unlock()
		r.Abandon(w, reported)
		r.changedLocked(w, reported[len(reported)-1].At)
	}
}

// pick returns the records that have something to report, and up to so many others
// from each shard, chosen by chance.
func (t *recordTable) pick(others int) (picked []*record) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		picked = slices.AppendSeq(picked, maps.Keys(s.unreported))
		more := others
		for _, r := range s.byKey {
			if more--; more < 0 {
				break
			}
			if _, taken := s.unreported[r]; !taken {
				picked = append(picked, r)
			}
		}
		s.mu.Unlock()
	}
	return picked
}

// syncRecords keeps long windows right when no call asks about them. It reports
// what was spent alone, reads the limits that have one counter, and reads a few
// values. If that or any call finds a counter lost, it reads every record, which
// puts back the others.
func (c *Cluster) syncRecords(ctx context.Context) {
	t := &c.records
	records := t.pick(1)
	c.mu.Lock()
	for _, b := range c.budgets {
		if b.account != nil && !slices.Contains(records[:min(len(records), maxBatch)], b.account.record) {
			records = append(records, b.account.record)
		}
	}
	c.mu.Unlock()
	c.sendRecords(ctx, records)

	if began := c.now(); began >= t.nextSweep && t.lossSeen.Swap(false) {
		c.sendRecords(ctx, t.pick(maxRecords))
		t.nextSweep = c.now() + max(minSweepGap, 10*(c.now()-began))
	}
}

// sendRecords exchanges records with Redis, one batch at a time, so that calls'
// requests get in between.
func (c *Cluster) sendRecords(ctx context.Context, records []*record) {
	if len(records) == 0 {
		return
	}
	c.mu.Lock()
	budgets := maps.Clone(c.budgets)
	c.mu.Unlock()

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

// snapshot returns up to so many of the records that last beyond a time, the fullest first.
func (t *recordTable) snapshot(most int, beyond time.Duration) (saved []savedRecord) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		var records []*record
		for _, r := range s.byKey {
			if r.Expires > beyond {
				records = append(records, r)
			}
		}
		slices.SortFunc(records, func(a, b *record) int {
			return cmp.Or(cmp.Compare(b.Full, a.Full), cmp.Compare(len(b.Unreported), len(a.Unreported)))
		})
		for _, r := range records[:min(len(records), most/recordShards)] {
			saved = append(saved, r.savedRecord)
		}
		s.mu.Unlock()
	}
	return saved
}

// restore takes in the records of an earlier run. If Redis is reachable it is the
// better witness, and only what it was never told is kept.
func (t *recordTable) restore(saved []savedRecord, reachable bool) {
	for _, s := range saved {
		if reachable {
			if s.Record = (lease.Record{Unreported: s.Unreported}); len(s.Unreported) == 0 {
				continue
			}
		}
		r := &record{table: t, shard: t.shardOf(s.Key), kept: true, savedRecord: s}
		if r.listLocked(0); len(r.Unreported) > 0 {
			r.shard.unreported[r] = struct{}{}
		}
	}
}
