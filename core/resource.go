package core

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/hot"
	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/table"
)

// A resource is what the engine knows of one name. It outlives every load.
type resource struct {
	table.Mark
	plan   atomic.Pointer[plan]
	engine *Engine
	name   string
	hash   uint64

	// unnamed counts the calls through the default entrance. It is nil as long
	// as there are no others, since meter then serves. It is set under an exact
	// hold of meter, and may be read under any.
	unnamed *meter.Meter
	meter   meter.Meter
	held    hot.Held // guarded by an exact hold of meter

	planning sync.Mutex
}

// bookmarks are shortcuts to resources that rules name, which are never evicted. A
// name's bookmark follows from a few of its bytes, which costs far less than a hash;
// the first name to come keeps it, until the next load.
type bookmarks [256]atomic.Pointer[resource]

func (s *bookmarks) of(name string) *atomic.Pointer[resource] {
	if name == "" {
		return &s[0]
	}
	n := len(name)
	return &s[byte(n)*29+name[n-1]*7+name[n/2]*3+name[n*3/4]]
}

// resource returns the resource of that name, which may be new.
func (e *Engine) resource(name string) *resource {
	bookmark := e.rules.Load().bookmarks.of(name)
	marked := bookmark.Load()
	if marked != nil && marked.name == name {
		return marked
	}
	res := e.lookUp(name)
	if marked == nil && res.currentPlan().named {
		bookmark.Store(res)
	}
	return res
}

func (e *Engine) lookUp(name string) *resource {
	if res, ok := e.resources.Find(name); ok {
		res.Touch()
		return res
	}
	res := &resource{engine: e, name: strings.Clone(name), hash: maphash.String(e.seed, name)}
	res.meter.Init()
	return e.resources.Add(res.name, len(name)+res.replan().bulk(), res)
}

// currentPlan returns the resource's plan under the rules now in force.
func (res *resource) currentPlan() *plan {
	if p := res.plan.Load(); res.engine.inForce(p) {
		return p
	}
	return res.replan()
}

func (e *Engine) inForce(p *plan) bool { return p.version.Load() == e.rules.Load().version }

// replan binds the rules in force to the resource. Doing that on a resource's
// next call keeps a load from visiting every name that was ever seen.
func (res *resource) replan() *plan {
	res.planning.Lock()
	defer res.planning.Unlock()
	set, p := res.engine.rules.Load(), res.plan.Load() // nil while the resource is being made
	if p != nil && p.version.Load() == set.version {
		return p
	}
	var room [8]*rule
	switch rules := set.appendRules(room[:0], res.name); {
	case len(rules) == len(set.system):
		p = set.unruled
	case p != nil && p.has(rules):
		p.version.Store(set.version)
	default:
		p = newPlan(res, rules, p)
		p.version.Store(set.version)
	}
	res.plan.Store(p)
	return p
}

func (res *resource) Rank() table.Rank {
	if _, named := res.engine.rules.Load().named[res.name]; named {
		return table.Named
	}
	if res.currentPlan().ownsState() {
		return table.Governed
	}
	return table.Spare
}

func (res *resource) Retire() bool { return res.meter.Retire() }

// A branch counts a resource's calls from one origin, or through one entrance.
type branch struct {
	table.Mark
	engine   *Engine
	resource string
	name     string
	counter  counter
	meter    meter.Meter
}

type branchKey struct {
	scope uint64 // the resource's hash plus the counter
	name  string
}

func (res *resource) branch(counter counter, name string) *branch {
	e, scope := res.engine, res.hash+uint64(counter)
	if b, ok := e.branches.Find(branchKey{scope, name}); ok {
		b.Touch()
		return b
	}
	b := &branch{engine: e, resource: res.name, name: strings.Clone(name), counter: counter}
	b.meter.Init()
	return e.branches.Add(branchKey{scope, b.name}, len(res.name)+len(name), b)
}

func (b *branch) Rank() table.Rank {
	res, ok := b.engine.resources.Find(b.resource)
	if !ok {
		return table.Spare
	}
	p := res.currentPlan()
	named := b.counter == ofEntrance && p.entrances[b.name] || b.counter == ofOrigin && p.callers[b.name] != nil
	switch {
	case named && res.Rank() == table.Named:
		return table.Named
	case named || b.counter == ofOrigin && len(p.others) > len(p.anonymous):
		return table.Governed
	default:
		return table.Spare
	}
}

func (b *branch) Retire() bool { return b.meter.Retire() }
