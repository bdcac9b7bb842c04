package core

import "context"

// A Check is a guard of the user's own. It runs before the rules, on every call
// and with no lock held. Its methods must be safe for concurrent use.
type Check interface {
	// Check returns nil to let the call go on. Any error refuses it, and is
	// wrapped in the [*BlockError] that Enter returns.
	Check(ctx context.Context, call Call) error
}

// A Call is what a [Check] is told.
type Call struct {
	Resource string
	Origin   string // empty if there is none
	Entrance string
	Count    int
	Inbound  bool
	Args     []Value
}

// KindCheck is the kind of a refusal by a [Check]. No rule has it.
const KindCheck Kind = "check"

// WithCheck adds a check. The option may be repeated; checks run in that order.
func WithCheck(check Check) Option {
	return func(e *Engine) { e.checks = append(e.checks, check) }
}

func (c *call) runChecks(options []CallOption) error {
	told := Call{Resource: c.res.name, Origin: c.origin, Entrance: c.entrance, Count: int(c.n), Inbound: c.inbound}
	if told.Entrance == "" {
		told.Entrance = DefaultEntrance
	}
	for i := range options {
		if options[i].what == optionArg {
			told.Args = append(told.Args, options[i].value[0])
		}
	}
	for _, check := range c.engine.checks {
		if err := check.Check(c.ctx, told); err != nil {
			c.now = c.engine.now()
			c.countBlock(byCheck)
			c.unlock()
			c.engine.blocks.note(&c.engine.blocks.checks, c.res.name, c.from)
			return &BlockError{check: err}
		}
	}
	c.now = c.engine.now()
	return nil
}
