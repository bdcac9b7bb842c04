package call

import "github.com/sluice/sluice/core/internal/meter"

// lock takes the call's locks in the order that all calls keep: its lane, its meters, and
// last the steps' own state.
func (c *Call) lock() {
	lane := c.ticket.lane
	if !lane.TryLock() {
		lane.Lock()
		c.crowded = true
	}
	if obstacle := c.meters.Lock(lane, c.Now, c.exact); obstacle != nil || c.defaultWasSplit() {
		c.relock(obstacle, c.Now)
	}
	c.locked = true
	c.locks.Resume()
}

// relock is for a call that has its lane, and either could not lock its meters because of
// obstacle, or has locked meters that are no longer the right ones. It finds them again,
// and returns with the lane and the meters locked.
func (c *Call) relock(obstacle *meter.Meter, now int64) {
	for lane := c.ticket.lane; ; {
		c.meters.Unlock(lane)
		if lane.Unlock(); obstacle != nil {
			obstacle.Gather()
		}
		for i := range c.targets {
			t := &c.targets[i]
			t.Resource = c.Path.resource(t.name, c.Now) // it may have been evicted
		}
		c.findMeters()
		lane.Lock()
		if obstacle = c.meters.Lock(lane, now, c.exact); obstacle == nil && !c.defaultWasSplit() {
			return
		}
	}
}

// defaultWasSplit reports whether [Resource.splitDefault] has run since the call's meters were
// found. The call must then find them again: the new meter began as a copy of the resource's,
// so it counts this call too, and must also count its end.
func (c *Call) defaultWasSplit() bool {
	own := c.targets[:c.own]
	for i := range own {
		if own[i].defaultMeter != own[i].Resource.defaultMeter.Load() {
			return true
		}
	}
	return false
}

func (c *Call) unlock() {
	lane := c.ticket.lane
	c.locked = false
	c.locks.Unlock()
	c.meters.Unlock(lane)
	lane.Unlock()
}
