package adaptive

import (
	"cmp"
	"math"
	"time"
)

// A controller finds the limit. It rests on one fact: up to its capacity, a service
// answers at its unloaded latency, and beyond it each further call in flight only waits.
// So a service with 100 calls in flight at 2.5 times its unloaded latency has room for 40.
//
// The hard part is to know the unloaded latency, since a slow service and a backlog look
// alike. The controller tells them apart with a probe: it cuts the limit for a
// moment, and sees whether the latency falls.
type controller struct {
	phase       phase
	limit       float64
	ceiling     int64
	observeOnly bool

	unloaded baseline
	last     reading // of the last window

	window window
	// After a change of limit, calls admitted under the old one say nothing about the
	// new. So the window starts only after that many calls have ended.
	skip int64

	loose float64 // the loose limit that recent traffic calls for
	trend trend   // while watching
	probe probe   // while probing

	timeoutsAreNormal bool // a probe found that they go on without load

	overloaded    bool
	overloadedAt  int64   // when it last was; 0 for never
	capacity      float64 // in calls in flight, as of the last probe
	nextProbe     int64
	provenLatency float64 // the baseline as of the last probe that was not routine
}

type phase uint8

const (
	starting phase = iota // too few calls have ended to know anything, so there is no limit
	watching              // no overload: the limit is loose, and only catches a surge
	probing               // the limit is cut, to measure the unloaded latency
	holding               // overload: the limit is just above the capacity
)

const (
	startingSamples = 6
	minStartLimit   = 16

	// A backlog that is there from the start never shows as a rise in latency. Its sign is
	// that many calls are in flight and all take about as long, since most of that is waiting.
	minBacklog    = 12
	backlogSpread = 0.35

	// waryFor is how long after an overload a rise in latency is taken for its return.
	waryFor = int64(75 * time.Second)
)

// slots returns the limit in force.
func (c *controller) slots() int64 {
	if c.phase == starting {
		return c.ceiling
	}
	return min(c.ceiling, int64(c.limit+0.5))
}

func (c *controller) wary(now int64) bool { return c.overloadedAt != 0 && now-c.overloadedAt < waryFor }

// update runs after each call's end, and moves the limit whenever a window is complete.
func (c *controller) update(now, inFlight int64) {
	switch w := &c.window; {
	case c.phase == starting:
		c.start(now, inFlight)
	case c.skip > 0:
		c.skip--
		*w = window{start: now}
	case now-w.start >= minWindow:
		r := w.read(now, inFlight, c.unloaded.latency)
		if r.n == 0 {
			*w = window{start: now}
		} else if c.complete(&r) {
			c.decide(&r)
			c.last, *w = r, window{start: now}
		}
	}
}

// start sets the first limit, from the calls that have gathered by the time the quickest
// few have ended. A healthy service will not need much more.
func (c *controller) start(now, inFlight int64) {
	if r := c.window.read(now, inFlight, 0); r.n >= startingSamples {
		c.phase, c.last, c.unloaded.spread = watching, r, 0.5
		c.limit, c.skip, c.window = max(minStartLimit, 2.5*float64(inFlight)), inFlight, window{start: now}
		if r.point.inFlight = float64(inFlight); r.timingOut && inFlight >= minBacklog && !c.observeOnly {
			c.startProbe(&r)
		}
	}
}

// complete reports whether a window has enough samples for the decision at hand. Usually
// that is a mean latency within 5%, over more than one round of calls.
func (c *controller) complete(r *reading) bool {
	if r.n < 10 || c.phase == probing && c.probe.routine && r.elapsed < float64(clockSkew/2) {
		return false
	}
	spread := max(c.unloaded.spread, r.spread())
	if c.phase == probing && !c.unloaded.verified {
		spread = r.spread()
	}
	stdErr, rounds := spread/math.Sqrt(r.n), r.elapsed/r.point.latency
	precise := rounds >= 1.5 && (stdErr <= 0.05 && r.n >= 30 || r.n >= 2000)
	sparse := rounds >= 8 && stdErr <= 0.11 && r.elapsed >= float64(time.Second)
	return precise || sparse || c.urgent(r, stdErr, rounds)
}

// urgent reports whether a decision should not wait for precision.
func (c *controller) urgent(r *reading, stdErr, rounds float64) bool {
	if c.phase == probing { // the cut may be refusing healthy calls
		farSlower := c.unloaded.verified && math.Log(r.point.latency/c.unloaded.latency) > 0.3+3*stdErr
		tooLong := r.n >= 50 && rounds >= 20 && r.elapsed >= float64(5*time.Second)
		queued := !c.unloaded.verified && !c.probe.lenient && r.spread() < backlogSpread/2 && r.n >= 30
		return farSlower && !c.overloaded && rounds >= 1.5 || queued && rounds >= 0.5 || tooLong
	}
	changed := math.Abs(math.Log(r.point.latency/c.last.point.latency)) > 0.25+3.5*stdErr
	surge := c.phase == watching && stdErr <= 0.12
	return (changed || surge) && r.crowded() && rounds >= 0.5*c.unloaded.burstiness()
}

func (c *controller) decide(r *reading) {
	c.timeoutsAreNormal = c.timeoutsAreNormal && r.timingOut
	switch {
	case c.observeOnly:
		c.estimate(r)
	case c.phase != probing && c.choking(r) && r.point.inFlight >= minBacklog:
		c.startProbe(r)
	case c.phase == watching && r.crowded():
		c.meetSurge(r)
	case c.phase == watching:
		c.watch(r)
	case c.phase == probing:
		c.judgeProbe(r)
	default:
		c.hold(r)
	}
}

func (c *controller) setLimit(limit float64, inFlight int64) {
	limit = max(1, min(limit, float64(c.ceiling)))
	if limit < 0.85*float64(inFlight) {
		c.skip = inFlight + int64(limit)
	} else if limit > 1.2*c.limit && inFlight+1 >= c.slots() {
		c.skip = int64(limit)
	}
	c.limit = limit
}

// watch keeps the loose limit in step with the traffic, and looks for a growing backlog.
func (c *controller) watch(r *reading) {
	if !c.unloaded.verified && r.point.inFlight >= minBacklog && r.spread() < backlogSpread {
		c.startFirstProbe(r)
		return
	}
	wary := c.wary(r.now)
	if wary && (c.unloaded.lowerTo(r) || min(r.point.latency, c.last.point.latency) > 1.15*c.unloaded.latency) {
		// This instance has room, but others still probe or queue at the same backend. Were it
		// to take their backlog for normal, it would crowd them out.
		c.overloadedAt = r.now
	}
	backlog := c.trend.follow(r, &c.unloaded, wary) || wary && r.point.latency > 1.4*c.unloaded.latency
	loose := c.unloaded.loose(r.point)
	c.loose = cmp.Or(c.loose, loose)
	c.loose += (loose - c.loose) * min(0.5, 0.1+r.elapsed/float64(4*time.Second))
	switch {
	case backlog && r.point.inFlight > 1.1*c.unloaded.target(c.unloaded.busy(r.point)):
		c.suspectOverload(r)
	case c.loose > c.limit:
		c.limit = min(c.loose, 1.5*c.limit)
	default: // slowly, so that the limit remembers the last burst
		c.limit += (c.loose - c.limit) * min(1, r.elapsed/float64(15*time.Second))
	}
}

// meetSurge decides on traffic that has reached the loose limit.
func (c *controller) meetSurge(r *reading) {
	c.trend = trend{}
	switch slowdown := r.point.latency / c.unloaded.latency; {
	case r.point.inFlight < 0.7*float64(c.slots()) && slowdown < 2.5: // these calls are from before the surge
	case slowdown < 1.3:
		c.setLimit(2*c.limit, r.inFlightNow)
	default:
		c.suspectOverload(r)
	}
}

func (c *controller) suspectOverload(r *reading) {
	c.trend = trend{}
	if capacity := c.unloaded.busy(r.point); c.wary(r.now) && capacity > 0.75*c.capacity {
		c.startHolding(max(c.capacity, capacity), r) // it is the overload that was just measured
	} else {
		c.startProbe(r)
	}
}

func (c *controller) startHolding(capacity float64, r *reading) {
	c.phase, c.overloaded, c.overloadedAt, c.capacity = holding, true, r.now, capacity
	c.nextProbe = nextRoutineProbe(r.now, capacity, c.unloaded.latency)
	c.setLimit(c.unloaded.target(capacity), r.inFlightNow)
}

// hold steers the limit of an overloaded service.
func (c *controller) hold(r *reading) {
	c.overloadedAt = r.now
	c.unloaded.lowerTo(r)
	slowdown, target := r.point.latency/c.unloaded.latency, c.unloaded.target(c.unloaded.busy(r.point))
	switch {
	case slowdown < 1.25 && !r.crowded():
		c.phase, c.overloaded = watching, false
		c.limit *= 1.5
	case target < 0.7*r.point.inFlight:
		c.startProbe(r)
	case r.now >= c.nextProbe:
		c.startRoutineProbe(r)
	case slowdown < 1.05 || target > 1.2*c.limit:
		c.setLimit(max(1.2*c.limit, target), r.inFlightNow)
	case r.crowded():
		// Without the floor, a service that has become slower would drive the limit down and down.
		c.setLimit(max(floorShare*c.unloaded.target(c.capacity), (c.limit+target)/2), r.inFlightNow)
	}
}

// estimate sets a limit that nobody obeys to what it probably would be.
func (c *controller) estimate(r *reading) {
	c.phase = watching
	c.trend.follow(r, &c.unloaded, false)
	loose, target := c.unloaded.loose(r.point), c.unloaded.target(c.unloaded.busy(r.point))
	c.overloaded = r.point.inFlight > loose || c.overloaded && r.point.inFlight > target
	if c.limit = loose; c.overloaded {
		c.limit = max(1, target)
	}
}
