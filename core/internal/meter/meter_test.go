package meter

import (
	"math/rand/v2"
	"testing"
	"time"
)

const start = 1_700_000_040 * int64(time.Second)

// One goroutine plays many cores: it fakes collisions and picks cells at random.
// Every sure answer must be the one that exact counts give.
func TestSpreadMeterGivesExactAnswers(t *testing.T) {
	spreads := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		var m Meter
		m.Init()
		passes := map[int64]int64{}
		var open []Ticket
		rateLimit, flightLimit := 200+random.Int64N(3000), 20+random.Int64N(300)

		for now := start; now < start+6*bucketSpan; now += random.Int64N(int64(time.Millisecond)) {
			if random.IntN(500) == 0 {
				rateLimit = 200 + random.Int64N(3000)
			}
			if len(open) > 0 && random.IntN(100) < 90 {
				h, first := m.Redeem(open[0], now)
				if !first {
					t.Fatal("a fresh ticket was spent")
				}
				h.Exit(Exit{N: 1})
				h.Unlock()
				if _, again := m.Redeem(open[0], now); again {
					t.Fatal("a ticket was redeemed twice")
				}
				open = open[1:]
			}

			h := m.Lock(now)
			if cells := m.spread.Load(); cells != nil {
				spreads++
				h.Unlock()
				h.cell = &(*cells)[random.IntN(len(*cells))].cell
				h.cell.mu.Lock()
			}
			n, number := 1+random.Int64N(2), now/bucketSpan
			ask := func() Answer {
				answer := h.Rate(n, rateLimit)
				if answer == Fits {
					answer = h.InFlight(1, flightLimit)
				}
				if answer == Fits && !h.CanPass(n) {
					return Unsure
				}
				return answer
			}
			answer := ask()
			if answer == Unsure {
				h.Unlock()
				h = m.LockExact(now)
				answer = ask()
			}
			fits := passes[number]+passes[number-1]+n <= rateLimit && int64(len(open)) < flightLimit
			if answer == Unsure || (answer == Fits) != fits {
				t.Fatalf("seed %d: got answer %d, but fits is %v", seed, answer, fits)
			}
			if second := number / 2 * 2; h.PrevSecond() != passes[second-1]+passes[second-2] {
				t.Fatalf("seed %d: the previous second has %d", seed, h.PrevSecond())
			}
			if fits {
				h.Pass(now, n)
				passes[number] += n
				open = append(open, h.Ticket())
			} else {
				h.Block(0, n)
			}
			m.home.crowdedAt = now
			h.Unlock()
		}
		if got := m.Totals().InFlight; got != int64(len(open)) {
			t.Fatalf("seed %d: %d in flight, want %d", seed, got, len(open))
		}
	}
	if spreads < 50_000 {
		t.Errorf("only %d calls met a spread meter", spreads)
	}
}
