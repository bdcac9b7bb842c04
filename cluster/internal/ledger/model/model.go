// Package model is the ledger's scripts in Go, for simulations and replays on virtual
// time. The ledger's tests check that it answers as a real Redis does.
package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

// A Redis is the data of one server. The zero value is an empty one. It is not
// safe for concurrent use.
type Redis struct {
	counters map[string]*counter
	holders  map[string]map[string]holding // by key and holder
	members  map[string]time.Duration      // when each expires
}

type counter struct {
	generation int64
	starved    time.Duration
	charges    map[time.Duration]charge // by the start of the bucket
	restored   map[int64]int64          // by bucket
	pool       float64
	drained    time.Duration

	// For Trim.
	expiry time.Duration
	spent  float64 // as a share of the limit
}

type charge struct{ all, late int64 }

type holding struct {
	places int64
	expiry time.Duration
}

// Evict drops every counter, but not the fleet.
func (m *Redis) Evict() { m.counters, m.holders = nil, nil }

// Trim does nothing unless there are more than capacity counters. It then drops a
// quarter of them: first those whose window has passed, then those with the least
// spent. It returns how many of the latter it dropped.
func (m *Redis) Trim(now time.Duration, capacity int) (forgotten int) {
	if len(m.counters) <= capacity {
		return 0
	}
	maps.DeleteFunc(m.counters, func(_ string, c *counter) bool { return c.expiry <= now })
	type candidate struct {
		key   string
		spent float64
	}
	live := make([]candidate, 0, len(m.counters))
	for key, c := range m.counters {
		live = append(live, candidate{key, c.spent})
	}
	slices.SortFunc(live, func(a, b candidate) int { return cmp.Compare(a.spent, b.spent) })
	forgotten = max(0, len(live)-capacity*3/4)
	for _, c := range live[:forgotten] {
		delete(m.counters, c.key)
	}
	return forgotten
}

// Exchange runs a request at the given time.
func (m *Redis) Exchange(now time.Duration, r ledger.Request) ledger.Reply {
	if r.Places != nil {
		return m.hold(now, r)
	}
	if m.counters == nil {
		m.counters = map[string]*counter{}
	}
	c, existed := m.counters[r.Key]
	if !existed || r.Clear {
		c = &counter{restored: map[int64]int64{}}
		if !r.Clear {
			c.generation = 1 + now.Microseconds()%65535
		}
	}
	coarse, current := now.Truncate(time.Millisecond), r.Bucket(now)
	c.starved = min(c.starved, coarse)

	reply := ledger.Reply{Now: now.Truncate(time.Microsecond)}
	v := c.load(r.Window, current)
	if c.generation != 0 && (!existed || c.generation != r.Known.Generation) {
		for _, e := range r.KnownByBucket() {
			if more := e.Spent - c.restored[e.Bucket]; more > 0 && e.Bucket > current-r.Buckets {
				v.add(min(e.Bucket-current, ledger.Span-1), more, 0)
				c.restored[e.Bucket], reply.Restored = e.Spent, true
			}
		}
	}
	asks := v.settle(r.Entries, current)
	if r.Burst > 0 {
		c.drain(r.Window, current, 0)
		v.Limit -= int64(math.Ceil(max(0, c.pool-float64(r.Limit-r.Burst))))
	}
	if r.Leasing && !r.Quota && coarse-c.starved < time.Minute {
		v.Limit -= (r.Limit + 199) / 200
	}

	if free := min(r.Need, v.room(0, false)); free >= r.Least {
		reply.Granted = free
		v.add(0, free, 0)
	}
	if reply.Granted < r.Need && !r.Leasing {
		c.starved = coarse
	}
	lease := func(i, n int64) {
		v.add(i, n, n)
		reply.Leased[i] += n
	}
	for i := range int64(ledger.Span) {
		lease(i, min(asks[i].Want, v.room(i, true)))
	}
	for i := range int64(ledger.Span) {
		lease(i, min(asks[i].Spare, max(0, v.room(i, true)-r.Limit/20)/2))
	}
	for i := range int64(ledger.Span) {
		reply.Room[i] = v.room(i, false)
	}

	reply.Counter = c.store(v, current)
	c.expiry, c.spent = r.Start(current+r.Buckets), 1-float64(reply.Room[0])/float64(max(r.Limit, 1))
	if existed || r.Clear || !r.Quota || len(c.charges) > 0 {
		m.counters[r.Key] = c
	}
	return reply
}

func (c *counter) load(w ledger.Window, current int64) *view {
	v := &view{Window: w, charges: map[int64]charge{}}
	for _, start := range slices.Sorted(maps.Keys(c.charges)) {
		ch, i := c.charges[start], w.Bucket(start)-current
		if i >= ledger.Span {
			i = 0
		}
		if i >= -w.Buckets {
			v.add(i, ch.all, ch.late)
		}
		if i <= -w.Buckets && w.Burst > 0 {
			c.drain(w, current+i+w.Buckets, ch.all)
		}
	}
	return v
}

func (c *counter) drain(w ledger.Window, bucket, tokens int64) {
	if w.Start(bucket) > c.drained {
		rate := float64(w.Limit-w.Burst) / float64(w.Buckets)
		c.pool, c.drained = max(0, c.pool-float64(rate*float64(bucket-w.Bucket(c.drained))))+float64(tokens), w.Start(bucket)
	}
}

func (c *counter) store(v *view, current int64) ledger.Counter {
	maps.DeleteFunc(c.restored, func(bucket, _ int64) bool { return bucket <= current-v.Buckets })
	c.charges = map[time.Duration]charge{}
	stored := ledger.Counter{Generation: c.generation}
	for i := -v.Buckets; i < ledger.Span; i++ {
		if ch := v.charges[i]; ch.all > 0 && (i > -v.Buckets || ch.late > 0) {
			c.charges[v.Start(current+i)] = ch
			stored.Charges = append(stored.Charges, ledger.Charge{At: v.Start(current + i), Tokens: ch.all})
		}
	}
	return stored
}

// A view is a counter's charges by distance from the current bucket.
type view struct {
	ledger.Window
	charges map[int64]charge
}

func (v *view) fixed() bool { return v.Quota && v.Buckets == 1 }

func (v *view) add(i, all, late int64) {
	if v.fixed() {
		late = 0
	}
	v.charges[i] = charge{max(0, v.charges[i].all+all), max(0, v.charges[i].late+late)}
}

func (v *view) settle(entries []ledger.Entry, current int64) (asks [ledger.Span]ledger.Entry) {
	for _, e := range entries {
		i := e.Bucket - current
		if -v.Buckets <= i && i < ledger.Span {
			v.add(i, -e.Unused, -e.Cleared)
		}
		if 0 <= i && i < ledger.Span && e.Want+e.Spare > 0 {
			asks[i] = e
		}
		for i = min(i, 0); e.Spent != 0 && i > -v.Buckets; i-- {
			rest := min(0, v.charges[i].all+e.Spent)
			v.add(i, e.Spent, 0)
			e.Spent = rest
		}
	}
	for i, ch := range v.charges {
		v.charges[i] = charge{ch.all, min(ch.all, ch.late)}
	}
	return asks
}

// room looks at every window that a charge to bucket i would count in, where
// the script takes a short cut.
func (v *view) room(i int64, leased bool) int64 {
	last := i + v.Buckets - 1
	if leased && !v.fixed() {
		last++
	}
	var used, most int64
	for j := i - v.Buckets + 1; j <= i; j++ {
		used += v.charges[j].all
	}
	for end := i; end <= last; end++ {
		most = max(most, used+v.charges[end-v.Buckets].late)
		used += v.charges[end+1].all - v.charges[end+1-v.Buckets].all
	}
	return max(0, v.Limit-most)
}

func (m *Redis) hold(now time.Duration, r ledger.Request) ledger.Reply {
	if m.holders == nil {
		m.holders = map[string]map[string]holding{}
	}
	coarse, free, holders := now.Truncate(time.Millisecond), r.Limit-r.Places.Keep, map[string]holding{}
	for name, h := range m.holders[r.Key] {
		if name != r.Places.Holder && h.expiry > coarse {
			holders[name] = holding{h.places, min(h.expiry, coarse+r.Places.TTL)}
			free -= h.places
		}
	}
	reply, free := ledger.Reply{Now: now.Truncate(time.Microsecond)}, max(0, free)
	if min(r.Need, free) >= r.Least {
		reply.Granted = min(r.Need, free)
	}
	free -= reply.Granted
	reply.Leased[0] = min(r.Places.Spare, max(0, free-(r.Limit+3)/4)/4)
	reply.Room[0] = free - reply.Leased[0]
	holders[r.Places.Holder] = holding{r.Places.Keep + reply.Granted + reply.Leased[0], coarse + r.Places.TTL}
	m.holders[r.Key] = holders
	return reply
}

// Attend records a presence at the given time. The model holds one fleet.
func (m *Redis) Attend(now time.Duration, p ledger.Presence) ledger.Census {
	if m.members == nil {
		m.members = map[string]time.Duration{}
	}
	now = now.Truncate(time.Millisecond)
	maps.DeleteFunc(m.members, func(_ string, expiry time.Duration) bool {
		return expiry <= now-p.Memory || expiry >= now+2*p.TTL
	})
	var joined, added int
	for i := range max(p.Members, p.Previous) {
		member := p.Instance + ":" + strconv.Itoa(i)
		if i >= p.Members {
			delete(m.members, member)
			continue
		}
		expiry, known := m.members[member]
		if !known {
			added++
		}
		if !known || expiry <= now {
			joined++
		}
		m.members[member] = now + p.TTL
	}

	var missing []string
	for member, expiry := range m.members {
		if expiry <= now {
			missing = append(missing, member)
		}
	}
	slices.SortFunc(missing, func(a, b string) int { return cmp.Or(cmp.Compare(m.members[a], m.members[b]), cmp.Compare(a, b)) })
	census := ledger.Census{Size: len(m.members) - len(missing), Joined: joined, Missing: max(0, len(missing)-added)}
	for _, replaced := range missing[:len(missing)-census.Missing] {
		delete(m.members, replaced)
	}
	return census
}
