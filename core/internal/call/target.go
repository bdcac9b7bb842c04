package call

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/core/internal/meter"
)

// A Target is one resource of a call, with the meters that the call is counted in.
type Target struct {
	Resource *Resource
	name     string
	plan     *Plan // nil if the call only reads the resource's meter

	branches [counters - 1]*branch
	found    uint8 // how many of branches are set

	holds [counters]meter.Hold // the resource's first
	held  uint8                // how many of holds are taken
	place [counters]uint8      // of each counter in holds
}

// Meter returns the hold on one of the resource's meters. An entrance that has no
// meter of its own is the only one so far, so the resource's serves.
func (t *Target) Meter(counter Counter) *meter.Hold {
	return &t.holds[t.place[counter%counters]%uint8(counters)]
}

// Related returns the hold on the meter of a resource in [Needs.Related], or nil if
// that has had no call.
func (c *Call) Related(hash uint64) *meter.Hold {
	i, ok := slices.BinarySearchFunc(c.order, hash, func(t *Target, hash uint64) int { return cmp.Compare(t.Resource.Hash, hash) })
	if !ok {
		return nil
	}
	return &c.order[i].holds[0]
}

func (c *Call) addTarget(name string) *Target {
	n := len(c.targets)
	c.targets = slices.Grow(c.targets, 1)[:n+1] // what an earlier call left there is overwritten as needed
	t := &c.targets[n]
	t.name = name
	return t
}

// prepare finds the call's meters and steps.
func (c *Call) prepare() {
	c.Now = c.Path.Now()
	c.own, c.Timeout = len(c.targets), 0
	for i := range c.own {
		t := &c.targets[i]
		t.Resource = c.Path.resource(t.name, c.Now)
		t.plan = t.Resource.planUnder(c.rules, t.name)
		c.findBranches(t)
		c.Timeout = Shortest(c.Timeout, t.plan.Timeout)
		for _, name := range t.plan.Related {
			c.addRelated(name)
		}
	}

	c.order, c.steps = c.order[:0], c.steps[:0]
	for i := range c.targets {
		t := &c.targets[i]
		c.order = append(c.order, t)
		if t.plan != nil {
			c.steps = t.plan.appendSteps(c.steps, t, c.Origin)
		}
	}
	if len(c.targets) > 1 {
		slices.SortStableFunc(c.steps, func(a, b boundStep) int { return cmp.Compare(a.Cause, b.Cause) })
		slices.SortStableFunc(c.order, func(a, b *Target) int { return cmp.Compare(a.Resource.Hash, b.Resource.Hash) })
		c.order = slices.CompactFunc(c.order, func(a, b *Target) bool { return a.Resource.Hash == b.Resource.Hash })
	}
}

func (c *Call) addRelated(name string) {
	if res, ok := c.Path.resources.index.Load(c.Path.Hash(name)); ok {
		t := c.addTarget(name)
		t.Resource, t.plan, t.found = res, nil, 0
	}
}

// findBranches may evict other meters, so no hold may be taken.
func (c *Call) findBranches(t *Target) {
	t.found, t.place = 0, [counters]uint8{}
	if c.Origin != "" {
		t.place[OfOrigin] = c.addBranch(t, OfOrigin, c.Origin)
	}
	if c.Entrance != "" {
		t.place[OfEntrance] = c.addBranch(t, OfEntrance, c.Entrance)
	}
	if t.plan.readsWeb {
		if t.place[OfWeb] = t.place[OfEntrance]; c.Web && c.Entrance != WebEntrance {
			t.place[OfWeb] = c.addBranch(t, OfEntrance, WebEntrance)
		}
	}
}

func (c *Call) addBranch(t *Target, counter Counter, name string) (place uint8) {
	t.branches[t.found] = c.Path.branch(t.Resource, counter, name, c.Now)
	t.found++
	return t.found
}

// lock takes a hold on each meter that the call is counted in or reads. The order is
// the same for all calls: inbound, the resources by hash, and last the steps' own state.
func (c *Call) lock() {
	for !c.tryLock() {
		c.unlock()
		for _, t := range c.order {
			if t.Resource = c.Path.resource(t.name, c.Now); t.plan != nil {
				c.findBranches(t)
			}
		}
	}
	c.locks.Resume()
}

// tryLock reports false if a meter has been evicted since it was found, or if the holds
// must be exact. Either way the caller must unlock what has been taken so far.
func (c *Call) tryLock() bool {
	c.locked = true
	if c.Inbound {
		c.hold(&c.inbound, &c.Path.inbound, c.Now)
	}
	for _, t := range c.order {
		if !c.lockTarget(t, c.Now) {
			return false
		}
	}
	return true
}

func (c *Call) hold(h *meter.Hold, m *meter.Meter, now int64) {
	if c.exact {
		h.LockExact(m, now)
	} else {
		h.Lock(m, now, &c.seat)
	}
}

func (c *Call) lockTarget(t *Target, now int64) bool {
	res, own := t.Resource, &t.holds[0]
	c.hold(own, &res.meter, now)
	t.held = 1
	ok := !own.Retired()
	for _, b := range t.branches[:t.found] {
		h := &t.holds[t.held]
		h.LockUnder(own, &b.meter, now, &c.seat)
		t.held++
		ok = ok && !h.Retired()
	}
	switch {
	case t.plan == nil:
	case c.Entrance == "" && res.unnamed != nil:
		t.holds[t.held].LockUnder(own, res.unnamed, now, &c.seat)
		t.place[OfEntrance] = t.held
		t.held++
	case c.Entrance != "" && res.unnamed == nil:
		// The first named entrance: all calls so far came through the default one.
		exact, isExact := own.Exact()
		if !isExact {
			c.exact = true
			return false
		}
		res.unnamed = exact.Clone()
	}
	return ok
}

func (t *Target) unlock() {
	for ; t.held > 0; t.held-- {
		t.holds[t.held-1].Unlock()
	}
}

func (c *Call) unlock() {
	c.locks.Unlock()
	for _, t := range c.order {
		t.unlock()
	}
	if c.Inbound {
		c.inbound.Unlock()
	}
	c.locked = false
}
