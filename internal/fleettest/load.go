// Package fleettest puts load on a fleet that shares a limit, and judges what
// it admitted. The simulation and the suites on real Redis both use it.
package fleettest

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// maxLag is how late a call may still be made. Older ones are dropped, since
// to catch up after a stall would be more load than was asked for.
const maxLag = 25 * time.Millisecond

// A Budget is what the load is put on.
type Budget interface {
	Take(ctx context.Context, n int64, values []core.Value) core.Grant
	TryTake(n int64, values []core.Value) (core.Grant, bool)
}

// A Load is a fleet's traffic. Its times are on Redis's clock.
type Load struct {
	Start, End time.Duration
	Instances  int
	Rate       float64       // calls a second, over the fleet
	Shares     []float64     // each instance's part of Rate; by default they are equal
	Move       time.Duration // if not 0, each share passes to the next instance this often
	Poisson    bool          // calls come independently, instead of one at random in each even interval
	Bucket     time.Duration // by which verdicts are counted
	Seed       uint64
}

// Skewed returns shares that put nine tenths of the traffic on one instance.
func Skewed(instances int) []float64 {
	if instances == 1 {
		return nil
	}
	shares := make([]float64, instances)
	for i := range shares {
		shares[i] = 0.1 / float64(instances-1)
	}
	shares[0] = 0.9
	return shares
}

func (l Load) rate(instance int, at time.Duration) float64 {
	if l.Shares == nil {
		return l.Rate / float64(l.Instances)
	}
	if l.Move > 0 {
		instance += int((at - l.Start) / l.Move)
	}
	return l.Rate * l.Shares[instance%l.Instances]
}

// Drive makes one instance's calls, a millisecond's worth at a time, without
// waiting for one before making the next.
func (l Load) Drive(ctx context.Context, instance int, clock func() time.Duration, b Budget, values ...core.Value) Record {
	random := rand.New(rand.NewPCG(l.Seed, uint64(instance)))
	gap, place := random.ExpFloat64, 0.0
	if !l.Poisson {
		gap = func() float64 {
			rest := 1 - place
			place = random.Float64()
			return rest + place
		}
	}

	rec := recorder{bucket: l.Bucket, counts: map[[2]time.Duration]*Count{}}
	var waiting sync.WaitGroup
	time.Sleep(l.Start - clock())
	due := gap() * random.Float64() // calls' worth of traffic until the next one
	for last := l.Start; last < l.End && ctx.Err() == nil; {
		rate := l.rate(instance, last)
		nap := min(max(time.Duration(due/rate*float64(time.Second)), time.Millisecond), 50*time.Millisecond)
		time.Sleep(nap)
		now := min(clock(), l.End)
		rec.stalled(now - last - nap)
		due -= rate * min(now-last, nap+maxLag).Seconds()
		last = now

		for began := clock(); due <= 0; due += gap() {
			grant, decided := b.TryTake(1, values)
			ended := clock()
			if decided {
				rec.add(began, ended, grant, false)
			} else {
				waiting.Go(func() {
					began := clock()
					grant := b.Take(ctx, 1, values)
					rec.add(began, clock(), grant, true)
				})
			}
			began = ended
		}
	}
	waiting.Wait()
	return rec.record()
}

type recorder struct {
	bucket time.Duration

	mu     sync.Mutex
	counts map[[2]time.Duration]*Count
	last   *Count
	stall  time.Duration
}

func (r *recorder) stalled(d time.Duration) { r.stall = max(r.stall, d) }

func (r *recorder) add(began, ended time.Duration, grant core.Grant, waited bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from, to := began.Truncate(r.bucket), ended.Truncate(r.bucket)+r.bucket
	c := r.last
	if c == nil || c.From != from || c.To != to {
		key := [2]time.Duration{from, to}
		if c = r.counts[key]; c == nil {
			c = &Count{From: from, To: to}
			r.counts[key] = c
		}
		r.last = c
	}
	c.Calls++
	if grant.OK {
		c.Passed++
	}
	if grant.Fallback {
		c.Fallbacks++
	}
	if grant.OK && grant.Fallback {
		c.PassedAlone++
	}
	if waited {
		c.Waited++
		c.LongestWait = max(c.LongestWait, ended-began)
	}
}

func (r *recorder) record() Record {
	rec := Record{Stall: r.stall}
	for _, c := range r.counts {
		rec.Counts = append(rec.Counts, *c)
	}
	return rec
}
