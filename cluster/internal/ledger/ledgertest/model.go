// Package ledgertest is the ledger's scripts in Go, for simulations on virtual
// time. The ledger's tests check that it answers as a real Redis does.
package ledgertest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

// A Model is the data of one Redis. The zero value is an empty one. It is not
// safe for concurrent use.
type Model struct {
	counters map[string]*counter
	members  map[string]time.Duration // when each lapses
}

type counter struct {
	starved time.Duration
	charges map[time.Duration]charge // by the start of the bucket
}

type charge struct{ all, late int64 }

// Exchange runs a request at the given time.
func (m *Model) Exchange(now time.Duration, r ledger.Request) ledger.Reply {
	if m.counters == nil {
		m.counters = map[string]*counter{}
	}
	c := m.counters[r.Key]
	if c == nil {
		c = &counter{}
		m.counters[r.Key] = c
	}
	coarse, current := now.Truncate(time.Millisecond), int64(now/r.Width)
	c.starved = min(c.starved, coarse)

	v := view{Window: r.Window, charges: map[int64]charge{}}
	for start, ch := range c.charges {
		i := int64(start/r.Width) - current
		if i >= ledger.Span {
			i = 0
		}
		if i >= -r.Buckets {
			v.add(i, ch.all, ch.late)
		}
	}
	var asks [ledger.Span]ledger.Entry
	for _, e := range r.Entries {
		i := e.Bucket - current
		all := max(0, v.charges[i].all-e.Unused)
		v.charges[i] = charge{all, max(0, min(all, v.charges[i].late-e.Cleared))}
		if 0 <= i && i < ledger.Span {
			asks[i] = e
		}
	}
	if r.Leasing && coarse-c.starved < time.Minute {
		v.Limit -= (r.Limit + 199) / 200
	}

	reply := ledger.Reply{Now: now.Truncate(time.Microsecond)}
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

	c.charges = map[time.Duration]charge{}
	for i, ch := range v.charges {
		if ch.all > 0 {
			c.charges[time.Duration(current+i)*r.Width] = ch
		}
	}
	return reply
}

// A view is a counter's charges by distance from the current bucket.
type view struct {
	ledger.Window
	charges map[int64]charge
}

func (v view) add(i, all, late int64) {
	v.charges[i] = charge{v.charges[i].all + all, v.charges[i].late + late}
}

// room looks at every window that a charge to bucket i would count in, where
// the script takes a short cut.
func (v view) room(i int64, leased bool) int64 {
	last := i + v.Buckets - 1
	if leased {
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

// Attend records a presence at the given time. The model holds one fleet.
func (m *Model) Attend(now time.Duration, p ledger.Presence) ledger.Census {
	if m.members == nil {
		m.members = map[string]time.Duration{}
	}
	now = now.Truncate(time.Millisecond)
	maps.DeleteFunc(m.members, func(_ string, lapses time.Duration) bool {
		return lapses <= now-p.Memory || lapses >= now+2*p.TTL
	})
	var joined, added int
	for i := range max(p.Members, p.Previous) {
		member := p.Instance + ":" + strconv.Itoa(i)
		if i >= p.Members {
			delete(m.members, member)
			continue
		}
		lapses, known := m.members[member]
		if !known {
			added++
		}
		if !known || lapses <= now {
			joined++
		}
		m.members[member] = now + p.TTL
	}

	var missing []string
	for member, lapses := range m.members {
		if lapses <= now {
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
