package ratelimit

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
)

// maxHits is more than any limit allows.
const maxHits = 1<<53 + 1

// A claim is what one descriptor asks of one limit.
type claim struct {
	*limit
	descriptor int
	counter    [1]core.Value
	hits       int64 // 0 only checks, and less gives back

	pending cluster.Pending
	grant   core.Grant
}

// answer decides a valid request. It waits for at most one round trip to Redis, and does
// so even if Envoy has given up: Envoy then admits the request, so that must be counted.
func (s *Server) answer(req *request) response {
	reply := response{OverallCode: codeOK, Statuses: make([]status, len(req.Descriptors))}
	for i := range reply.Statuses {
		reply.Statuses[i].Code = codeOK
	}
	d := s.rules.Load().domains[req.Domain]
	if d == nil {
		s.noteUnknownDomain(req.Domain)
		return reply
	}

	claims := s.claimsOf(d, req, reply.Statuses)
	for i := range claims {
		claims[i].begin()
	}
	for i := range claims {
		claims[i].wait()
	}
	refuser, isCost := refuserOf(claims), req.reportsCost()
	for i := range claims {
		claims[i].settle(refuser != nil, isCost)
	}
	s.count(req.Domain, claims, refuser)

	if refuser != nil && !s.options.Shadow {
		reply.OverallCode = codeOverLimit
	}
	s.describe(&reply, claims)
	return reply
}

// reportsCost reports whether a request may be Envoy's report of what a finished request
// has cost, which must be counted even beyond the limit. Envoy does not mark such a
// request, but gives each of its descriptors a number of hits.
func (r *request) reportsCost() bool {
	return !slices.ContainsFunc(r.Descriptors, func(d descriptor) bool { return d.HitsAddend == nil })
}

func (r *request) hitsOf(d *descriptor) int64 {
	hits := max(1, r.HitsAddend)
	if d.HitsAddend != nil {
		hits = *d.HitsAddend
	}
	if d.IsNegativeHits {
		return -int64(min(hits, maxHits))
	}
	return int64(min(hits, maxHits))
}

// claimsOf finds the limits that a request meets, and marks its unlimited descriptors.
func (s *Server) claimsOf(d *domain, req *request, statuses []status) []claim {
	claims := make([]claim, 0, len(req.Descriptors))
	var replaced []core.EnvoyName
	for i := range req.Descriptors {
		desc := &req.Descriptors[i]
		add := func(l *limit, counter core.Value) {
			claims = append(claims, claim{limit: l, descriptor: i, counter: [1]core.Value{counter}, hits: req.hitsOf(desc)})
		}
		if desc.Limit != nil {
			add(s.overrideOf(req.Domain, *desc.Limit), core.ValueOf(string(appendEntries(nil, desc.Entries))))
		} else if l := d.find(desc.Entries); l != nil {
			if replaced = append(replaced, l.settings.Replaces...); l.settings.Unlimited {
				statuses[i].Remaining = math.MaxUint32
			}
			if l.settings.Unit == "" {
				l.Granted.Add(1)
			} else {
				add(l, l.counterOf(desc.Entries))
			}
		}
		for _, l := range d.quotas {
			if counter, applies := l.quotaCounterOf(desc.Entries); applies {
				add(l, counter)
			}
		}
	}
	if len(replaced) == 0 {
		return claims
	}
	return slices.DeleteFunc(claims, func(c claim) bool {
		return c.quota == nil && slices.ContainsFunc(replaced, func(n core.EnvoyName) bool { return n.Name == c.settings.Name })
	})
}

// begin puts the claim to its budget without waiting, so that the claims of one
// request share a round trip.
func (c *claim) begin() {
	if c.hits < 0 {
		c.Budget.Charge(c.hits, c.counter[:])
	}
	switch shared, onRedis := c.Budget.(*cluster.Budget); {
	case !onRedis:
		c.grant, _ = c.Budget.TryTake(max(c.hits, 0), c.counter[:])
		c.grant.OK = c.grant.OK && (c.hits > 0 || c.grant.Remaining > 0)
	case c.hits > 0:
		c.pending = shared.Begin(c.hits, c.counter[:])
	default:
		c.pending = shared.Peek(c.counter[:])
	}
}

func (c *claim) wait() {
	if _, onRedis := c.Budget.(*cluster.Budget); onRedis {
		c.grant = c.pending.Wait(context.Background())
	}
	c.grant.OK = c.grant.OK || c.hits < 0
}

func (c *claim) refuses() bool { return !c.grant.OK && c.Mode != core.Shadow }

// refuserOf returns a claim for which the request is refused, or nil. Limits in
// quota mode are alternatives: they refuse only if all of them are used up.
func refuserOf(claims []claim) *claim {
	var usedUp *claim
	var alternative bool
	for i := range claims {
		switch c := &claims[i]; {
		case !c.refuses():
			alternative = alternative || c.quotaMode
		case c.quotaMode:
			usedUp = c
		default:
			return c
		}
	}
	if alternative {
		return nil
	}
	return usedUp
}

// settle gives back what a refused request was granted, or charges a cost that did not fit.
func (c *claim) settle(refused, isCost bool) {
	switch {
	case c.hits <= 0:
	case isCost && !c.grant.OK:
		c.Budget.Charge(c.hits, c.counter[:])
	case !isCost && refused && c.grant.OK:
		c.Budget.Refund(c.hits, c.counter[:], c.grant)
		c.grant.Remaining = min(c.grant.Remaining+c.hits, c.grant.Limit)
	}
}

// describe gives each descriptor the status of its tightest limit, and adds the headers.
func (s *Server) describe(reply *response, claims []claim) {
	var ofRequest, ofQuotas, ofDescriptor *claim
	for i := range claims {
		c := &claims[i]
		if c.quota != nil && c.Mode == core.Shadow {
			continue // as in Go services, clients are not told of it
		}
		if ofDescriptor == nil || ofDescriptor.descriptor != c.descriptor || c.tighter(ofDescriptor) {
			ofDescriptor, reply.Statuses[c.descriptor] = c, c.status(s.options.Now)
		}
		if c.tighter(ofRequest) {
			ofRequest = c
		}
		if c.quota != nil && c.tighter(ofQuotas) {
			ofQuotas = c
		}
	}
	if ofRequest != nil && s.options.Headers {
		st := ofRequest.status(s.options.Now)
		reply.Headers = append(reply.Headers,
			header{"RateLimit-Limit", fmt.Sprint(st.Limit.RequestsPerUnit)},
			header{"RateLimit-Remaining", fmt.Sprint(st.Remaining)},
			header{"RateLimit-Reset", fmt.Sprint(st.Reset)})
	}
	if c := ofQuotas; c != nil && !s.options.Shadow {
		name := url.PathEscape(c.settings.Name) // a header holds only printable ASCII
		reply.Headers = append(reply.Headers,
			header{"RateLimit-Policy", fmt.Sprintf("%q;q=%d;w=%d", name, c.grant.Limit, c.Shared.Period/time.Second)},
			header{"RateLimit", fmt.Sprintf("%q;r=%d;t=%d", name, c.remaining(), c.reset(s.options.Now))})
	}
}

// tighter reports whether c says more about when to come back than other, which may be nil.
func (c *claim) tighter(other *claim) bool {
	switch {
	case other == nil:
		return true
	case c.refuses() != other.refuses():
		return c.refuses()
	case c.remaining() != other.remaining():
		return c.remaining() < other.remaining()
	default:
		return c.grant.Reset > other.grant.Reset
	}
}

func (c *claim) status(now func() time.Time) status {
	s := status{
		Code: codeOK, Remaining: uint32(min(c.remaining(), math.MaxUint32)), Reset: c.reset(now),
		Limit: currentLimit{c.settings.Name, uint32(min(c.grant.Limit, math.MaxUint32)), unitOf(c.settings.Unit)},
	}
	if c.refuses() {
		s.Code = codeOverLimit
	}
	return s
}

// remaining is 0 for hits that did not fit, even if fewer would. Envoy builds its
// headers from the status with the least left, which must be the one that refused.
func (c *claim) remaining() int64 {
	if !c.grant.OK {
		return 0
	}
	return max(c.grant.Remaining, 0)
}

// reset is rounded up, so that a client never comes back too early. Where the budget
// gives no time, as for hits that can never fit, it is the end of the period.
func (c *claim) reset(now func() time.Time) seconds {
	wait := c.grant.Reset
	if wait <= 0 {
		at := now()
		if wait = c.Shared.Period - time.Duration(at.UnixNano())%c.Shared.Period; c.Shared.Calendar != nil {
			_, end := c.Shared.Calendar(at)
			wait = end.Sub(at)
		}
	}
	return seconds((wait + time.Second - 1) / time.Second)
}
