package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/meter"
)

// An Entry is an admitted call. It is a value that may be copied; whichever
// copy ends the call first counts, and any later ending does nothing. Neither
// does ending the entry of a refused call.
type Entry struct {
	ctx       context.Context
	res       *resource
	from, via *branch
	extra     *extra
	ticket    meter.Ticket
	start     int64
	n         int32
	inbound   bool
	web       bool  // it is an HTTP request, or is made inside one
	standsFor uint8 // how many calls its response time represents; 0 if it is not timed
}

// Reading the clock is a third of a call's cost. So unless a rule needs every
// response time, a busy resource times only a random sample of its calls.
const (
	timedBeforeSampling = 256 // in each half second
	sampleBits          = 4
)

// issue makes e the entry of a call that was just counted under h.
func (e *Entry) issue(res *resource, h meter.Hold, timeAll bool) {
	e.res, e.ticket = res, h.Ticket()
	if timeAll || h.OwnPasses() <= timedBeforeSampling || res.engine.clock != nil {
		e.standsFor = 1
	} else if uint64(e.start)*oddMultiplier>>(64-sampleBits) == 0 {
		e.standsFor = 1 << sampleBits
	}
}

// Exit ends the call. A non-nil err is a failure to circuit breakers, unless it
// is a nested call's refusal.
func (e Entry) Exit(err error) { e.end(err, false) }

// Abandon ends a call that was cut short by its own caller, and so shows nothing
// of the resource's health. Circuit breakers ignore it, unless it was already slow.
func (e Entry) Abandon() { e.end(nil, true) }

// Context returns the context for calls made inside this one. They inherit its
// origin and its entrance; if it has no entrance, its resource becomes theirs.
func (e Entry) Context() context.Context {
	if e.res == nil {
		return e.ctx
	}
	s := &scope{Context: e.ctx, entrance: e.res.name, web: e.web}
	if e.from != nil {
		s.origin = e.from.name
	}
	if e.via != nil {
		s.entrance = e.via.name
	}
	return s
}

// Timeout returns the shortest [DegradeRule.Timeout] of the call's resource, or
// 0. Applying it is up to whoever runs the work.
func (e Entry) Timeout() time.Duration {
	if e.res == nil {
		return 0
	}
	return e.res.currentPlan().timeout
}

func (e *Entry) end(err error, abandoned bool) {
	res := e.res
	if res == nil {
		return
	}
	var now int64 // 0 until the clock is read
	done := meter.Exit{N: int64(e.n), Failed: err != nil && !errors.Is(err, ErrBlocked)}
	if e.standsFor > 0 {
		now = res.engine.now()
		done.Elapsed, done.StandsFor = max(0, now-e.start), int64(e.standsFor)
	}

	h, first := res.meter.Redeem(e.ticket, now)
	if !first {
		return
	}
	if e.extra != nil && len(e.extra.held) > 0 {
		h.Unlock()
		h = res.meter.LockExact(now)
		res.held.Release(e.extra.held)
	}
	h.Exit(done)
	// The branches follow under the resource's hold, as they do in Enter.
	if e.from != nil {
		exit(&e.from.meter, now, done)
	}
	if e.via != nil {
		exit(&e.via.meter, now, done)
	} else if res.unnamed != nil {
		exit(res.unnamed, now, done)
	}
	if e.extra != nil && e.extra.viaWeb != nil {
		exit(&e.extra.viaWeb.meter, now, done)
	}
	h.Unlock()
	if e.inbound {
		exit(res.engine.inbound, now, done)
	}

	for _, s := range res.currentPlan().breakers {
		if now == 0 {
			if !done.Failed && !abandoned && s.breaker.ExitUntimed() {
				continue
			}
			now = res.engine.now()
		}
		e.tellBreaker(s, now, done.Failed, abandoned)
	}
	if e.extra != nil {
		e.extra.release()
	}
}

func exit(m *meter.Meter, now int64, done meter.Exit) {
	h := m.Lock(now)
	h.Exit(done)
	h.Unlock()
}

// extra is the state that few calls need. It is pooled, and belongs to the call
// until its first ending.
type extra struct {
	values  []Value  // room for the values that a cluster rule is asked about
	slots   []uint64 // the argument positions that held covers
	held    []uint64 // the hot values in flight
	probes  []probe
	shadows []shadowWindow // to count the call in if it is admitted
	viaWeb  *branch
}

var extras = sync.Pool{New: func() any { return new(extra) }}

func (c *call) needExtra() *extra {
	if c.extra == nil {
		c.extra, _ = extras.Get().(*extra)
	}
	return c.extra
}

func (x *extra) release() {
	clear(x.values)
	clear(x.probes)
	clear(x.shadows)
	*x = extra{values: x.values[:0], slots: x.slots[:0], held: x.held[:0], probes: x.probes[:0], shadows: x.shadows[:0]}
	extras.Put(x)
}

// finishExtra does what had to wait for the holds to end.
func (c *call) finishExtra(entry *Entry, admitted bool) {
	for _, p := range c.extra.probes {
		c.res.announce(p.step, p.change)
		if !admitted {
			c.res.announce(p.step, p.step.breaker.Withdraw(c.now, p.id))
		}
	}
	if admitted {
		entry.extra = c.extra
	} else {
		c.extra.release()
	}
}
