package meter

import (
	"math/rand/v2"
	"testing"
	"time"
)

const start = 1_700_000_040 * int64(time.Second)

// One goroutine plays many cores by picking lanes at random. Every sure answer must be
// the one that exact counts give.
func TestSpreadMeterGivesExactAnswers(t *testing.T) {
	spreads := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		var (
			m   Meter
			set Set
		)
		m.Init()
		set.Add(&m, Counted)
		lanes, h := NewLanes(true), set.At(0)
		lock := func(now int64, exact bool) *Lane {
			lane := &lanes.all[random.IntN(len(lanes.all))]
			for set.Lock(lane, now, exact) != nil {
				m.Gather()
			}
			if h.cell.share == nil {
				m.shouldSpread = true
			}
			return lane
		}
		passes, inFlight := map[int64]int64{}, int64(0)
		rateLimit, flightLimit := 200+random.Int64N(3000), 20+random.Int64N(300)

		for now := start; now < start+6*BucketSpan; now += random.Int64N(int64(time.Millisecond)) {
			if random.IntN(500) == 0 {
				rateLimit = 200 + random.Int64N(3000)
			}
			if inFlight > 0 && random.IntN(100) < 90 {
				lane := lock(now, false)
				set.Exit(Exit{N: 1})
				set.Unlock(lane)
				inFlight--
			}

			n, number := 1+random.Int64N(2), now/BucketSpan
			ask := func() (fits, sure bool) {
				passed, sure := h.Rate(n, rateLimit)
				if !sure || passed+n > rateLimit {
					return false, sure
				}
				calls, sure := h.InFlight(1, flightLimit)
				return calls < flightLimit, sure && (calls >= flightLimit || set.CanPass(n))
			}
			lane := lock(now, false)
			if h.cell.share != nil {
				spreads++
			}
			fits, sure := ask()
			if !sure {
				set.Unlock(lane)
				lane = lock(now, true)
				fits, sure = ask()
			}
			if want := passes[number]+passes[number-1]+n <= rateLimit && inFlight < flightLimit; !sure || fits != want {
				t.Fatalf("seed %d: fits is %v and sure is %v, but want %v", seed, fits, sure, want)
			}
			if second := number / 2 * 2; h.PrevSecond() != passes[second-1]+passes[second-2] {
				t.Fatalf("seed %d: the previous second has %d", seed, h.PrevSecond())
			}
			if fits {
				set.Pass(n)
				passes[number] += n
				inFlight++
			} else {
				set.Refuse(0, n)
			}
			set.Unlock(lane)
		}
		m.Inspect(0, func(exact Exact) {
			if got := exact.Usage().InFlight; got != inFlight {
				t.Errorf("seed %d: %d in flight, want %d", seed, got, inFlight)
			}
		})
	}
	if spreads < 50_000 {
		t.Errorf("only %d calls met a spread meter", spreads)
	}
}
