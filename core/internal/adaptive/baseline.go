package adaptive

import "math"

// A baseline is what is known of the latency without a backlog.
type baseline struct {
	latency  float64 // 0 until there is a guess
	measured float64 // the same without the floor; see latencyFloor
	spread   float64 // its standard deviation, as a share of it
	verified bool    // it was seen not to depend on the load
}

// learn moves the baseline towards some samples, by a share of the way.
func (b *baseline) learn(s *samples, share float64) {
	if !b.verified {
		share = 1
	}
	b.latency += share * (s.mean().latency - b.latency)
	b.measured += share * (s.latency/s.n - b.measured)
	if s.spread() < b.spread { // a few samples tend to miss the rare slow calls
		share *= min(1, s.n/2000)
	}
	b.spread += share * (s.spread() - b.spread)
	b.verified = true
}

// lowerTo learns from a window that was plainly faster than the baseline, and reports whether it was.
func (b *baseline) lowerTo(r *reading) bool {
	faster := r.point.latency*(1.03+2.5*b.spread/math.Sqrt(r.n)) < b.latency
	if faster {
		b.learn(&r.samples, 0.6)
	}
	return faster
}

// burstiness is how much longer queues get by chance than those of an ordinary
// service, whose spread is 0.5. Their length grows with 1 + spread² (Kingman's formula).
func (b *baseline) burstiness() float64 { return max(1, (1+b.spread*b.spread)/1.25) }

// busy returns how many of the calls in flight were being worked on, and not queueing.
func (b *baseline) busy(p point) float64 { return p.throughput() * b.latency }

// target returns the limit for a service of some capacity: enough more that no worker
// goes idle. A small pool needs a larger part. That also evens out the shares of
// instances with one backend, since the smallest share has the largest margin.
func (b *baseline) target(capacity float64) float64 {
	return 1.08*capacity + 1.1*math.Sqrt(capacity*b.burstiness())
}

// loose returns a limit that healthy traffic does not reach, even if its latency triples.
func (b *baseline) loose(p point) float64 {
	busy := (p.inFlight - 1) * min(1, b.latency/p.latency) // a sample counts its own call
	return 3.5*busy + (3*math.Sqrt(busy)+6)*b.burstiness()
}

// A trend learns about a service without disturbing it. The calls in flight vary by chance.
// If calls that met more of them took longer, there is a backlog. If they did not, then
// the latency is the unloaded one, whatever it used to be.
type trend struct {
	samples
	start    int64
	backlogs int // findings in a row
}

// follow adds a window, updates the baseline, and reports whether there is a lasting backlog.
// While wary it never raises the baseline: a backlog that others cause can look like none.
func (t *trend) follow(r *reading, unloaded *baseline, wary bool) (backlog bool) {
	if unloaded.latency == 0 {
		*unloaded = baseline{r.point.latency, r.latency / r.n, max(r.spread(), unloaded.spread), false}
	}
	if r.spread() > 2*unloaded.spread { // a backlog lowers the spread, so these are rare slow calls
		unloaded.spread = r.spread()
	}
	if t.n == 0 {
		t.start = r.now - int64(r.elapsed)
	}
	t.merge(&r.samples)
	slope, stdErr := t.slope()
	switch latency, rounds := t.mean().latency, float64(r.now-t.start)/r.point.latency; {
	case rounds < 4 || t.n < 100:
	case slope > 0.5 && slope > 3*stdErr && latency > 1.4*unloaded.latency:
		*t = trend{backlogs: t.backlogs + 1}
	case latency < unloaded.latency && unloaded.verified:
		unloaded.learn(&t.samples, 0.2)
		*t = trend{}
	case rounds >= 30 && (stdErr <= 0.06 || t.n >= 20_000 || !unloaded.verified): // to raise the baseline by mistake would hide an overload
		if latency < unloaded.latency || slope < 0.25 && !wary && !r.timingOut {
			unloaded.learn(&t.samples, 0.7)
		}
		unloaded.verified = true
		*t = trend{}
	}
	// One step in the latency can look like a backlog twice: before it settles, and as it does.
	return t.backlogs >= 3
}
