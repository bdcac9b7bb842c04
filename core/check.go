package core

import (
	"cmp"
	"context"
)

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

// runChecks returns the refusal of the first check that refuses the call.
func (e *Engine) runChecks(r *record, resource string) error {
	told := Call{
		Resource: resource, Origin: r.Origin, Entrance: cmp.Or(r.Entrance, DefaultEntrance),
		Count: int(r.N), Inbound: r.Inbound, Args: append([]Value(nil), r.args.positional...),
	}
	for _, check := range e.checks {
		if err := check.Check(r.Context, told); err != nil {
			r.Prepare()
			r.Reject(checkCause)
			e.noteRefusal(r, e.blocks.checks, r.Resource())
			return &BlockError{check: err, limit: -1}
		}
	}
	return nil
}
