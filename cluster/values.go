package cluster

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/core"
)

const (
	defaultCapacity = 4000
	seenSlots       = 4096
)

// A valueTable holds the accounts of a limit's values. It keeps at least the
// capacity most recently used, and at most twice as many. To lose an account loses
// no count: that is in Redis and, for a long window, in the cluster's records.
type valueTable struct {
	budget   *Budget
	capacity int
	seed     maphash.Seed

	// seen has the IDs of some recent values, each in the slot that it picks.
	seen []atomic.Uint64

	recent, older atomic.Pointer[accountMap] // two generations, read without the lock

	mu    sync.Mutex
	added int // to recent
}

// An accountMap is keyed by a seeded hash, so no value is kept, however long.
type accountMap = xsync.Map[uint64, *account]

func newValueTable(b *Budget) *valueTable {
	t := &valueTable{
		budget:   b,
		capacity: cmp.Or(b.limit.Capacity, defaultCapacity),
		seed:     maphash.MakeSeed(),
		seen:     make([]atomic.Uint64, seenSlots),
	}
	t.recent.Store(xsync.NewMap[uint64, *account]())
	t.older.Store(t.recent.Load())
	return t
}

func (t *valueTable) account(v core.Value) *account { return t.accountByID(v, t.id(v)) }

// accountUnlessNew is account, but returns nil for a value that has not come lately.
// If note is set, the value counts as having come.
func (t *valueTable) accountUnlessNew(v core.Value, note bool) *account {
	id := t.id(v)
	if a, ok := t.recent.Load().Load(id); ok {
		return a
	}
	slot := &t.seen[id%seenSlots]
	if _, ok := t.older.Load().Load(id); ok || slot.Load() == id {
		return t.accountByID(v, id)
	}
	if note {
		slot.Store(id)
	}
	return nil
}

func (t *valueTable) accountByID(v core.Value, id uint64) *account {
	if a, ok := t.recent.Load().Load(id); ok {
		return a
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	recent := t.recent.Load()
	a, ok := recent.Load(id)
	if ok {
		return a
	}
	if a, ok = t.older.Load().Load(id); !ok {
		a = t.budget.newAccount(v)
	}
	if t.added++; t.added > t.capacity {
		t.older.Store(recent)
		recent, t.added = xsync.NewMap[uint64, *account](xsync.WithPresize(t.capacity)), 1
		t.recent.Store(recent)
	}
	recent.Store(id, a)
	return a
}

// accounts appends the account of each distinct value, ordered by key.
func (t *valueTable) accounts(accounts []*account, values []core.Value) []*account {
	for _, v := range values {
		accounts = append(accounts, t.account(v))
	}
	slices.SortFunc(accounts, func(a, b *account) int { return strings.Compare(a.key, b.key) })
	return slices.CompactFunc(accounts, func(a, b *account) bool { return a.key == b.key })
}

func (t *valueTable) id(v core.Value) uint64 {
	if v.Kind() == core.StringValue {
		// Inverted, to differ from a number whose key has the string's bytes.
		return ^maphash.String(t.seed, v.String())
	}
	var key [9]byte
	return maphash.Bytes(t.seed, v.AppendKey(key[:0]))
}
