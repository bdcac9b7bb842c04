package table

import (
	"math"

	"github.com/sluice/sluice/core/internal/tally"
)

// A Weight is how much a state matters. The lightest are dropped first.
type Weight uint8

// The weights. Those between Expired and Live are statistics, which no verdict depends on.
const (
	Expired Weight = 0             // the same as no state at all
	Live    Weight = 16            // to drop it, or anything heavier, may change a verdict
	Full    Weight = 248           // a spent limit or an open breaker
	Pinned  Weight = math.MaxUint8 // never dropped
)

// mostRepeats is how many returns of a key are counted. Each adds 1 to a live state's weight, so
// of two that have used the same part of their limits, a key that came only once goes first.
const mostRepeats = 3

// Spent returns the weight of a limit of which some part is used.
func Spent(used, limit float64) Weight {
	if used <= 0 {
		return Expired
	}
	const step = mostRepeats + 1
	return Live + step*Weight(min(used/limit, 1)*float64((Full-Live)/step))
}

// A Policy says what a table keeps.
type Policy[S any] struct {
	// Room is how many live states the table keeps, at least, and Spare how many
	// that are only statistics. It may hold half as many again between sweeps.
	Room, Spare int

	Weigh func(key uint64, state *S, now int64) Weight
	// Release, if set, readies a state to be dropped, or reports that it is in use after all.
	Release func(key uint64, state *S) bool

	Evictions *tally.Counter // counts the live states dropped
}

// sweep drops what has expired and what there is no room for. Among equal live states
// it keeps the oldest, so that what was there before a flood is still there after it.
// Among equal statistics it keeps the newest.
//
// It takes time in proportion to the shard, and so leaves room for a fourth as many
// new keys or more before the next sweep.
func (s *Shard[S]) sweep(now int64, policy *Policy[S]) {
	var ahead [int(Pinned) + 1]int // for each weight, how many have not been visited yet
	for i := range s.entries {
		e := &s.entries[i]
		if e.weight = policy.Weigh(e.key, &e.state, now); Live <= e.weight && e.weight <= Full {
			e.weight += Weight(e.repeats)
		}
		ahead[e.weight]++
	}
	room, keep := shardRoom(policy.Room), ahead
	keep[Expired] = 0
	keepHeaviest(keep[Expired:Live], policy.Spare/manyShards)
	keepHeaviest(keep[Live:Pinned], room)

	kept, evicted := s.entries[:0], int64(0)
	for i := range s.entries {
		e := &s.entries[i]
		stays := keep[e.weight] > 0 && (e.weight >= Live || ahead[e.weight] <= keep[e.weight])
		if ahead[e.weight]--; stays {
			keep[e.weight]--
		}
		if stays || policy.Release != nil && !policy.Release(e.key, &e.state) {
			kept = append(kept, *e)
		} else if e.weight >= Live {
			evicted++
		}
	}
	clear(s.entries[len(kept):])
	s.entries = kept
	s.resize(len(kept) + max(min(len(kept)+1, room/4), len(kept)/4))
	if evicted > 0 {
		policy.Evictions.Add(evicted)
	}
}

// shardRoom returns a shard's part of the room. Some shards get more keys than others.
func shardRoom(room int) int {
	part := room / manyShards
	return part + 5*int(math.Sqrt(float64(part))) + 16
}

// keepHeaviest lowers counts, which are by rising weight, until they sum to at most room.
func keepHeaviest(counts []int, room int) {
	for w := len(counts) - 1; w >= 0; w-- {
		counts[w] = min(counts[w], room)
		room -= counts[w]
	}
}
