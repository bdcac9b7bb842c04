package adaptive

import (
	"math"
	"time"
)

const (
	// Instances that share a backend must probe together: a cut by one alone hardly lowers
	// the latency. Routine probes therefore start at multiples of probePeriod on the wall
	// clock, and go on until the latency falls, or clocks that are clockSkew apart have overlapped.
	probePeriod = int64(32 * time.Second)
	clockSkew   = int64(time.Second)

	// floorShare is how far the limit may fall between probes.
	floorShare = 0.8

	// minTimeoutLimit is the calls in flight that are let through to a service where all time out.
	minTimeoutLimit = 4
)

// A probe is a cut of the limit, or a few in a row, to find the unloaded latency.
type probe struct {
	from       float64 // the limit before it
	before     point   // the last window's
	throughput float64 // the highest seen
	fastest    samples // the windows with the lowest latency
	followed   bool    // the latency has fallen with a cut
	waits      int     // the windows spent waiting for it to fall

	lenient bool // it has little evidence, so it refuses no call
	routine bool // it is due to the clock, and not to a change

	// unheard says that the last routine probe did not lower the latency. Others
	// probably share the backend, and do not probe at the same time.
	unheard bool
}

func (c *controller) beginProbing(r *reading) {
	c.phase = probing
	c.probe = probe{from: c.limit, before: r.point, throughput: r.point.throughput(), unheard: c.probe.unheard}
}

// startProbe tests a latency that is far too high. Instances that share a
// backend see it at the same time, so their probes overlap as well.
func (c *controller) startProbe(r *reading) {
	if c.beginProbing(r); c.choking(r) {
		c.cutTimeouts(r)
	} else {
		c.cut(r, 0.3)
	}
}

// cutTimeouts cuts deep. The latency is the callers' timeout, and cannot
// fall until the backlog is shorter than that.
func (c *controller) cutTimeouts(r *reading) {
	c.probe = probe{from: c.probe.from, before: r.point, followed: true}
	c.limit = min(c.limit, max(minTimeoutLimit, 0.15*r.point.inFlight))
	c.skip, c.overloaded = r.inFlightNow+int64(c.limit), true
}

// startFirstProbe tests a service that may have had a backlog all along, as when
// a rule is published during an overload.
func (c *controller) startFirstProbe(r *reading) {
	c.beginProbing(r)
	c.probe.lenient = true
	c.cut(r, 0.6)
}

// choking reports whether so many calls time out that their latency says nothing.
func (c *controller) choking(r *reading) bool { return r.timingOut && !c.timeoutsAreNormal }

// cut lowers the limit to just below the capacity that the baseline implies, but not
// below a share of the calls in flight, since the baseline itself may be wrong.
func (c *controller) cut(r *reading, deepest float64) {
	share := max(deepest, 0.5)
	if c.unloaded.verified {
		share = min(max(0.92*c.unloaded.latency/r.point.latency, deepest), 0.72)
	}
	c.limit = max(1, math.Floor(share*r.point.inFlight+0.3))
	c.skip = r.inFlightNow + int64(c.limit)
}

// nextRoutineProbe spaces probes further apart for a service that takes long to measure.
func nextRoutineProbe(now int64, capacity, unloaded float64) int64 {
	period := probePeriod
	for float64(period) < 8*unloaded*max(4, 100/max(capacity, 1)) && period < int64(time.Hour) {
		period *= 2
	}
	return now - now%period + period
}

// startRoutineProbe makes a shallow cut, which catches a slow drift of the unloaded latency.
func (c *controller) startRoutineProbe(r *reading) {
	c.beginProbing(r)
	c.probe.routine = true
	capacity := c.unloaded.busy(r.point)
	c.limit = max(1, 0.95*capacity*min(1.05, c.limit/c.unloaded.target(capacity)))
	c.skip = r.inFlightNow + int64(c.limit)
}

// judgeProbe decides on a window under a cut limit: cut again, look again, or conclude.
func (c *controller) judgeProbe(r *reading) {
	p, now, unloaded := &c.probe, r.point, &c.unloaded
	// How far the latency fell, and the calls in flight. In a backlog the two are equal.
	fell, cut := math.Log(p.before.latency/now.latency), math.Log(p.before.inFlight/now.inFlight)
	noise := 1.02 + 1.5*r.spread()/math.Sqrt(r.n)
	followed := cut > 0.1 && fell > 0.45*cut
	stillFull := followed && c.limit > 1 && r.crowded() && now.throughput()*noise > p.throughput // below its capacity that would fall
	looksQueued := !unloaded.verified && (p.lenient || r.spread() < backlogSpread) && c.limit > 1
	slower, faster := now.latency > unloaded.latency*noise, now.latency*noise < unloaded.latency
	p.noteFastest(r, noise)
	if p.routine && (slower || !followed) && r.now < c.nextProbe+2*clockSkew {
		return // instances whose clocks are behind have not cut yet
	}
	p.before, p.throughput, p.followed = now, max(p.throughput, now.throughput()), p.followed || followed

	switch {
	case c.choking(r) && c.limit <= minTimeoutLimit && (!unloaded.verified || r.successes > 0):
		// Load is not the cause: these are long polls, or the like.
		c.timeoutsAreNormal, c.overloaded, p.followed = true, false, false
		unloaded.learn(&r.samples, 1)
	case c.choking(r):
		c.cutTimeouts(r)
		return
	case looksQueued && !stillFull && math.Abs(fell) > 2*math.Log(noise):
		// The latency depends on the load, and other instances or older calls may still add to that.
		p.lenient = false
		c.cut(r, 0.6)
		return
	case p.routine && slower:
		// Believe it only if the limit has suffered: a baseline that rose with each probe
		// that others spoilt would let the backlog grow without end.
		if p.from <= (floorShare+0.05)*unloaded.target(c.capacity) && !p.unheard {
			unloaded.learn(&p.fastest, 1)
		}
	case unloaded.verified && !slower && !faster:
		// Where probes overlap only in part they read high, so routine ones may not creep upwards.
		if p.followed = true; now.latency < unloaded.latency || followed && (!p.routine || unloaded.latency < c.provenLatency) {
			unloaded.learn(&r.samples, 0.5)
		}
	case stillFull:
		p.routine, p.lenient, p.waits = false, false, 0
		if !unloaded.verified && fell > 0.85*cut {
			c.cut(r, 0.5)
		} else {
			c.cut(r, 0.65)
		}
		return
	case !slower || !unloaded.verified:
		unloaded.learn(&r.samples, 1)
	case p.waits == 0 || p.waits < 4 && fell > 1.5*math.Log(noise):
		p.waits++ // other instances may be about to cut too
		return
	default:
		unloaded.learn(&p.fastest, 1)
	}
	p.unheard = p.routine && !followed
	c.endProbe(r)
}

func (p *probe) noteFastest(r *reading, noise float64) {
	if p.fastest.n == 0 || r.point.latency*noise*noise < p.fastest.mean().latency {
		p.fastest = r.samples
	} else if r.point.latency < p.fastest.mean().latency*noise*noise {
		p.fastest.merge(&r.samples)
	}
}

func (c *controller) endProbe(r *reading) {
	p := &c.probe
	if !p.followed && !c.overloaded { // there was no backlog: the service has become slower
		c.phase = watching
		c.setLimit(max(p.from, 2*c.limit), r.inFlightNow)
		return
	}
	if !p.routine {
		c.provenLatency = c.unloaded.latency
	}
	capacity := p.throughput * c.unloaded.latency
	if p.unheard {
		capacity = max(c.capacity, 0.9*capacity)
	}
	c.startHolding(capacity, r)
}
