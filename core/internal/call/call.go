package call

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/lockset"
	"github.com/sluice/sluice/core/internal/meter"
)

// Args are what only steps know about a call. The path carries them.
type Args interface {
	// Restart is called before each run of the checks but the first.
	Restart()
}

// A Call is the state of one call, from its arrival to its end. It is meant to be
// reused: set its inputs, and call [Call.Begin], [Call.Admit] and, if that
// succeeds, [Call.End]. It must not be copied, and is not safe for concurrent use.
type Call struct {
	Inputs
	Args Args

	Path *Path
	Now  int64 // when it arrived, or its last wait ended

	// The results of Admit.
	Verdict  Verdict
	Tightest Finding   // the refusal, or on a pass the limit with the least left
	Shadowed []Finding // the shadow steps that would have refused
	Timeout  time.Duration

	rules   *rules
	targets []Target    // the call's own resources, and then those that its steps only read
	own     int         // how many are its own
	order   []*Target   // in the order of locking
	steps   []boundStep // of all targets, in the order of checking

	inbound       meter.Hold
	seat          meter.Seat
	locks         lockset.Set
	locked, exact bool // whether the meters are held, and must be held exactly

	claims   []pendingClaim
	kept     []keptClaim
	reserved []Finding

	admitted bool
	ending
}

// Inputs are what the caller says about a call.
type Inputs struct {
	Context          context.Context
	Origin, Entrance string // clipped; empty for none, and for the default
	N                int64  // its weight
	Level            int    // its priority in a queue, where 0 goes first
	Inbound          bool
	Essential        bool // steps for inbound calls leave it alone
	Web              bool // it is an HTTP request, or is made inside one
}

// A Finding is one step's answer.
type Finding struct {
	Answer
	Step     *Step
	Resource *Resource
}

type boundStep struct {
	*Step
	target *Target
}

type pendingClaim struct {
	settler Settler
	Claim
}

type keptClaim struct {
	keeper Keeper
	Claim
}

// Begin starts a call to a resource.
func (c *Call) Begin(path *Path, resource string) {
	c.Path, c.rules = path, path.rules.Load()
	c.targets, c.reserved, c.Shadowed = c.targets[:0], c.reserved[:0], c.Shadowed[:0]
	c.exact, c.admitted = false, false
	c.addTarget(resource)
}

// Also makes it a call to a further resource.
func (c *Call) Also(resource string) {
	for i := range c.targets {
		if c.targets[i].name == resource {
			return
		}
	}
	c.addTarget(resource)
}

// Resource returns the call's first resource. It is known once Admit or Reject has run.
func (c *Call) Resource() *Resource { return c.targets[0].Resource }

// Admitted reports whether the call was let in.
func (c *Call) Admitted() bool { return c.admitted }

// InboundMeter returns the hold on the meter of all inbound calls.
func (c *Call) InboundMeter() *meter.Hold { return &c.inbound }

// Lock is for a check that needs state outside the meters. It takes m until the call
// is decided. If it reports false, the check must answer Contended.
func (c *Call) Lock(m *sync.Mutex) bool { return c.locks.Lock(m) }

// Claim registers something that a check has taken, or will take if the call is admitted.
func (c *Call) Claim(settler Settler, claim Claim) {
	c.claims = append(c.claims, pendingClaim{settler, claim})
}

// Keep registers something that must be released when the call is over.
func (c *Call) Keep(keeper Keeper, claim Claim) { c.kept = append(c.kept, keptClaim{keeper, claim}) }

// settle ends the claims after the first few, newest first.
func (c *Call) settle(first int, admitted bool) {
	for i := len(c.claims) - 1; i >= first; i-- {
		claim := c.claims[i]
		c.claims = c.claims[:i]
		claim.settler.Settle(c, claim.Claim, admitted)
	}
}

// release ends what the call has kept after the first few, newest first.
func (c *Call) release(first int) {
	for i := len(c.kept) - 1; i >= first; i-- {
		kept := c.kept[i]
		c.kept = c.kept[:i]
		kept.keeper.Release(c, kept.Claim)
	}
}
