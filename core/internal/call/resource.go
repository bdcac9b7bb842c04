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
	// defaultMeter counts the calls through the default entrance. It is nil as long as there
	// are no others, since meter then serves. It is set while meter is gathered and locked.
	defaultMeter atomic.Pointer[meter.Meter]
	meter        meter.Meter

	Name     string // clipped, unless a rule spells it out
	Hash     uint64 // of the whole name
	salt     uint32 // tells its branches from those of an earlier resource of that name
	branches atomic.Int32
	cache    [3]atomic.Pointer[branch]
}

// resource returns the resource of that name, which may be new.
func (p *Path) resource(name string, now int64) *Resource {
	if res := p.cache[cacheSlot(name)].Load(); res != nil && res.Name == name {
		return res
	}
	return p.lookUp(name, now)
}

func (p *Path) lookUp(name string, now int64) *Resource {
	hash := p.Hash(name)
	if res, ok := p.resources.index.Load(hash); ok {
		return res
	}
	return p.addResource(name, hash, now)
}

func (p *Path) addResource(name string, hash uint64, now int64) *Resource {
	return p.resources.add(hash, now, func() *Resource {
		res := &Resource{Name: strings.Clone(name), Hash: hash, salt: rand.Uint32()}
		res.meter.Init()
		switch slot := &p.cache[cacheSlot(name)]; {
		case p.rules.Load().Names(name):
			slot.Store(res)
		case len(name) <= longestName:
			slot.CompareAndSwap(nil, res)
		default:
			res.Name = Clip(name)
		}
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

// splitDefault gives the default entrance a meter of its own, before the first call
// through a named one: all calls so far came through the default.
func (res *Resource) splitDefault() {
	res.meter.Inspect(0, func(exact meter.Exact) { res.defaultMeter.CompareAndSwap(nil, exact.Clone()) })
}

func (res *Resource) totals(defaultEntrance bool) (totals Totals) {
	if defaultMeter := res.defaultMeter.Load(); defaultEntrance && defaultMeter != nil {
		defaultMeter.InspectUnder(&res.meter, 0, totals.read)
	} else {
		res.meter.Inspect(0, totals.read)
	}
	return totals
}

func (res *Resource) weigh(p *Path, now int64) (weight table.Weight) {
	if res.branches.Load() > 0 || res.meter.Busy(now) || p.rules.Load().Names(res.Name) {
		return table.Pinned
	}
	res.meter.Inspect(now, func(exact meter.Exact) { weight = weighMeter(exact) })
	return weight
}

func (res *Resource) retire(p *Path) (retired bool) {
	res.meter.Inspect(0, func(exact meter.Exact) { retired = res.branches.Load() == 0 && exact.Retire() })
	if retired {
		p.cache[cacheSlot(res.Name)].CompareAndSwap(res, nil)
	}
	return retired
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
	slot := res.cacheSlotOf(counter, name)
	if b := slot.Load(); b != nil && b.name == name && b.counter == counter {
		return b
	}
	key := Combine(Combine(res.Hash, uint64(res.salt)<<8|uint64(counter)), p.Hash(name))
	if b, ok := p.branches.index.Load(key); ok {
		return b
	}
	return p.branches.add(key, now, func() *branch {
		b := &branch{resource: res, name: strings.Clone(name), counter: counter}
		b.meter.Init()
		res.branches.Add(1)
		slot.CompareAndSwap(nil, b)
		return b
	})
}

func (res *Resource) cacheSlotOf(counter Counter, name string) *atomic.Pointer[branch] {
	return &res.cache[(cacheSlot(name)+uint8(counter))%uint8(len(res.cache))]
}

func (b *branch) totals() (totals Totals) {
	b.meter.InspectUnder(&b.resource.meter, 0, totals.read)
	return totals
}

func (b *branch) weigh(p *Path, now int64) (weight table.Weight) {
	rules, res := p.rules.Load(), b.resource
	if b.meter.Busy(now) || rules.Names(res.Name) && res.planUnder(rules, res.Name).names(b.counter, b.name) {
		return table.Pinned
	}
	b.meter.InspectUnder(&res.meter, now, func(exact meter.Exact) { weight = weighMeter(exact) })
	return weight
}

func (b *branch) retire(*Path) (retired bool) {
	b.meter.InspectUnder(&b.resource.meter, 0, func(exact meter.Exact) { retired = exact.Retire() })
	if retired {
		b.resource.cacheSlotOf(b.counter, b.name).CompareAndSwap(b, nil)
		b.resource.branches.Add(-1)
	}
	return retired
}
