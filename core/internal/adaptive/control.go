package adaptive

import (
	"math"
	"time"
)

var Trace func(format string, args ...any)

type phase uint8

const (
	starting phase = iota
	watching
	probing
	holding
)

const (
	minWindow    = float64(50 * time.Millisecond)
	firstSamples = 10
	probePeriod  = int64(16 * time.Second)
	clockSkew    = int64(time.Second)
)

type controller struct {
	phase       phase
	limit       float64
	ceiling     int64
	observeOnly bool
	overloaded  bool

	unloaded float64
	latency  float64
	spread   float64

	window   window
	skip     int64
	notUntil int64

	trend      samples
	trendStart int64
	queueing   int

	probe     probe
	capacity  float64
	nextProbe int64
	heldAt    int64
}

type probe struct {
	before     point
	throughput float64
	until      int64
	routine    bool
	followed   bool
	doubts     int
	from       float64
}

func (c *controller) slots() int64 {
	if c.phase == starting {
		return c.ceiling
	}
	return min(c.ceiling, int64(c.limit+0.5))
}

func target(capacity float64) float64 { return 1.1*capacity + 1.1*math.Sqrt(capacity) }

func guard(busy float64) float64 { return 3.5*busy + 3*math.Sqrt(busy) + 6 }

func (c *controller) update(now, inFlight int64) {
	w := &c.window
	if c.phase == starting {
		if s := w.telling(0); s.n >= firstSamples {
			c.phase, c.latency, c.spread = watching, s.mean().latency, 0.5
			c.setLimit(max(64, 3*float64(inFlight)), inFlight)
			c.skip = inFlight
			c.window = window{start: now}
		}
		return
	}
	if c.skip > 0 || now < c.notUntil {
		c.skip--
		c.window = window{start: now}
		return
	}
	if float64(now-w.start) < minWindow {
		return
	}
	s := w.telling(c.unloaded)
	if !c.enough(&s, float64(now-w.start)) {
		if s.n == 0 {
			c.window = window{start: now}
		}
		return
	}
	p := s.mean()
	ph := c.phase
	switch c.phase {
	case watching:
		c.watch(&s, now, inFlight)
	case probing:
		if now < c.probe.until {
			return
		}
		c.judgeProbe(&s, now, inFlight)
	case holding:
		c.hold(p, now, inFlight)
	}
	if Trace != nil {
		Trace("%7.2f ph %d>%d n=%4.0f x=%6.1f R=%6.1f B=%6.1f cap=%5.1f L=%6.1f cv=%.2f full=%d/%d", float64(now%1e12)/1e9, ph, c.phase, s.n, p.inFlight, p.latency/1e6, c.unloaded/1e6, c.capacity, c.limit, c.spread, w.foundFull, w.arrivals)
	}
	c.latency, c.window = p.latency, window{start: now}
}

func (c *controller) enough(s *samples, elapsed float64) bool {
	if s.n < firstSamples {
		return false
	}
	latency, spread := s.mean().latency, max(c.spread, s.spread())
	stdErr := spread / math.Sqrt(s.n)
	change := max(latency/c.latency, c.latency/latency) - 1
	switch {
	case c.phase != probing && c.window.crowded() && elapsed >= latency/2 && change > 0.3+4*stdErr:
		return true
	case c.phase == watching && c.window.crowded() && elapsed >= latency/2 && stdErr <= 0.1:
		return true
	case elapsed < 1.5*latency:
		return false
	}
	return stdErr <= 0.05 && s.n >= 30 || s.n >= 2000 || elapsed >= 20*latency && stdErr <= 0.1
}

func (c *controller) setLimit(limit float64, inFlight int64) {
	limit = max(1, min(limit, float64(c.ceiling)))
	if c.window.crowded() && limit > 1.2*c.limit {
		c.skip = int64(limit)
	}
	if limit < 0.85*float64(inFlight) {
		c.skip = inFlight + int64(limit)
	}
	c.limit = limit
}

func (c *controller) learn(s *samples, weight float64) {
	if c.unloaded == 0 {
		weight = 1
	}
	c.unloaded += weight * (s.mean().latency - c.unloaded)
	c.spread += weight * (s.spread() - c.spread)
}

func (c *controller) watch(s *samples, now, inFlight int64) {
	p := s.mean()
	if c.window.crowded() {
		c.trend, c.queueing = samples{}, 0
		if p.latency < 1.3*c.unloaded {
			c.setLimit(2*c.limit, inFlight)
		} else {
			c.startProbe(p, inFlight)
		}
		return
	}
	if c.unloaded == 0 {
		c.learn(s, 1)
	}
	if c.trend.n == 0 {
		c.trendStart = c.window.start
	}
	c.trend.merge(s)
	if slope, stdErr := c.trend.slope(); float64(now-c.trendStart) >= 4*p.latency && (stdErr <= 0.15 || c.trend.n >= 5000) {
		switch {
		case slope < 0.25 || c.trend.mean().latency < c.unloaded:
			c.learn(&c.trend, 0.5)
			c.queueing = 0
		case slope > 0.5 && p.latency > 1.4*c.unloaded:
			c.queueing++
		default:
			c.queueing = 0
		}
		c.trend = samples{}
	}
	busy := min(p.inFlight, p.throughput()*c.unloaded)
	if (c.queueing >= 2 || now-c.heldAt < 30e9 && p.latency > 1.4*c.unloaded) && p.inFlight > target(busy) {
		c.trend, c.queueing = samples{}, 0
		c.startProbe(p, inFlight)
		return
	}
	if loose := guard(busy); loose > c.limit {
		c.limit = min(loose, 1.5*c.limit)
	} else {
		c.limit += (loose - c.limit) * min(1, float64(now-c.window.start)/15e9)
	}
}

func (c *controller) startProbe(p point, inFlight int64) {
	c.phase, c.probe = probing, probe{before: p, throughput: p.throughput(), from: c.limit}
	c.cut(p, 0.3, inFlight)
}

func (c *controller) cut(p point, deepest float64, inFlight int64) {
	share := 0.6
	if c.unloaded > 0 {
		share = min(max(0.92*c.unloaded/p.latency, deepest), 0.72)
	}
	c.setLimit(math.Floor(share*p.inFlight), inFlight)
	c.skip = inFlight + int64(c.limit)
}

func (c *controller) judgeProbe(s *samples, now, inFlight int64) {
	p, pr := s.mean(), &c.probe
	before := pr.before
	pr.before, pr.throughput = p, max(pr.throughput, p.throughput())
	fell, cut := math.Log(before.latency/p.latency), math.Log(before.inFlight/p.inFlight)
	followed := cut > 0.1 && fell > 0.6*cut
	pr.followed = pr.followed || followed
	noise := 1 + 0.03 + 1.5*s.spread()/math.Sqrt(s.n)
	switch {
	case p.latency < c.unloaded*noise && p.latency > c.unloaded/noise:
		c.learn(s, 0.5)
	case followed && c.limit > 1 && c.window.crowded():
		pr.doubts = 0
		c.cut(p, 0.5, inFlight)
		return
	case p.latency < c.unloaded || c.unloaded == 0:
		c.learn(s, 1)
	case pr.routine && pr.from > 0.85*target(c.capacity):
	case pr.doubts == 0 || pr.doubts < 4 && math.Abs(fell) > math.Log(noise)*1.5:
		pr.doubts++
		return
	default:
		c.learn(s, 1)
	}
	if !pr.followed && !c.overloaded {
		c.phase = watching
		c.setLimit(max(pr.from, 2*c.limit), inFlight)
		return
	}
	c.phase, c.overloaded = holding, true
	c.capacity = pr.throughput * c.unloaded
	c.setLimit(target(c.capacity), inFlight)
	period := probePeriod
	for float64(period) < 8*max(4*c.unloaded, 100/pr.throughput) {
		period *= 2
	}
	c.nextProbe = now - now%period + period
}

func (c *controller) hold(p point, now, inFlight int64) {
	capacity, crowded := p.throughput()*c.unloaded, c.window.crowded()
	c.heldAt = now
	switch {
	case p.latency < 1.1*c.unloaded && !crowded:
		c.phase, c.overloaded = watching, false
		c.limit *= 1.3
	case target(capacity) < 0.72*p.inFlight:
		c.startProbe(p, inFlight)
	case p.latency < 1.05*c.unloaded:
		c.setLimit(max(1.25*c.limit, target(capacity)), inFlight)
	case now >= c.nextProbe:
		c.phase = probing
		c.probe = probe{before: p, throughput: p.throughput(), from: c.limit, routine: true, until: c.nextProbe + 2*clockSkew}
		c.notUntil = c.nextProbe + clockSkew
		c.setLimit(0.96*min(capacity, c.limit/target(capacity)*capacity), inFlight)
		c.skip = inFlight + int64(c.limit)
	case crowded:
		c.setLimit(max(0.8*target(c.capacity), c.limit+0.5*(target(capacity)-c.limit)), inFlight)
	}
}
