package core

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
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
	entry.ctx = ctx
	r, _ := records.Get().(*record)
	r.engine = e
	r.Begin(e.path, resource)
	if err = r.apply(ctx, options); err != nil {
		err = fmt.Errorf("call to %s: %w", quote(resource), err)
	} else if len(e.checks) > 0 {
		err = e.runChecks(r, resource)
	}
	if err == nil && !r.Admit() {
		err = e.refuse(r)
	}
	if err != nil {
		records.Put(r)
		return entry, err
	}

	entry.record, entry.serial, entry.timeout = r, r.serial.Load(), r.Timeout
	entry.resource, entry.origin, entry.entrance, entry.web = r.Resource(), r.Origin, r.Entrance, r.Web
	if entry.priority = priorityAt(r.Level); len(r.args.quotas) > 0 {
		entry.quotas = r.args.takeQuotas(0)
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
	serial atomic.Uint64 // see Entry
}

var records = sync.Pool{New: func() any {
	r := new(record)
	r.Args = &r.args
	return r
}}

// announceAdmission tells the listeners what an admitted call has caused. If one
// of them panics the caller never gets the entry, so the call is ended here.
func (e *Engine) announceAdmission(r *record) {
	announced := false
	defer func() {
		if !announced {
			r.End(call.Inconclusive)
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
	return &BlockError{
		Rule: by.spec, limit: r.Tightest.Limit, remaining: r.Tightest.Remaining,
		period: by.period, retryAfter: time.Duration(r.Tightest.Reset), quotas: r.args.takeQuotas(r.N),
	}
}

func (e *Engine) noteShadows(r *record) {
	for _, finding := range r.Shadowed {
		e.noteRefusal(r, ruleOf(finding.Step), finding.Resource)
	}
}

func (e *Engine) noteRefusal(r *record, by *rule, resource *call.Resource) {
	e.blocks.note(by, resource, r.Origin)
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
