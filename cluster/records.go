package cluster

import (
	"cmp"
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

// of returns the record of a key of a budget. Kept says that it belongs in the table.
func (t *recordTable) of(b *Budget, key string, count float64, kept bool) *record {
	shard := t.shardOf(key)
	if kept {
		shard.mu.Lock()
		defer shard.mu.Unlock()
		if r := shard.byKey[key]; r != nil {
			r.Count = count
			return r
		}
	}
	r := &record{table: t, shard: shard, kept: kept, savedRecord: savedRecord{Key: key, Rule: b.route.key, Count: count}}
	if kept { // at once, so that calls which overlap share it
		now, _ := b.cluster.fleet.route.link.Load().redisTime(b.cluster.now())
		r.Expires = now + time.Second
		r.listLocked(now)
	}
	return r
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
