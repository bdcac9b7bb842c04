package core

import (
	"context"
	"fmt"
	"math"

	"github.com/sluice/sluice/core/internal/meter"
)

// Enter asks whether a call to a resource may go ahead. If it may, the caller
// must end it with [Entry.Exit].
//
// A refusal is a [*BlockError], for which errors.Is(err, [ErrBlocked]) holds.
// Enter waits if a queueing rule says so, and returns ctx's error if that ends
// meanwhile. The call inherits the origin and entrance that ctx carries.
func (e *Engine) Enter(ctx context.Context, resource string, options ...CallOption) (entry Entry, err error) {
	res := e.resource(resource)
	inherited, _ := ctx.Value(scopeKey{}).(*scope)
	entry.ctx, entry.start = ctx, e.now()
	if inherited == nil && len(e.checks) == 0 {
		if decided, err := res.tryShortcut(&entry, options); decided {
			return entry, err
		}
	}
	err = res.enter(&entry, inherited, options)
	return entry, err
}

func (res *resource) enter(entry *Entry, inherited *scope, options []CallOption) error {
	var c call // set in place: a literal would be built aside and copied
	c.engine, c.ctx, c.res, c.n, c.now = res.engine, entry.ctx, res, 1, entry.start
	if inherited != nil {
		c.origin, c.entrance, c.web = inherited.origin, inherited.entrance, inherited.web
	}
	if err := c.apply(options); err != nil {
		return err
	}
	entry.web = c.web
	c.findBranches()
	if len(c.engine.checks) > 0 {
		if err := c.runChecks(options); err != nil {
			return err
		}
		entry.start = c.now
	}

	err := c.run(entry, options)
	if c.extra != nil {
		c.finishExtra(entry, err == nil)
	}
	return err
}

// A counter is one of the meters that a call is counted in, in locking order.
type counter uint8

const (
	ofInbound counter = iota
	ofResource
	ofOrigin
	ofEntrance
	ofWeb // the entrance that stands for every HTTP request
	counters
)

// A call is the state of one Enter. It lives on the stack. Its options are
// passed beside it, because as a field they would escape to the heap.
type call struct {
	engine           *Engine
	ctx              context.Context
	origin, entrance string // empty for none, and for the default
	n, now           int64
	inbound, web     bool

	res          *resource
	from, via    *branch // the origin's and the entrance's
	viaWeb       *branch // only if a rule reads it
	holds        [counters]meter.Hold
	locked, sure bool // whether the holds are taken, and must be exact
	err          error
	extra        *extra
}

func (c *call) apply(options []CallOption) error {
	for i := range options {
		switch option := &options[i]; option.what {
		case optionOrigin:
			c.origin = option.name
		case optionEntrance:
			c.entrance = option.name
		case optionCount:
			c.n = int64(option.value[0].bits)
		case optionInbound:
			c.inbound = true
		case optionRequest:
			c.web = true
		default:
		}
	}
	if c.entrance == DefaultEntrance {
		c.entrance = ""
	}
	if c.n < 0 || c.n > math.MaxInt32 {
		return fmt.Errorf("call to %q: count %d is not between 0 and %d", c.res.name, c.n, math.MaxInt32)
	}
	return nil
}

// An outcome is what one step makes of a call.
type outcome uint8

const (
	passed  = outcome(meter.Fits)
	refused = outcome(meter.Over)
	unsure  = outcome(meter.Unsure) // run it again under exact holds
	delayed = unsure + 1            // passed after a wait
	ended   = unsure + 2            // the context did, with call.err
	tooLate = unsure + 3            // the context would before the call's turn
)

func (c *call) run(entry *Entry, options []CallOption) error {
	defer c.unlock() // also if a user's Request or Host panics
	p := c.lockPlan()
	if err := c.decide(p, options); err != nil {
		return err
	}
	c.admit(p, entry)
	return nil
}

// decide runs the resource's plan. On success the holds are taken, and every
// limit that the call met since its last wait was checked under them.
func (c *call) decide(p *plan, options []CallOption) error {
	steps := p.stepsFor(c.origin)
	for first, done, i := 0, 0, 0; ; i++ {
		if !c.locked {
			c.lock()
			i = first // the counts may have moved
		}
		if i == len(steps) {
			if c.canPass() {
				break
			}
			c.insist()
			continue
		}
		s := steps[i]
		if i < done && !s.rereads {
			continue
		}
		var result outcome
		if s.plainRate > 0 {
			s.rule.noteMatch()
			result = outcome(c.holds[s.counter].Rate(c.n, s.plainRate))
		} else {
			result = c.check(s, options)
		}
		switch result {
		case unsure:
			c.insist()
			continue
		case refused:
			if c.refuse(s) {
				return s.refusal
			}
		case delayed:
			first = i + 1
		case ended:
			return c.err
		case tooLate:
			c.refuse(s)
			return c.awaitDeadline()
		case passed:
		}
		done = max(done, i+1)
	}
	for _, s := range p.breakers {
		if s.breaker.RetryAt() != 0 && !c.tryBreaker(s) && c.refuse(s) {
			return s.refusal
		}
	}
	return nil
}

// check runs one step. A step that needs something outside the call's own
// meters lets go of the holds first.
func (c *call) check(s *step, options []CallOption) outcome {
	switch r := s.rule; {
	case r.hot != nil:
		return c.checkHot(s, options)
	case r.budget != nil:
		return c.checkBudget(r, nil)
	case r.flow != nil:
		return c.checkFlow(s)
	case r.system != nil:
		return c.checkSystem(s)
	default:
		return verdict(r.authority.admits(c.origin))
	}
}

func verdict(ok bool) outcome {
	if ok {
		return passed
	}
	return refused
}

func (c *call) checkBudget(r *rule, values []Value) outcome {
	r.noteMatch()
	c.unlock()
	if r.budget.Take(c.ctx, c.n, values).OK {
		return passed
	}
	if r.mode == Enforce {
		if c.err = c.ctx.Err(); c.err != nil {
			return ended
		}
	}
	return refused
}

// refuse counts a step's refusal, and reports whether it stands.
func (c *call) refuse(s *step) bool {
	c.engine.blocks.note(s.rule, c.res.name, c.from)
	if s.shadow {
		return false
	}
	c.countBlock(s.rule.cause)
	return true
}

func (c *call) countBlock(by cause) {
	if !c.locked {
		c.lock()
	}
	for _, h := range &c.holds {
		if h.Held() {
			h.Block(int(by), c.n)
		}
	}
}

// admit counts the call under its holds.
func (c *call) admit(p *plan, entry *Entry) {
	for _, h := range &c.holds {
		if h.Held() {
			h.Pass(c.now, c.n)
		}
	}
	if c.viaWeb != nil {
		c.needExtra().viaWeb = c.viaWeb
	}
	if c.extra != nil {
		c.countExtra()
	}
	entry.from, entry.via, entry.n, entry.inbound = c.from, c.via, int32(c.n), c.inbound
	entry.issue(c.res, c.holds[ofResource], p.timesAll || c.inbound && p.timesInbound)
}

func (c *call) countExtra() {
	if len(c.extra.held) > 0 {
		c.res.held.Take(c.extra.held)
	}
	for _, shadow := range c.extra.shadows {
		exact, _ := c.holdFor(shadow.step).Exact() // the step made all holds exact
		exact.Window(c.now, shadow.period, shadow.step.rule.id).Add(c.now, c.n)
	}
}
