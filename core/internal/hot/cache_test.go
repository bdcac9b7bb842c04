package hot

import (
	"math/rand/v2"
	"testing"
)

// The model remembers everything. The cache must agree on each pinned key, and on
// each other that was used within its capacity of calls.
func TestCacheRemembersRecentAndPinnedValues(t *testing.T) {
	for _, capacity := range []int{1, 2, 3, 7, 100, 511} {
		random := rand.New(rand.NewPCG(uint64(capacity), 1))
		keys := make([]uint64, 10*capacity) // the first is 0
		for i := range keys[1:] {
			keys[i+1] = random.Uint64()
		}
		c, lastUse := cache{capacity: capacity}, map[uint64]int64{}
		for call := int64(1); call < 20_000; call++ {
			i := random.IntN(1 + random.IntN(len(keys)))
			key, pinned := keys[i], i%4 == 3
			s := c.shard(key).stateLocked(key, pinned)
			mayForget := !pinned && call-lastUse[key] > int64(capacity)
			if s.at != lastUse[key] && (s.at != 0 || !mayForget) {
				t.Fatalf("capacity %d, call %d: key %d was last used at %d, not %d", capacity, call, i, lastUse[key], s.at)
			}
			s.at, lastUse[key] = call, call
		}
	}
}
