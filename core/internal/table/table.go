// Package table keeps state for an unbounded set of keys in bounded memory.
// Unlike a cache, it does not drop what was used least recently, but what matters
// least: a flood of new keys pushes out its own kind, and not a spent limit.
//
// Keys are seeded 64-bit hashes, so a table retains none of a user's data.
package table

import (
	"iter"
	"math/bits"
	"sync"
	"sync/atomic"
)

const manyShards = 16

// A Table maps keys to states of type S. Each of its shards has its own lock.
type Table[S comparable] struct {
	size   int
	shards atomic.Pointer[[]Shard[S]] // made on first use
}

// New returns an empty table. If it will only ever have one key, it needs only one shard.
func New[S comparable](manyKeys bool) *Table[S] {
	if manyKeys {
		return &Table[S]{size: manyShards}
	}
	return &Table[S]{size: 1}
}

// Shard returns the shard that a key belongs to.
func (t *Table[S]) Shard(key uint64) *Shard[S] {
	shards := t.shards.Load()
	if shards == nil {
		shards = t.makeShards()
	}
	return &(*shards)[key&uint64(len(*shards)-1)]
}

func (t *Table[S]) makeShards() *[]Shard[S] {
	t.shards.CompareAndSwap(nil, new(make([]Shard[S], t.size)))
	return t.shards.Load()
}

// All yields a copy of each state, with no lock held.
func (t *Table[S]) All() iter.Seq[S] {
	return func(yield func(S) bool) {
		if t.shards.Load() == nil {
			return
		}
		for i := range t.size {
			shard := t.Shard(uint64(i))
			shard.Mutex.Lock()
			entries := append([]entry[S](nil), shard.entries...)
			shard.Mutex.Unlock()
			for _, e := range entries {
				if !yield(e.state) {
					return
				}
			}
		}
	}
}

// A Shard is a part of a table. Its methods need its Mutex held, and a pointer that
// they return is good only until the next key is added.
type Shard[S comparable] struct {
	Mutex   sync.Mutex
	entries []entry[S] // oldest first; a sweep is due when it is full
	// index uses open addressing. A slot is 0 if free. Otherwise its bits under mask are a position
	// in entries plus one, and the rest are bits of the key, so that a miss seldom reads an entry.
	index []uint32
	mask  uint32
}

type entry[S comparable] struct {
	key     uint64
	state   S
	repeats uint8 // how often it was found again, up to mostRepeats
	weight  Weight
}

// Find returns a key's state, or nil if it has none. Unless the state is still the zero
// value, it notes that the key has come back, which makes it more likely to be kept.
func (s *Shard[S]) Find(key uint64) *S {
	e := s.entry(key)
	if e == nil {
		return nil
	}
	var zero S
	if e.repeats < mostRepeats && e.state != zero {
		e.repeats++
	}
	return &e.state
}

// Get is Find that adds a new key, with the zero value. It may drop other keys to make room.
func (s *Shard[S]) Get(key uint64, now int64, policy *Policy[S]) *S {
	if state := s.Find(key); state != nil {
		return state
	}
	return s.add(key, now, policy)
}

// GetAgain is Get for a call that has already looked the key up, so the key has not come back.
func (s *Shard[S]) GetAgain(key uint64, now int64, policy *Policy[S]) *S {
	if e := s.entry(key); e != nil {
		return &e.state
	}
	return s.add(key, now, policy)
}

func (s *Shard[S]) entry(key uint64) *entry[S] {
	if len(s.index) == 0 {
		return nil
	}
	if position := *s.slot(key) & s.mask; position != 0 {
		return &s.entries[position-1]
	}
	return nil
}

func (s *Shard[S]) add(key uint64, now int64, policy *Policy[S]) *S {
	if len(s.entries) == cap(s.entries) {
		s.sweep(now, policy)
	}
	s.entries = append(s.entries, entry[S]{key: key})
	*s.slot(key) = s.tag(key) | uint32(len(s.entries))
	return &s.entries[len(s.entries)-1].state
}

// slot returns the key's place in the index, or else the free one where it belongs.
func (s *Shard[S]) slot(key uint64) *uint32 {
	size, tag := uint64(len(s.index)), s.tag(key)
	for i, _ := bits.Mul64(key, size); ; {
		if slot := s.index[i]; slot == 0 || slot&^s.mask == tag && s.entries[slot&s.mask-1].key == key {
			return &s.index[i]
		}
		if i++; i == size {
			i = 0
		}
	}
}

func (s *Shard[S]) tag(key uint64) uint32 { return uint32(key) &^ s.mask }

// resize leaves room for at least capacity entries, and indexes them afresh.
func (s *Shard[S]) resize(capacity int) {
	if have := cap(s.entries); have < capacity || have > 2*capacity {
		s.entries = append(make([]entry[S], 0, capacity), s.entries...)
		s.index, s.mask = make([]uint32, 2*capacity), 1<<bits.Len(uint(capacity))-1
	}
	clear(s.index)
	for i := range s.entries {
		key := s.entries[i].key
		*s.slot(key) = s.tag(key) | uint32(i+1)
	}
}
