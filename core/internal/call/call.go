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
	// Restart is called when a run of the checks has been undone, before any step reserves.
	Restart()
	// Ended is called last of all. The call may then be reused.
	Ended()
}

// A Call is the state of one call, from its arrival to its end. It is meant to be reused.
// Call [Call.Begin], set the inputs, and go on with [Call.Prepare], [Call.Admit] and, if that
// succeeds, [Ticket.End]. It must not be copied, and is not safe for concurrent use.
type Call struct {
	Inputs
	Args Args

	Path *Path
	Now  int64 // when it arrived, or its last wait ended

	Timeout time.Duration // the shortest of its plans

	// The results of Admit.
	Verdict  Verdict
	Tightest Finding   // the refusal, or on a pass the limit with the least left
	Shadowed []Finding // the shadow steps that would have refused

	rules   *rules
	targets []Target      // the call's own resources, and then those that its steps only read
	own     int           // how many are its own
	steps   []boundStep   // of all targets, in the order of checking
	timed   bool          // some rule needs its response time
	stream  time.Duration // see Needs

	ticket  *Ticket
	crowded bool // it has had to wait for its lane, so the next call picks another
	meters  meter.Set
	locks   lockset.Set
	locked  bool
	exact   bool // the meters must be gathered

	claims   []pendingClaim
	kept     []keptClaim
	reserved []Finding

	admitted bool
	ending

	// Space that is reused from call to call.
	byHash                []*Target
	callerSteps, allSteps []boundStep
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

// A Finding is an answer, with the step that gave it.
type Finding struct {
	Answer
	Step     *Step
	Resource *Resource // not set on a pass
}

type pendingClaim struct {
	settler Settler
	Claim
}

type keptClaim struct {
	keeper Keeper
	Claim
}

// Begin starts a call to a resource. Path and Args must be set, and stay as they are.
func (c *Call) Begin(resource string) {
	if c.ticket == nil || c.crowded {
		c.ticket, c.crowded = &Ticket{lane: c.Path.lanes.Any(), call: c}, false
	}
	c.targets, c.reserved = c.targets[:0], c.reserved[:0]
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

// Resource returns the call's first resource. It is known once the call is prepared.
func (c *Call) Resource() *Resource { return c.targets[0].Resource }

// Admitted reports whether the call was let in.
func (c *Call) Admitted() bool { return c.admitted }

// InboundMeter returns the hold on the meter of all inbound calls.
func (c *Call) InboundMeter() *meter.Hold { return c.meters.At(0) }

// Lock is for a check that needs state outside the meters. It takes m until the call
// is decided. If it reports false, the check must answer Contended.
func (c *Call) Lock(m *sync.Mutex) bool { return c.locks.Lock(m) }

// Claim registers something that a check has taken, or will take if the call is admitted.
func (c *Call) Claim(settler Settler, claim Claim) {
	c.claims = append(c.claims, pendingClaim{settler, claim})
}

// Keep registers something that must be released when the call is over.
func (c *Call) Keep(keeper Keeper, claim Claim) { c.kept = append(c.kept, keptClaim{keeper, claim}) }

// settle confirms or undoes the claims from position first on, newest first.
func (c *Call) settle(first int, admitted bool) {
	for i := len(c.claims) - 1; i >= first; i-- {
		claim := c.claims[i]
		c.claims = c.claims[:i]
		claim.settler.Settle(c, claim.Claim, admitted)
	}
}

// release gives back what the call has kept from position first on, newest first.
func (c *Call) release(first int) {
	for i := len(c.kept) - 1; i >= first; i-- {
		kept := c.kept[i]
		c.kept = c.kept[:i]
		kept.keeper.Release(c, kept.Claim)
	}
}
