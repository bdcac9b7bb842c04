package call

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/core/internal/meter"
)

// A Target is one resource of a call.
type Target struct {
	Resource *Resource
	name     string
	plan     *Plan // nil if the call only reads the resource's meter

	meters       *meter.Set
	places       [counters]int32 // of its meters in the set
	defaultMeter *meter.Meter    // Resource.defaultMeter, as it was when the meters were found
}

// Meter returns the hold on one of the resource's meters. An entrance that has no
// meter of its own is the only one so far, so the resource's serves.
func (t *Target) Meter(counter Counter) *meter.Hold { return t.meters.At(t.places[counter%counters]) }

// Related returns the hold on the meter of a resource in [Needs.Related], or nil if
// that has had no call.
func (c *Call) Related(hash uint64) *meter.Hold {
	if c.targets[0].Resource.Hash == hash {
		return c.targets[0].Meter(OfResource)
	}
	i, ok := slices.BinarySearchFunc(c.byHash, hash, func(t *Target, hash uint64) int { return cmp.Compare(t.Resource.Hash, hash) })
	if !ok {
		return nil
	}
	return c.byHash[i].Meter(OfResource)
}

func (c *Call) addTarget(name string) *Target {
	n := len(c.targets)
	if n == cap(c.targets) {
		c.targets = append(c.targets, Target{})
	}
	c.targets = c.targets[:n+1] // what an earlier call left there is overwritten as needed
	t := &c.targets[n]
	t.name, t.meters = name, &c.meters
	return t
}

// Prepare reads the clock, and finds the call's steps and meters.
func (c *Call) Prepare() {
	c.rules, c.Now = c.Path.rules.Load(), c.Path.Now()
	c.own, c.Timeout, c.stream, c.timed = len(c.targets), 0, 0, false
	for i := range c.own {
		t := &c.targets[i]
		t.Resource = c.Path.resource(t.name, c.Now)
		plan := t.Resource.planUnder(c.rules, t.name)
		t.plan = plan
		if plan.needs != nil {
			c.provide(plan.needs)
		}
	}
	c.steps, c.byHash = c.targets[0].plan.stepsFor(c.Origin, &c.callerSteps), c.byHash[:0]
	if len(c.targets) > 1 {
		c.mergeTargets()
	}
	c.findMeters()
}

func (c *Call) provide(needs *Needs) {
	c.Timeout, c.stream = Shortest(c.Timeout, needs.Timeout), needs.Stream
	c.timed = c.timed || needs.Timed || c.Inbound && needs.TimedInbound
	for _, name := range needs.Related {
		if res, ok := c.Path.resources.index.Load(c.Path.Hash(name)); ok {
			t := c.addTarget(name)
			t.Resource, t.plan = res, nil
		}
	}
}

// mergeTargets puts the steps of several resources in the order of checking, and
// the resources in the order of locking.
func (c *Call) mergeTargets() {
	steps := c.allSteps[:0]
	steps = append(steps, c.steps...)
	for i := 1; i < c.own; i++ {
		for _, s := range c.targets[i].plan.stepsFor(c.Origin, &c.callerSteps) {
			if s.target = int32(i); !s.Inbound {
				steps = append(steps, s)
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b boundStep) int { return cmp.Compare(a.Cause, b.Cause) })
	c.steps, c.allSteps = steps, steps

	for i := range c.targets {
		c.byHash = append(c.byHash, &c.targets[i])
	}
	slices.SortStableFunc(c.byHash, func(a, b *Target) int { return cmp.Compare(a.Resource.Hash, b.Resource.Hash) })
	c.byHash = slices.CompactFunc(c.byHash, func(a, b *Target) bool { return a.Resource.Hash == b.Resource.Hash })
}

// findMeters lists the meters that the call is counted in or reads. Their order is the
// same for all calls: inbound, and then each resource by hash, followed by its branches.
// Finding one may evict others, so nothing may be locked.
func (c *Call) findMeters() {
	c.meters.Reset()
	if c.Inbound {
		c.meters.Add(&c.Path.inbound, meter.Counted)
	}
	if len(c.byHash) == 0 {
		c.addMeters(&c.targets[0], meter.Counted)
	}
	for _, t := range c.byHash {
		switch {
		case t == &c.targets[0]:
			c.addMeters(t, meter.Counted)
		case t.plan != nil:
			c.addMeters(t, meter.Joined)
		default:
			t.places[OfResource] = c.meters.Add(&t.Resource.meter, meter.OnlyRead)
		}
	}
}

func (c *Call) addMeters(t *Target, as meter.Role) {
	res := t.Resource
	own := c.meters.Add(&res.meter, as)
	entrance := own
	if t.places[OfResource] = own; c.Origin != "" {
		t.places[OfOrigin] = c.addBranch(res, OfOrigin, c.Origin)
	}
	if c.Entrance != "" && res.defaultMeter.Load() == nil {
		res.splitDefault()
	}
	if t.defaultMeter = res.defaultMeter.Load(); c.Entrance != "" {
		entrance = c.addBranch(res, OfEntrance, c.Entrance)
	} else if t.defaultMeter != nil {
		entrance = c.meters.Add(t.defaultMeter, meter.Nested)
	}
	t.places[OfEntrance], t.places[OfWeb] = entrance, entrance
	if c.Web && t.plan.readsWeb && c.Entrance != WebEntrance {
		t.places[OfWeb] = c.addBranch(res, OfEntrance, WebEntrance)
	}
}

func (c *Call) addBranch(res *Resource, counter Counter, name string) (place int32) {
	return c.meters.Add(&c.Path.branch(res, counter, name, c.Now).meter, meter.Nested)
}
