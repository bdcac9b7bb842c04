// Package table is a concurrent map whose memory stays bounded under a flood of
// new keys. Unlike a general cache, it never drops an entry that is in use or
// that a rule names, and entries without rules cannot push out those with.
package table

import (
	"iter"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

// Rank is how much an entry matters under the rules in force.
type Rank uint8

// The ranks. Each has a queue of its own.
const (
	Spare    Rank = iota // no rule reads it
	Governed             // a rule reads it without naming it
	Named                // never dropped
)

// The room in the queues, in entries. An entry counts as one more for each
// bulkPerEntry of its bulk, such as the bytes of its key.
const (
	SpareRoom    = 8192
	GovernedRoom = 12288

	bulkPerEntry = 256
	// How many entries one insertion may pass over, so that none stalls. A queue
	// whose entries are all in use thus overshoots by a sixteenth at most.
	patience = 64
)

// A Value is what a table holds. It embeds a [Mark].
type Value interface {
	Rank() Rank
	// Retire readies the value to be dropped, or reports that it is in use.
	Retire() bool
	Age() (used bool)
}

// A Mark counts a value's recent uses, up to a few, so that a busy value outlives
// those of a flood.
type Mark struct{ uses atomic.Uint32 }

const mostUses = 15

// Touch counts a use. A race may lose one, which does no harm.
func (m *Mark) Touch() {
	if uses := m.uses.Load(); uses < mostUses {
		m.uses.Store(uses + 1)
	}
}

// Age halves the count, and reports whether there was any.
func (m *Mark) Age() (used bool) {
	return m.uses.Swap(m.uses.Load()/2) > 0
}

// A Table is safe for concurrent use. Finding an entry takes no lock.
type Table[K comparable, V Value] struct {
	entries *xsync.Map[K, V]

	mu     sync.Mutex
	queues [Named + 1]queue[K, V]
}

// New returns an empty table.
func New[K comparable, V Value]() *Table[K, V] {
	return &Table[K, V]{entries: xsync.NewMap[K, V]()}
}

// Find returns the value of key.
func (t *Table[K, V]) Find(key K) (V, bool) { return t.entries.Load(key) }

// All yields the values, in no particular order.
func (t *Table[K, V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		t.entries.Range(func(_ K, value V) bool { return yield(value) })
	}
}

// Add stores value unless key already has one, and returns the one that stays.
// It may call other values' methods.
func (t *Table[K, V]) Add(key K, bulk int, value V) V {
	if earlier, found := t.entries.LoadOrStore(key, value); found {
		return earlier
	}
	rank := value.Rank()

	t.mu.Lock()
	defer t.mu.Unlock()
	// One look at a named entry for each insertion finds those no longer named.
	if t.queues[Named].weight > 0 {
		named := t.queues[Named].pop()
		t.queues[named.value.Rank()].push(named)
	}
	t.trimLocked(Spare, SpareRoom)
	t.trimLocked(Governed, GovernedRoom)
	t.queues[rank].push(&entry[K, V]{key: key, value: value, weight: 1 + bulk/bulkPerEntry})
	return value
}

// trimLocked drops the oldest idle entries of a queue that is over its room.
func (t *Table[K, V]) trimLocked(rank Rank, room int) {
	q := &t.queues[rank]
	for passed := 0; q.weight > room && passed < patience; {
		e := q.pop()
		if now := e.value.Rank(); now != rank || e.value.Age() || !e.value.Retire() {
			t.queues[now].push(e)
			passed++
			continue
		}
		t.entries.Delete(e.key)
	}
}

type entry[K comparable, V Value] struct {
	key    K
	value  V
	weight int
	next   *entry[K, V]
}

type queue[K comparable, V Value] struct {
	head, tail *entry[K, V]
	weight     int
}

func (q *queue[K, V]) push(e *entry[K, V]) {
	if q.head == nil {
		q.head = e
	} else {
		q.tail.next = e
	}
	q.tail = e
	q.weight += e.weight
}

func (q *queue[K, V]) pop() *entry[K, V] {
	e := q.head
	q.head, e.next = e.next, nil
	q.weight -= e.weight
	return e
}
