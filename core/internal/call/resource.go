package call

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/table"
)

// A Resource is the counts of one name. It outlives every load.
type Resource struct {
	plan atomic.Pointer[Plan] // may be stale or nil
	// unnamed counts the calls through the default entrance. It is nil as long as there
	// are no others, since meter then serves. It is set under an exact hold of meter.
	unnamed *meter.Meter
	meter   meter.Meter

	Name     string // clipped, unless a rule spells it out
	Hash     uint64 // of the whole name
	salt     uint64 // tells its branches from those of an earlier resource of that name
	branches atomic.Int32
}

// resource returns the resource of that name, which may be new.
func (p *Path) resource(name string, now int64) *Resource {
	hash := p.Hash(name)
	if res, ok := p.resources.index.Load(hash); ok {
		return res
	}
	return p.addResource(name, hash, now)
}

func (p *Path) addResource(name string, hash uint64, now int64) *Resource {
	if !p.rules.Load().Names(name) {
		name = Clip(name)
	}
	return p.resources.add(hash, now, func() *Resource {
		res := &Resource{Name: strings.Clone(name), Hash: hash, salt: rand.Uint64()}
		res.meter.Init()
		return res
	})
}

// planUnder returns the resource's plan. Making that on a resource's next call keeps
// a load from visiting every name that was ever seen.
func (res *Resource) planUnder(rules *rules, name string) *Plan {
	if plan := res.plan.Load(); plan != nil && plan.version == rules.version {
		return plan
	}
	return res.replan(rules, name)
}

func (res *Resource) replan(rules *rules, name string) *Plan {
	plan := rules.Plan(name)
	res.plan.Store(plan) // if a newer one is lost here, the next call makes it again
	return plan
}

func (res *Resource) totals(defaultEntrance bool) Totals {
	var own meter.Hold
	own.LockExact(&res.meter, 0)
	defer own.Unlock()
	h := own
	if defaultEntrance && res.unnamed != nil {
		h.Borrow(res.unnamed, 0)
	}
	exact, _ := h.Exact()
	return totalsOf(exact)
}

func (res *Resource) weigh(p *Path, now int64) table.Weight {
	if res.branches.Load() > 0 || p.rules.Load().Names(res.Name) {
		return table.Pinned
	}
	var h meter.Hold
	h.Lock(&res.meter, now, new(meter.Seat))
	defer h.Unlock()
	return weighMeter(&h)
}

func (res *Resource) retire() bool {
	var h meter.Hold
	h.LockExact(&res.meter, 0)
	defer h.Unlock()
	exact, _ := h.Exact()
	return res.branches.Load() == 0 && exact.Retire()
}

// A branch counts a resource's calls from one origin, or through one entrance. Its
// meter is used only under a hold on the resource's.
type branch struct {
	meter    meter.Meter
	resource *Resource
	name     string
	counter  Counter
}

// branch returns a resource's branch of that name, which may be new.
func (p *Path) branch(res *Resource, counter Counter, name string, now int64) *branch {
	key := Combine(res.salt+uint64(counter), p.Hash(name))
	if b, ok := p.branches.index.Load(key); ok {
		return b
	}
	return p.branches.add(key, now, func() *branch {
		b := &branch{resource: res, name: strings.Clone(name), counter: counter}
		b.meter.Init()
		res.branches.Add(1)
		return b
	})
}

// inspect calls look with a hold on the branch's meter.
func (b *branch) inspect(now int64, exact bool, look func(*meter.Hold)) {
	var (
		parent, own meter.Hold
		seat        meter.Seat
	)
	if exact {
		parent.LockExact(&b.resource.meter, now)
	} else {
		parent.Lock(&b.resource.meter, now, &seat)
	}
	defer parent.Unlock()
	own.LockUnder(&parent, &b.meter, now, &seat)
	defer own.Unlock()
	look(&own)
}

func (b *branch) totals() (totals Totals) {
	b.inspect(0, true, func(h *meter.Hold) {
		exact, _ := h.Exact()
		totals = totalsOf(exact)
	})
	return totals
}

func (b *branch) weigh(p *Path, now int64) (weight table.Weight) {
	rules, res := p.rules.Load(), b.resource
	if rules.Names(res.Name) && res.planUnder(rules, res.Name).names(b.counter, b.name) {
		return table.Pinned
	}
	b.inspect(now, false, func(h *meter.Hold) { weight = weighMeter(h) })
	return weight
}

func (b *branch) retire() (retired bool) {
	b.inspect(0, false, func(h *meter.Hold) {
		exact, ok := h.Exact()
		retired = ok && exact.Retire()
	})
	if retired {
		b.resource.branches.Add(-1)
	}
	return retired
}
