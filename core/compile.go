package core

import (
	"cmp"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/pathmatch"
	"github.com/sluice/sluice/core/internal/table"
)

// A rule is a Rule made ready for calls. It lives as long as some source publishes the
// same rule.
type rule struct {
	header
	spec     compilable // with its defaults filled in; nil for the stand-in of custom checks
	identity uint64
	cause    uint8
	loadedBy uint64 // the last load that found it in force; guarded by Engine.mu

	steps []call.Step
	*extras

	// An edited rule takes these over.
	blocks  *blockCount
	matched atomic.Bool

	loggedIdle atomic.Bool
}

// extras are the parts that a plain limit does not have. A document may hold
// hundreds of thousands of those, so they all share noExtras.
type extras struct {
	pattern *pathmatch.Pattern // if the resource is one
	group   *pathGroup         // if the rule is an API group

	firstSteps   []call.Step // they run before the steps of every rule
	relatedSteps []call.Step // for the resource in needs.Related
	needs        call.Needs
	readsHost    bool

	budget   Budget
	unshared string // why a rule that asks to be shared has no budget

	// state is what the rule has counted, which an edited rule takes over. Each
	// element is a pointer, and of a different type.
	state []any
}

// noExtras is never written to: a rule has extras of its own while it is compiled.
var noExtras = new(extras)

// NoteMatch records that the rule has applied to a call.
func (r *rule) NoteMatch() {
	if !r.matched.Load() {
		r.matched.Store(true)
	}
}

func (r *rule) unshare() {
	if r.budget != nil {
		r.budget.Release()
	}
}

// ruleOf returns the rule that a step came from.
func ruleOf(step *call.Step) *rule {
	r, _ := step.Rule.(*rule)
	return r
}

// A compiler makes the steps of one rule.
type compiler struct {
	*Engine
	rule     *rule
	replaced *rule // whose state it takes over, or nil
}

func (c *compiler) compile() (err error) {
	r := c.rule
	if r.blocks = new(blockCount); c.replaced != nil {
		r.matched.Store(c.replaced.matched.Load())
		if r.mode == c.replaced.mode { // "refused" and "would have refused" are not added up
			r.blocks = c.replaced.blocks
		}
	}
	if r.mode == Off {
		return nil
	}
	if r.regex {
		if r.pattern, err = pathmatch.Regex(r.resource); err != nil {
			return err
		}
	}
	c.share()
	return r.spec.compile(c)
}

// share gives a rule that asks for it a budget in the cluster, or notes why it has none.
func (c *compiler) share() {
	r := c.rule
	spec, ok := r.spec.(shareable)
	if !ok || !r.shared.valid() {
		return
	}
	switch limit, possible := spec.sharedLimit(); {
	case !possible:
		r.unshared = "a limit on a related resource cannot be shared"
	case c.cluster == nil:
		r.unshared = "the engine has no cluster"
	default:
		r.budget = c.cluster.Share(limit)
	}
}

// add appends a step to the plans of the rule's resources.
func (c *compiler) add(step call.Step) { c.rule.steps = append(c.rule.steps, c.own(step)) }

// own marks a step as the rule's.
func (c *compiler) own(step call.Step) call.Step {
	step.Rule, step.Cause, step.Shadow = c.rule, c.rule.cause, c.rule.mode == Shadow
	return step
}

// replacedState returns the state of type T of the rule that is being replaced, or nil.
func replacedState[T any](c *compiler) *T {
	if c.replaced != nil {
		for _, state := range c.replaced.state {
			if state, ok := state.(*T); ok {
				return state
			}
		}
	}
	return nil
}

// keepState records state as the rule's, for its own successor, and returns it.
func keepState[T any](c *compiler, state *T) *T {
	c.rule.state = append(c.rule.state, state)
	return state
}

// A store is a rule's table of states, one for each key, with the policy that bounds it.
type store[S comparable] struct {
	table  *table.Table[S]
	policy table.Policy[S]
}

// newStore returns the rule's store of states of type S. If the rule replaces one that
// had such a table, they share it: calls under either rule then spend the same counts.
func newStore[S comparable](c *compiler, manyKeys bool, room int, weigh func(key uint64, state *S, now int64) table.Weight) store[S] {
	states := replacedState[table.Table[S]](c)
	if states == nil {
		states = table.New[S](manyKeys)
	}
	return store[S]{keepState(c, states), table.Policy[S]{Room: cmp.Or(room, c.room), Weigh: weigh, Evictions: &c.path.Evictions}}
}

// lock returns a key's state for a check, or nil if the check must answer Contended.
func (s *store[S]) lock(c *call.Call, key uint64) *S {
	shard := s.table.Shard(key)
	if !c.Lock(&shard.Mutex) {
		return nil
	}
	return shard.Get(key, c.Now, &s.policy)
}

// locked returns the state of a key that the call has locked.
func (s *store[S]) locked(c *call.Call, key uint64) *S {
	return s.table.Shard(key).GetAgain(key, c.Now, &s.policy)
}

// update runs f on a key's state, for a caller that holds no lock.
func (s *store[S]) update(key uint64, now int64, f func(*S)) {
	shard := s.table.Shard(key)
	shard.Mutex.Lock()
	defer shard.Mutex.Unlock()
	f(shard.Get(key, now, &s.policy))
}

// The answers that carry no figures.
var (
	skipped   = call.Answer{Verdict: call.Skip}
	unsure    = call.Answer{Verdict: call.Unsure}
	contended = call.Answer{Verdict: call.Contended}
	ended     = call.Answer{Verdict: call.Ended}
)
