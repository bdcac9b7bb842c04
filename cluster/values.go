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

const defaultCapacity = 4000

// A valueTable holds the accounts of a limit's values. It keeps at least the
// capacity most recently used, and at most twice as many. To lose an account loses
// no count: that is in Redis and, for a long window, in the cluster's records.
type valueTable struct {
	budget   *Budget
	capacity int
	seed     maphash.Seed

	recent atomic.Pointer[accountMap] // read without the lock

	mu    sync.Mutex
	added int         // to recent
	older *accountMap // the generation before recent
}

// An accountMap is keyed by a seeded hash, so no value is kept, however long.
type accountMap = xsync.Map[uint64, *account]

func newValueTable(b *Budget) *valueTable {
	t := &valueTable{
		budget:   b,
		capacity: cmp.Or(b.limit.Capacity, defaultCapacity),
		seed:     maphash.MakeSeed(),
		older:    xsync.NewMap[uint64, *account](),
	}
	t.recent.Store(xsync.NewMap[uint64, *account]())
	return t
}

func (t *valueTable) account(v core.Value) *account {
	id := t.id(v)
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
	if a, ok = t.older.Load(id); !ok {
		a = t.budget.newAccount(v)
	}
	if t.added++; t.added > t.capacity {
		t.older, recent, t.added = recent, xsync.NewMap[uint64, *account](xsync.WithPresize(t.capacity)), 1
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
