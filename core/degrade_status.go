package core

import (
	"iter"
	"time"

	"github.com/sluice/sluice/core/internal/breaker"
)

// BreakerState is whether a circuit breaker lets calls through.
type BreakerState uint8

// The states of a circuit breaker.
const (
	BreakerClosed   = BreakerState(breaker.Closed)   // calls pass
	BreakerOpen     = BreakerState(breaker.Open)     // calls are refused
	BreakerHalfOpen = BreakerState(breaker.HalfOpen) // one call at a time probes
)

// String returns "closed", "open" or "half-open".
func (s BreakerState) String() string { return [...]string{"closed", "open", "half-open"}[s] }

// A BreakerChange is a circuit breaker's move from one state to another.
type BreakerChange struct {
	Resource string
	Rule     DegradeRule
	From, To BreakerState
}

// WithBreakerListener has listen called on each change of a circuit breaker, by
// the goroutine whose call caused it and with no lock held. It should be quick,
// and safe for concurrent use. The option may be repeated.
func WithBreakerListener(listen func(BreakerChange)) Option {
	return func(e *Engine) { e.breakerListeners = append(e.breakerListeners, listen) }
}

// A BreakerStatus is the state of one rule's circuit breaker on one resource.
type BreakerStatus struct {
	Resource string
	Rule     DegradeRule
	State    BreakerState
	RetryAt  time.Time // when an open breaker lets a probe through
}

// Breakers yields the circuit breakers of the resources that have had calls, in
// no particular order.
func (e *Engine) Breakers() iter.Seq[BreakerStatus] {
	return func(yield func(BreakerStatus) bool) {
		for _, r := range e.rules.Load().all {
			for i := range r.steps {
				if s, ok := r.steps[i].Checker.(*breakerStep); ok && !s.statuses(e, yield) {
					return
				}
			}
		}
	}
}

func (s *breakerStep) statuses(e *Engine, yield func(BreakerStatus) bool) bool {
	report := func(b *circuit) bool {
		status := BreakerStatus{Resource: b.resource, Rule: s.rule, State: BreakerState(b.State())}
		if status.State == BreakerOpen {
			status.RetryAt = time.Unix(0, b.OpenUntil(&s.config))
		}
		return yield(status)
	}
	if s.only != nil {
		return !e.path.Knows(s.only.resource) || report(s.only)
	}
	for b := range s.each.table.All() {
		if !report(b) {
			return false
		}
	}
	return true
}

// announceChanges tells the log and the listeners how a call has changed breakers.
func (e *Engine) announceChanges(args *arguments) {
	changes := args.changes
	args.changes = nil
	for _, change := range changes {
		e.blocks.noteChange(change)
		for _, listen := range e.breakerListeners {
			listen(change)
		}
	}
}
