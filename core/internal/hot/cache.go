package hot

import (
	"sync"
	"sync/atomic"
)

const (
	maxShards     = 32
	minShardValue = 512 // below this, values would spread too unevenly
)

// A cache keeps the states of recent values in two generations: when the young
// one is full, the old one is dropped. Unlike a list-based LRU, it allocates
// nothing for a new value once it has grown.
type cache struct {
	capacity int
	shards   atomic.Pointer[[]shard] // made on first use
}

type shard struct {
	mu                 sync.Mutex
	capacity           int
	young, old, pinned generation
	_                  [16]byte // fills two cache lines
}

type generation struct {
	index  map[uint64]int32
	states []state
}

func (c *cache) shard(key uint64) *shard {
	if c.shards.Load() == nil {
		c.shards.CompareAndSwap(nil, new(newShards(c.capacity)))
	}
	shards := *c.shards.Load()
	return &shards[key&uint64(len(shards)-1)]
}

func newShards(capacity int) []shard {
	n, each := 1, capacity
	for n < maxShards && capacity/(2*n) >= minShardValue {
		n *= 2
		each = capacity / n * 5 / 4 // some shards get more than their part
	}
	shards := make([]shard, n)
	for i := range shards {
		shards[i].capacity = each
	}
	return shards
}

func (s *shard) stateLocked(key uint64, pinned bool) *state {
	home := &s.young
	if pinned {
		home = &s.pinned
	}
	if found := home.find(key); found != nil {
		return found
	}
	var kept state
	if found := s.old.find(key); found != nil {
		kept = *found
	}
	if len(s.young.states) >= s.capacity {
		clear(s.old.index)
		s.young, s.old = generation{s.old.index, s.old.states[:0]}, s.young
	}
	return home.add(key, kept)
}

func (g *generation) find(key uint64) *state {
	if i, ok := g.index[key]; ok {
		return &g.states[i]
	}
	return nil
}

func (g *generation) add(key uint64, s state) *state {
	if g.index == nil {
		g.index = make(map[uint64]int32)
	}
	g.index[key] = int32(len(g.states))
	g.states = append(g.states, s)
	return &g.states[len(g.states)-1]
}
