package core

import "github.com/sluice/sluice/core/internal/meter"

// findBranches may evict other meters, so no hold may be taken.
func (c *call) findBranches() {
	if c.origin != "" {
		c.from = c.res.branch(ofOrigin, c.origin)
	}
	if c.entrance != "" {
		c.via = c.res.branch(ofEntrance, c.entrance)
	}
	if c.viaWeb != nil {
		c.viaWeb = c.res.branch(ofEntrance, webEntrance)
	}
}

// lockPlan takes the holds, and returns a plan that was in force under them.
func (c *call) lockPlan() *plan {
	for {
		p := c.res.currentPlan()
		if c.viaWeb = nil; c.web && p.readsWeb && c.entrance != webEntrance {
			c.viaWeb = c.res.branch(ofEntrance, webEntrance)
		}
		c.lock()
		if c.engine.inForce(p) && c.res.plan.Load() == p {
			return p
		}
		c.unlock()
	}
}

// lock takes a hold on each meter that the call is counted in.
func (c *call) lock() {
	for !c.tryLock() {
		c.unlock()
		c.res = c.engine.lookUp(c.res.name)
		c.findBranches()
	}
}

// tryLock fails, with holds taken, if one of them is of no use.
func (c *call) tryLock() bool {
	c.locked = true
	if c.inbound {
		c.hold(ofInbound, c.engine.inbound)
	}
	if !c.hold(ofResource, &c.res.meter) || c.from != nil && !c.hold(ofOrigin, &c.from.meter) {
		return false
	}
	return c.holdEntrance() && (c.viaWeb == nil || c.hold(ofWeb, &c.viaWeb.meter))
}

func (c *call) holdEntrance() bool {
	switch unnamed := c.res.unnamed; {
	case c.via == nil:
		return unnamed == nil || c.hold(ofEntrance, unnamed)
	case unnamed == nil:
		// The first named entrance: all calls so far came through the default.
		exact, ok := c.holds[ofResource].Exact()
		if !ok {
			c.sure = true
			return false
		}
		c.res.unnamed = exact.Clone()
	}
	return c.hold(ofEntrance, &c.via.meter)
}

func (c *call) hold(which counter, m *meter.Meter) bool {
	c.holds[which] = c.lockMeter(m)
	return !c.holds[which].Retired()
}

// holdFor returns the hold on the meter that a step reads.
func (c *call) holdFor(s *step) meter.Hold {
	which := s.counter
	if which == ofWeb && c.viaWeb == nil { // it names that entrance itself
		which = ofEntrance
	}
	if !c.holds[which].Held() { // it has had no entrance but the default
		which = ofResource
	}
	return c.holds[which]
}

func (c *call) lockMeter(m *meter.Meter) meter.Hold {
	if c.sure {
		return m.LockExact(c.now)
	}
	return m.Lock(c.now)
}

func (c *call) unlock() {
	for i := range c.holds {
		if c.holds[i].Held() {
			c.holds[i].Unlock()
			c.holds[i] = meter.Hold{}
		}
	}
	c.locked = false
}

// insist lets go of the holds, and makes the next ones exact.
func (c *call) insist() {
	c.unlock()
	c.sure = true
}

func (c *call) canPass() bool {
	for _, h := range &c.holds {
		if h.Held() && !h.CanPass(c.n) {
			return false
		}
	}
	return true
}
