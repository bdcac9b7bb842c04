package cluster

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

// A firstCall asks Redis about a value that has no account. Most values are rare, and
// an account would cost more than their one request. A value gets one when it comes
// again soon, or when the call can't simply take Redis's answer.
type firstCall struct {
	mu sync.Mutex // guards the claim
	claim

	budget *Budget
	value  core.Value
	key    string
	count  float64
	record *record // only in a long window
}

// mayAskFirst reports whether a call for a new value can be a firstCall.
func (b *Budget) mayAskFirst(n int64, v core.Value) bool {
	return float64(n) <= b.limit.CountOf(v) && b.cluster.healthy.Load()
}

func (b *Budget) claimFirst(n int64, v core.Value) Pending {
	if v.Kind() == core.StringValue { // the caller may reuse its memory
		v = core.ValueOf(strings.Clone(v.String()))
	}
	f := &firstCall{budget: b, value: v}
	var r *route
	f.key, r, f.count = b.counterOf(v)
	f.n, f.first = n, f
	f.queue(r.link.Load(), b.cluster.now())
	if f.link.state(f.madeAt, true) != linkUp || !f.link.send(f, true) {
		return claimAll(n, []*account{b.values.account(v)})
	}
	return Pending{claims: &f.claim}
}

func (f *firstCall) prepare(r *pendingRequest, now time.Duration, _ lease.Purpose) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state != waiting {
		return false
	}
	b := f.budget
	f.sentAt, r.call.Sent = now, now
	r.call.Request = ledger.Request{Key: f.key, Window: b.limit.Window(f.count, b.cluster.fleet.size()), Need: f.n, Least: f.n}
	if r.call.Long() {
		f.record = b.cluster.records.of(b, f.key, f.count, true)
		r.reported = f.record.fill(&r.call.Request, f.link, now)
	}
	return true
}

func (f *firstCall) apply(r *pendingRequest, now time.Duration, reply *ledger.Reply) {
	w, charges := &r.call.Window, reply.Counter.Charges
	if f.record != nil {
		reply.Counter.Charges = slices.Clone(charges)
		f.record.apply(&r.call, r.reported, reply, f.link.state(now, true) == linkDown)
	}
	grant := core.Grant{OK: reply.Granted > 0, Limit: w.Limit, Remaining: reply.Room[0], Receipt: int64(reply.Now)}
	if grant.OK {
		grant.Reset = w.Frees(charges, reply.Now, 1) - reply.Now
	} else {
		grant.Receipt, grant.Reset = 0, w.Fits(charges, reply.Now, f.n)-reply.Now
	}

	f.mu.Lock()
	late := f.state != waiting
	f.answer(decided, grant)
	f.mu.Unlock()
	if late {
		f.budget.Refund(f.n, []core.Value{f.value}, grant)
	}
}

func (f *firstCall) abandon(r *pendingRequest) {
	if f.record != nil {
		f.record.abandon(&r.call.Window, r.reported)
	}
	f.detach()
}

func (f *firstCall) detach() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer(unanswered, core.Grant{})
}

// withdraw gives the verdict on a call whose wait ended in the given state, and not
// with a pass.
func (f *firstCall) withdraw(state claimState) core.Grant {
	f.mu.Lock()
	answered := f.state == decided // perhaps just now
	f.answer(withdrawn, core.Grant{})
	f.mu.Unlock()
	switch {
	case answered:
		return f.grant
	case state == withdrawn:
		return core.Grant{}
	}
	a := f.budget.values.account(f.value)
	a.mu.Lock()
	defer a.mu.Unlock()
	return decideAloneLocked(f.budget.cluster.now(), f.n, []*account{a})
}
