package core_test

import (
	"reflect"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// The model is the specification written out plainly. It keeps a list of the calls that it
// has admitted, and works every limit out from that list. It knows no meter, lock or claim.

type modelCall struct {
	id        int
	resources []string
	origin    string
	arg       int
	n         int64
	inbound   bool
	takes     time.Duration
	fails     bool
	leaves    time.Duration // when its caller cancels it, from its arrival; 0 for never

	arrived, admitted time.Duration
	ended             bool
	rules             []*modelRule // as they were when it arrived
	turns             []*modelState
	probes            map[*modelState]int // the round in which it is a probe
}

type modelRule struct {
	rule  core.Rule
	state *modelState
}

// A modelState is what an edit keeps.
type modelState struct {
	admitted []*modelCall // since the rule was first loaded
	buckets  map[int]modelBucket

	line []*modelCall // of a queue
	last time.Duration
	went bool

	exits              []modelExit // of a breaker
	tripped            bool
	openedAt, probedAt time.Duration
	probing            bool
	round              int
}

type modelBucket struct {
	used   int64
	filled time.Duration
}

type modelExit struct {
	at  time.Duration
	bad bool
}

type model struct {
	now      time.Duration
	rules    []*modelRule // in the order of checking
	admitted []*modelCall
}

func resourceOf(rule core.Rule) string {
	if field := reflect.ValueOf(rule).FieldByName("Resource"); field.IsValid() {
		return field.String()
	}
	return ""
}

func (c *modelCall) meets(rule core.Rule) bool {
	if flow, ok := rule.(core.FlowRule); ok && flow.LimitApp != core.AllCallers && flow.LimitApp != c.origin {
		return false
	}
	return rule.Kind() == core.KindSystem && c.inbound || slices.Contains(c.resources, resourceOf(rule))
}

// sum adds up the weights of some calls, or with inFlight counts those that have not ended.
func sum(calls []*modelCall, inFlight bool, counts func(*modelCall) bool) (n int64) {
	for _, c := range calls {
		if counts(c) && !inFlight {
			n += c.n
		} else if counts(c) && !c.ended {
			n++
		}
	}
	return n
}

func (m *model) within(c *modelCall, buckets int, span time.Duration) bool {
	return c.admitted/span > m.now/span-time.Duration(buckets)
}

// refill returns a value's bucket as it is now.
func (m *model) refill(s *modelState, value int, count int64, period time.Duration) modelBucket {
	bucket, seen := s.buckets[value]
	if gap := m.now - bucket.filled; !seen || gap > period {
		return modelBucket{max(0, min(bucket.used, count)-int64(gap)*count/int64(period)), m.now}
	}
	return bucket
}

func bucketOf(rule core.Rule, c *modelCall) (value int, count int64, period time.Duration, ok bool) {
	switch r := rule.(type) {
	case core.GatewayFlowRule:
		return 0, int64(r.Count), r.Interval, true
	case core.ParamFlowRule:
		return c.arg, int64(r.Count), r.Duration, r.Grade == core.Rate
	default:
		return 0, 0, 0, false
	}
}

// allows reports whether a rule other than a queue lets a call in now.
func (m *model) allows(mr *modelRule, c *modelCall) bool {
	const half = 500 * time.Millisecond
	if value, count, period, ok := bucketOf(mr.rule, c); ok {
		return m.refill(mr.state, value, count, period).used+c.n <= count
	}
	switch r := mr.rule.(type) {
	case core.AuthorityRule:
		return (r.LimitApp == c.origin) != r.Deny
	case core.SystemRule:
		return sum(m.admitted, true, func(o *modelCall) bool { return o.inbound }) <= *r.MaxThread &&
			sum(m.admitted, false, func(o *modelCall) bool { return o.inbound && m.within(o, 2, half) })+c.n <= int64(*r.QPS)
	case core.ParamFlowRule:
		return sum(mr.state.admitted, true, func(o *modelCall) bool { return o.arg == c.arg }) < int64(r.Count)
	case core.QuotaRule:
		return sum(mr.state.admitted, false, func(o *modelCall) bool { return o.arg == c.arg && m.within(o, 11, 100*time.Millisecond) })+c.n <= r.Limit
	case core.FlowRule:
		inFlight := r.Grade == core.InFlight
		return sum(m.admitted, inFlight, func(o *modelCall) bool { return o.meets(r) && (inFlight || m.within(o, 2, half)) })+c.n <= int64(r.Count)
	case core.DegradeRule:
		s := mr.state
		return !s.tripped || s.probing && m.now > s.probedAt+r.OpenFor || !s.probing && m.now >= s.openedAt+r.OpenFor
	default:
		panic(r)
	}
}

// queueOf returns a call's cost in a queueing rule, and the longest wait.
func queueOf(rule core.Rule, c *modelCall) (cost, maxWait time.Duration, ok bool) {
	r, ok := rule.(core.FlowRule)
	if !ok || r.Behavior != core.Queue {
		return 0, 0, false
	}
	return time.Duration(c.n) * time.Second / time.Duration(r.Count), r.MaxQueueingTime, true
}

// costIn returns what a waiter was told that it costs.
func (c *modelCall) costIn(s *modelState) time.Duration {
	cost, _, _ := queueOf(c.rules[slices.IndexFunc(c.rules, func(r *modelRule) bool { return r.state == s })].rule, c)
	return cost
}

// try decides on a call, on its arrival or when its turn has come. It returns "" if the call waits.
func (m *model) try(c *modelCall) string {
	for i, mr := range c.rules {
		s := mr.state
		cost, maxWait, queues := queueOf(mr.rule, c)
		switch {
		case !c.meets(mr.rule), queues && (slices.Contains(c.turns, s) || !s.went || len(s.line) == 0 && s.last+cost <= m.now):
		case !queues && !m.allows(mr, c):
			return string(mr.rule.Kind())
		case queues:
			due := s.last + cost
			for _, waiter := range s.line {
				due += waiter.costIn(s)
			}
			if due-m.now > maxWait {
				return "flow"
			}
			if kind := m.refusesAt(due, c.rules[i+1:], c); kind != "" {
				return kind
			}
			s.line = append(s.line, c)
			return ""
		}
	}
	m.admit(c)
	return "pass"
}

// refusesAt returns the kind of the first rule that refuses a call now, and is sure to at a later time too.
func (m *model) refusesAt(then time.Duration, rules []*modelRule, c *modelCall) string {
	later := &model{now: then, admitted: m.admitted}
	for _, mr := range rules {
		flow, _ := mr.rule.(core.FlowRule)
		mayChange := flow.Grade == core.InFlight || flow.Behavior == core.Queue || mr.state.probing
		if c.meets(mr.rule) && !mayChange && !m.allows(mr, c) && !later.allows(mr, c) {
			return string(mr.rule.Kind())
		}
	}
	return ""
}

func (m *model) admit(c *modelCall) {
	c.admitted, m.admitted = m.now, append(m.admitted, c)
	for _, mr := range c.rules {
		s := mr.state
		if !c.meets(mr.rule) {
			continue
		}
		s.admitted = append(s.admitted, c)
		s.last, s.went = m.now, true
		if value, count, period, ok := bucketOf(mr.rule, c); ok {
			bucket := m.refill(s, value, count, period)
			s.buckets[value] = modelBucket{bucket.used + c.n, bucket.filled}
		}
		if s.tripped {
			s.probing, s.probedAt, c.probes[s] = true, m.now, s.round
		}
	}
}

// turn returns when the first in a line goes. Time before it came to the front earns it nothing.
func (m *model) turn(s *modelState) time.Duration { return max(m.now, s.last+s.line[0].costIn(s)) }

func (s *modelState) leave(c *modelCall) {
	s.line = slices.DeleteFunc(s.line, func(o *modelCall) bool { return o == c })
}

func (m *model) end(c *modelCall) {
	c.ended = true
	for _, mr := range m.rules {
		if r, isBreaker := mr.rule.(core.DegradeRule); isBreaker && c.meets(r) && !mr.state.tripped {
			s := mr.state
			s.exits = slices.DeleteFunc(append(s.exits, modelExit{m.now, c.fails}), func(e modelExit) bool { return e.at/time.Second != m.now/time.Second })
			bad := len(slices.DeleteFunc(slices.Clone(s.exits), func(e modelExit) bool { return !e.bad }))
			s.tripped, s.openedAt = len(s.exits) >= r.MinRequests && float64(bad) > r.Count, m.now
		}
	}
	for s, round := range c.probes {
		if round == s.round {
			s.round, s.probing, s.tripped, s.openedAt, s.exits = round+1, false, c.fails, m.now, nil
		}
	}
}
