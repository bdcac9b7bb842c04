package call

import (
	"context"
	"hash/maphash"
	"iter"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/tally"
)

// A Clock stands in for real time.
type Clock interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
}

// A Planner is one version of the rules.
type Planner interface {
	// Plan returns the plan of a resource.
	Plan(resource string) *Plan
	// Names reports whether a rule spells out a resource's name.
	Names(resource string) bool
}

type rules struct {
	Planner
	version uint64
}

// A Path is what all the calls of one engine share. It is safe for concurrent use.
type Path struct {
	Seed      maphash.Seed
	Evictions tally.Counter // of live state, in any table of the engine

	rules     atomic.Pointer[rules]
	lanes     *meter.Lanes
	resources directory[*Resource]
	cache     [256]atomic.Pointer[Resource]
	branches  directory[*branch]

	// The real clock is a wall reading at the start plus monotonic time since.
	clock        Clock
	started      time.Time
	startedNanos int64

	_             [64]byte // every inbound call writes to what follows
	inbound       meter.Meter
	responseTimes [len(ResponseTimeBounds) + 1]tally.Counter
}

// NewPath returns a path that keeps live counts for at least room resources, and
// as many of their origins and entrances. A nil clock is the real one. Set its rules before use.
func NewPath(clock Clock, room int) *Path {
	p := &Path{Seed: maphash.MakeSeed(), clock: clock, started: time.Now()}
	p.startedNanos = p.started.UnixNano()
	p.lanes = meter.NewLanes(p.RealTime()) // a replay must give the same verdicts each time
	p.inbound.InitTimed()
	p.resources.init(p, room)
	p.branches.init(p, room)
	return p
}

// SetRules swaps the rules. The planner's plans must have that version, which must
// be higher than the last.
func (p *Path) SetRules(version uint64, planner Planner) { p.rules.Store(&rules{planner, version}) }

// DropStalePlans frees the plans of earlier rules, which idle resources would keep alive.
func (p *Path) DropStalePlans() {
	version := p.rules.Load().version
	for res := range p.resources.all() {
		if plan := res.plan.Load(); plan != nil && plan.version != version {
			res.plan.CompareAndSwap(plan, nil)
		}
	}
}

// Hash returns the hash by which a name is known.
func (p *Path) Hash(name string) uint64 { return maphash.String(p.Seed, name) }

// Knows reports whether a resource has had a call, and has not been forgotten since.
func (p *Path) Knows(resource string) bool {
	_, ok := p.resources.index.Load(p.Hash(resource))
	return ok
}

// RealTime reports whether the path runs on the real clock.
func (p *Path) RealTime() bool { return p.clock == nil }

// Now returns the time.
func (p *Path) Now() int64 {
	if p.clock != nil {
		return max(p.clock.Now().UnixNano(), int64(time.Millisecond)) // 0 stands for "never"
	}
	return p.startedNanos + int64(time.Since(p.started))
}

// Sleep returns nil once d has passed, or ctx's error if that ends first.
func (p *Path) Sleep(ctx context.Context, d time.Duration) error {
	if p.clock != nil {
		return p.clock.Sleep(ctx, d)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Totals are all that a meter has counted.
type Totals struct {
	meter.Counts
	Refusals meter.Refusals
}

func (t *Totals) read(exact meter.Exact) { t.Counts, t.Refusals = exact.Totals() }

// Inbound returns the totals of all inbound calls together.
func (p *Path) Inbound() (totals Totals) {
	p.inbound.Inspect(0, totals.read)
	return totals
}

// ResponseTimeBounds are the upper bounds of the buckets of [Path.ResponseTimes].
var ResponseTimeBounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// ResponseTimes returns how many inbound calls fell in each bucket, and last how many took longer.
func (p *Path) ResponseTimes() []int64 {
	counts := make([]int64, len(p.responseTimes))
	for i := range counts {
		counts[i] = p.responseTimes[i].Value()
	}
	return counts
}

// Resources yields the totals of each resource, in no particular order.
func (p *Path) Resources() iter.Seq2[string, Totals] {
	return func(yield func(string, Totals) bool) {
		for res := range p.resources.all() {
			if !yield(res.Name, res.totals(false)) {
				return
			}
		}
	}
}

// A Route is a resource as reached through one entrance.
type Route struct{ Entrance, Resource string }

// Routes yields the totals of each route that has had calls, in no particular order.
func (p *Path) Routes() iter.Seq2[Route, Totals] {
	return func(yield func(Route, Totals) bool) {
		for res := range p.resources.all() {
			if totals := res.totals(true); totals != (Totals{}) && !yield(Route{DefaultEntrance, res.Name}, totals) {
				return
			}
		}
		for b := range p.branches.all() {
			if b.counter == OfEntrance && !yield(Route{b.name, b.resource.Name}, b.totals()) {
				return
			}
		}
	}
}
