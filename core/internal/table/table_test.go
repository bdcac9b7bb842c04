package table

import (
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/core/internal/tally"
)

// Each state is its own weight. Whatever the order of the keys, the heaviest must stay.
func TestKeepsWhatMattersMost(t *testing.T) {
	for _, room := range []int{1, 100, 5000} {
		random := rand.New(rand.NewPCG(uint64(room), 1))
		policy := Policy[Weight]{Room: room, Evictions: new(tally.Counter), Weigh: func(_ uint64, w *Weight, _ int64) Weight { return *w }}
		table, precious, live := New[Weight](true), map[uint64]Weight{}, 0
		for i := range 100_000 {
			key, weight := random.Uint64(), []Weight{Expired, Spent(1, 100), Spent(1, 5)}[random.IntN(3)]
			if i%1000 == 0 {
				weight = Pinned
			} else if random.IntN(100_000) < room/2 {
				weight = Full
			}
			if *table.Shard(key).Get(key, 0, &policy) = weight; weight >= Full {
				precious[key] = weight
			}
			if weight != Expired {
				live++
			}
		}
		for key, want := range precious {
			if got := table.Shard(key).Find(key); got == nil || *got != want {
				t.Fatalf("room %d: a state of weight %d is gone", room, want)
			}
		}
		size := 0
		for weight := range table.All() {
			if size++; weight != Expired {
				live--
			}
		}
		if size < room || size > 2*room+1000 || int64(live) != policy.Evictions.Value() {
			t.Errorf("room %d: %d states, and %d evictions counted of %d", room, size, policy.Evictions.Value(), live)
		}
	}
}
