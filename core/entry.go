package core

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// An Entry is an admitted call. It is a value that may be copied, and is safe for
// concurrent use. Whichever copy ends the call first counts, and any later ending does
// nothing. Neither does ending the entry of a refused call.
type Entry struct {
	scope  scope        // the caller's context, and what nested calls inherit
	ticket *call.Ticket // nil if the call was refused
	serial uint64

	// What must still be known after the end.
	resource *call.Resource
	timeout  time.Duration
}

// Exit ends the call with the error of its work, which [Classify] judges: any error is a
// failure to circuit breakers, but for a nested call's refusal and the caller's cancellation.
func (e Entry) Exit(err error) { exit(e.scope.Context, e.ticket, e.serial, err) }

// Abandon ends a call that was cut short by its own caller: it is End([Inconclusive]).
func (e Entry) Abandon() { e.End(Inconclusive) }

// End ends the call with an outcome.
func (e Entry) End(outcome Outcome) { e.ticket.End(e.serial, call.Outcome(outcome)) }

func exit(ctx context.Context, ticket *call.Ticket, serial uint64, err error) {
	outcome := Success
	if err != nil && ticket != nil {
		if !errors.Is(err, context.Canceled) {
			ctx = context.Background() // a deferred cancel may have run since the work failed
		}
		outcome = Classify(ctx, err, nil)
		Entry{ticket: ticket, serial: serial}.noteError(err)
	}
	ticket.End(serial, call.Outcome(outcome))
}

// visit runs f on the call's record, unless the call has ended.
func (e *Entry) visit(f func(*record)) {
	e.ticket.Visit(e.serial, func(c *call.Call) { f(c.Args.(*record)) })
}

// Replied says that a stream has sent its first reply. Its response time ends there,
// and it stays in flight until it ends.
func (e Entry) Replied() {
	e.visit(func(r *record) {
		r.Replied()
		r.args.overload.replied(&r.Call)
	})
}

// Exclude leaves d out of the call's response time, because it was not the resource's:
// the time for which a client kept it waiting, for example. Call it once that time
// has passed. After [Entry.Replied] it does nothing.
func (e Entry) Exclude(d time.Duration) { e.visit(func(r *record) { r.Exclude(d) }) }

// Allowance returns the limit that had the least left when the call was admitted. There
// is none if the call met no limit on a rate or on calls in flight, or has ended.
func (e Entry) Allowance() (allowance Allowance, ok bool) {
	e.visit(func(r *record) {
		if ok = r.Tightest.Limit > 0; ok {
			allowance = allowanceOf(ruleOf(r.Tightest.Step), r.Tightest.Answer)
		}
	})
	return allowance, ok
}

// Context returns the context for calls made inside this one. They inherit its
// origin, priority and entrance; if it has no entrance, its resource becomes theirs.
func (e Entry) Context() context.Context {
	if e.ticket == nil {
		return e.scope.Context
	}
	return new(e.scope).enteredBy(e.resource)
}

// ContextInPlace is [Entry.Context] without its allocation, for an entry that is on
// the heap already. Call it before the entry is shared, and never overwrite the entry.
func (e *Entry) ContextInPlace() context.Context {
	if e.ticket == nil {
		return e.scope.Context
	}
	return e.scope.enteredBy(e.resource)
}

func (s *scope) enteredBy(resource *call.Resource) *scope {
	if s.entrance == "" {
		s.entrance = entranceNamed(resource.Name)
	}
	return s
}

// Timeout returns the shortest [DegradeRule.Timeout] of the call's resources, or
// 0. Applying it is up to whoever runs the work.
func (e Entry) Timeout() time.Duration { return e.timeout }

// TimeoutWithin returns the shorter of [Entry.Timeout] and the caller's own, where 0 is none.
func (e Entry) TimeoutWithin(own time.Duration) time.Duration { return call.Shortest(e.timeout, own) }
