package hot

import (
	"math/bits"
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

// A generation is a table with open addressing. Its keys are hashes already, so
// it takes two thirds of a map's memory and does not hash them again.
type generation struct {
	slots []slot // at most two thirds are used
	used  int
}

type slot struct {
	key uint64 // 0 if free
	state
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
	key |= 1 // its lowest bits have chosen the shard
	home := &s.young
	if pinned {
		home = &s.pinned
	}
	if found := home.probe(key); found != nil && found.key == key {
		return &found.state
	}
	fresh := slot{key: key}
	if found := s.old.probe(key); found != nil {
		fresh.state = found.state
	}
	if s.young.used >= s.capacity {
		clear(s.old.slots)
		s.young, s.old = generation{slots: s.old.slots}, s.young
	}
	return home.add(fresh, s.capacity)
}

// probe returns the key's slot, or else the free one where it belongs. An empty
// table has neither.
func (g *generation) probe(key uint64) *slot {
	size := uint64(len(g.slots))
	if size == 0 {
		return nil
	}
	i, _ := bits.Mul64(key, size)
	for g.slots[i].key != key && g.slots[i].key != 0 {
		if i++; i == size {
			i = 0
		}
	}
	return &g.slots[i]
}

// add stores a new key. The table grows no larger than its capacity needs, until that is full.
func (g *generation) add(s slot, capacity int) *state {
	if 3*g.used >= 2*len(g.slots) {
		room := max(4, 2*g.used)
		if g.used < capacity {
			room = min(room, capacity)
		}
		before := g.slots
		g.slots = make([]slot, room*3/2+2)
		for _, moved := range before {
			if moved.key != 0 {
				*g.probe(moved.key) = moved
			}
		}
	}
	free := g.probe(s.key)
	*free = s
	g.used++
	return &free.state
}
