package core

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// Enter asks whether a call to a resource may go ahead. If it may, the caller
// must end it with [Entry.Exit].
//
// A refusal is a [*BlockError], for which errors.Is(err, [ErrBlocked]) holds. A refused
// call spends nothing under any rule. Enter waits if a queueing rule says so, and returns
// ctx's error if that ends meanwhile. The call inherits the origin and entrance that ctx carries.
func (e *Engine) Enter(ctx context.Context, resource string, options ...CallOption) (entry Entry, err error) {
	entry.scope.Context = ctx
	r, _ := e.records.Get().(*record)
	r.Begin(resource)
	if err = r.apply(ctx, options); err != nil {
		e.records.Put(r)
		return entry, fmt.Errorf("call to %s: %w", quote(resource), err)
	}
	if len(e.checks) > 0 {
		if err = e.runChecks(r, resource); err != nil {
			e.records.Put(r)
			return entry, err
		}
	}
	r.Prepare()

	// The entry is filled in early: the caller copies it, which is slow just after it was written.
	entry.ticket, entry.serial = r.Ticket()
	entry.resource, entry.timeout = r.Resource(), r.Timeout
	entry.scope.origin, entry.scope.entrance, entry.scope.web, entry.scope.priority = r.Origin, r.Entrance, r.Web, priorityAt(r.Level)
	if !r.Admit() {
		entry.ticket, err = nil, e.refuse(r)
		e.records.Put(r)
		return entry, err
	}
	if priority := priorityAt(r.Level); priority != entry.scope.priority {
		entry.scope.priority = priority // a rule has set it
	}
	if len(r.args.quotas) > 0 {
		entry.scope.quotas = r.args.quotaList()
	}
	if len(r.Shadowed) > 0 || len(r.args.changes) > 0 {
		e.announceAdmission(r)
	}
	if r.args.overload.yield {
		runtime.Gosched() // see adaptiveLimit.hold
	}
	return entry, nil
}

// A record is the state of one call. Records are reused, so that a call allocates nothing.
type record struct {
	call.Call
	args   arguments
	engine *Engine

	lastRefusal struct {
		rule   uint64 // its identity
		answer call.Answer
		err    *BlockError
	}
}

func (e *Engine) newRecord() any {
	r := &record{engine: e}
	r.Path, r.Args = e.path, r
	return r
}

// Restart is called when a run of the checks has been undone.
func (r *record) Restart() { r.args.Restart() }

// Ended is called once the call is over.
func (r *record) Ended() {
	if len(r.args.changes) > 0 {
		r.engine.announceChanges(&r.args)
	}
	r.engine.records.Put(r)
}

// announceAdmission tells the listeners what an admitted call has caused. If one
// of them panics the caller never gets the entry, so the call is ended here.
func (e *Engine) announceAdmission(r *record) {
	announced := false
	defer func() {
		if !announced {
			ticket, serial := r.Ticket()
			r.args.changes = nil
			ticket.End(serial, call.Inconclusive)
		}
	}()
	e.noteShadows(r)
	e.announceChanges(&r.args)
	announced = true
}

// refuse returns the error for a call that was not admitted.
func (e *Engine) refuse(r *record) error {
	if r.Verdict == call.Ended {
		return cmp.Or(r.Context.Err(), context.Canceled)
	}
	by := ruleOf(r.Tightest.Step)
	e.noteShadows(r)
	e.noteRefusal(r, by, r.Tightest.Resource)
	if r.Verdict == call.Late {
		// End as if it had waited for its turn. To end sooner would make its error
		// look like the resource's fault to the calls around it.
		<-r.Context.Done()
		return r.Context.Err()
	}
	// In a flood, one refusal is just like the last, and need not be allocated again.
	answer := r.Tightest.Answer
	answer.Reset = int64(time.Duration(answer.Reset + int64(time.Millisecond) - 1).Truncate(time.Millisecond))
	if last := &r.lastRefusal; last.err == nil || last.rule != by.identity || last.answer != answer || len(r.args.quotas)+len(last.err.quotas) > 0 {
		last.rule, last.answer, last.err = by.identity, answer, &BlockError{
			Rule: by.spec, limit: answer.Limit, remaining: answer.Remaining,
			period: by.period, retryAfter: time.Duration(answer.Reset), quotas: r.appendQuotas(nil),
		}
	}
	return r.lastRefusal.err
}

func (e *Engine) noteShadows(r *record) {
	for _, finding := range r.Shadowed {
		e.noteRefusal(r, ruleOf(finding.Step), finding.Resource)
	}
}

func (e *Engine) noteRefusal(r *record, by *rule, resource *call.Resource) {
	e.blocks.note(by, resource, r.Origin, r.Now)
	for _, listen := range e.refusalListeners {
		listen(r.Context, Refusal{Resource: resource.Name, Origin: r.Origin, Kind: kindOfCause(by.cause), Rule: by.spec, Shadow: by.mode == Shadow})
	}
}

// A Refusal is one rule's refusal of one call.
type Refusal struct {
	Resource, Origin string
	Kind             Kind
	Rule             Rule // nil if a [Check] refused
	Shadow           bool // the rule only would have refused
}

// WithRefusalListener has listen called for each refusal, those of shadow rules too. It
// runs in Enter, with the call's context and no lock held. It should be quick, and safe for
// concurrent use. The option may be repeated.
func WithRefusalListener(listen func(context.Context, Refusal)) Option {
	return func(e *Engine) { e.refusalListeners = append(e.refusalListeners, listen) }
}
