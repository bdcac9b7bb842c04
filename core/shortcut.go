package core

import (
	"math"

	"github.com/sluice/sluice/core/internal/meter"
)

// A shortcut is a plan's simplest form, if it has one: at most a token bucket
// for each value and a plain rate limit, and then the breakers. Most calls meet
// no more, and going straight through takes half the time of [call.decide].
type shortcut struct {
	outbound, inbound bool // the calls that may take it
	bucket, limiter   *step
	rate              int64 // the limiter's
}

func newShortcut(steps []*step) shortcut {
	short := shortcut{outbound: true, inbound: true, rate: whole(math.Inf(1))}
	for _, s := range steps {
		switch r := s.rule; {
		case r.system != nil:
			short.inbound = false
		case short.limiter == nil && s.plainRate >= 0:
			short.limiter, short.rate = s, s.plainRate
		case short.bucket == nil && r.cause == byParam && r.grade == Rate && !r.hot.queues && r.budget == nil && !s.shadow:
			short.bucket = s
		default:
			return shortcut{}
		}
	}
	return short
}

// tryShortcut decides on a call of weight 1 without origin or entrance. In any
// other case, or at any doubt, it leaves the call undecided and uncounted.
func (res *resource) tryShortcut(entry *Entry, options []CallOption) (decided bool, err error) {
	p, now, inbound := res.plan.Load(), entry.start, false
	for i := range options {
		if options[i].what < optionInbound {
			return false, nil
		}
		inbound = inbound || options[i].what == optionInbound
		entry.web = entry.web || options[i].what == optionRequest
	}
	if !p.outbound || inbound && !p.inbound {
		return false, nil
	}

	var total meter.Hold
	if inbound {
		total = res.engine.inbound.Lock(now)
	}
	own := res.meter.Lock(now)
	answer := own.Rate(1, p.rate)
	decided = res.engine.inForce(p) && res.unnamed == nil && !own.Retired() &&
		(answer == meter.Over || answer == meter.Fits && own.CanPass(1) && (!inbound || total.CanPass(1)) && p.breakersClosed())

	var refuser *step
	if decided {
		if p.bucket != nil && !p.bucket.rule.drawFor(res, options, now) {
			refuser = p.bucket
		} else if answer == meter.Over {
			refuser = p.limiter
		}
		if refuser == nil {
			own.Pass(now, 1)
			entry.n, entry.inbound = 1, inbound
			entry.issue(res, own, p.timesAll)
		} else {
			own.Block(int(refuser.rule.cause), 1)
		}
	}
	own.Unlock()
	if inbound {
		if refuser != nil {
			total.Block(int(refuser.rule.cause), 1)
		} else if decided {
			total.Pass(now, 1)
		}
		total.Unlock()
	}
	if refuser != nil {
		res.engine.blocks.note(refuser.rule, res.name, nil)
		return true, refuser.refusal
	}
	return decided, nil
}

// drawFor takes a token for each value of the rule's argument.
func (r *rule) drawFor(res *resource, options []CallOption, now int64) bool {
	values, _ := r.hot.pick(options, res.engine.seed)
	for i := range values {
		r.noteMatch()
		if _, ok := r.take(res, &values[i], now, 1, 0); !ok {
			return false
		}
	}
	return true
}

func (p *plan) breakersClosed() bool {
	for _, s := range p.breakers {
		if s.breaker.RetryAt() != 0 {
			return false
		}
	}
	return true
}
