package lockset

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
)

func TestAnyOrderOfLockingEnds(t *testing.T) {
	var (
		mutexes [6]sync.Mutex
		counts  [6]int
		wg      sync.WaitGroup
	)
	for range 16 {
		wg.Go(func() {
			var set Set
			for range 300 {
				order := rand.Perm(len(mutexes))
				for slices.ContainsFunc(order, func(i int) bool { runtime.Gosched(); return !set.Lock(&mutexes[i]) }) {
					set.Unlock()
					set.Resume()
				}
				for i := range counts {
					counts[i]++
				}
				set.Unlock()
			}
		})
	}
	wg.Wait()
	if want := [6]int{4800, 4800, 4800, 4800, 4800, 4800}; counts != want {
		t.Errorf("got %v, want %v", counts, want)
	}
}
