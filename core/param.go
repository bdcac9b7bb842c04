package core

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/hot"
)

// How many values a hot-parameter or gateway rule remembers by default.
const (
	valuesPerSecond = 4000 // of its period, as in Java
	fewestValues    = 20_000
	mostValues      = 200_000
)

// A hotRule limits each value apart: an argument's, or a part of a request's.
type hotRule struct {
	index   int
	key     string
	request *requestField // for a gateway rule, instead of index and key

	count      float64
	queues     bool
	exceptions map[uint64]float64 // by the value's hash
	limiter    *hot.Limiter
}

func newParamRule(r ParamFlowRule, seed maphash.Seed) *hotRule {
	h := &hotRule{index: r.ParamIdx, key: r.ParamKey, count: r.Count, queues: r.Behavior == Queue}
	if !fractional(h.count) {
		h.count = math.Floor(h.count)
	}
	if len(r.Exceptions) > 0 {
		h.exceptions = make(map[uint64]float64, len(r.Exceptions))
		for _, e := range r.Exceptions {
			h.exceptions[e.Value.hash(seed)] = float64(e.Count)
		}
	}
	capacity := min(max(valuesPerSecond*int64(r.Duration/time.Second), fewestValues), mostValues)
	h.limiter = hot.NewLimiter(hot.Config{
		Period: r.Duration, Burst: r.Burst, Queue: h.queues, MaxWait: r.MaxQueueingTime,
		Capacity: cmp.Or(r.Capacity, int(capacity)),
	})
	return h
}

func (v *Value) hash(seed maphash.Seed) uint64 {
	if v.kind == StringValue {
		return maphash.String(seed, v.text)
	}
	return maphash.Comparable(seed, [2]uint64{uint64(v.kind), v.bits})
}

// pick returns the values that the rule limits, and a number for their place.
// Limits on calls in flight share their counts if the place is the same.
func (h *hotRule) pick(options []CallOption, seed maphash.Seed) (values []Value, slot uint64) {
	if h.key != "" {
		if values = argNamed(options, h.key); values != nil {
			return values, maphash.String(seed, h.key)
		}
	}
	at := position(options, h.index)
	return argAt(options, at), uint64(at)
}

// limit returns a value's count, and whether the rule names that value.
func (h *hotRule) limit(hash uint64) (count float64, named bool) {
	if h.exceptions != nil {
		if count, named = h.exceptions[hash]; named {
			return count, true
		}
	}
	return h.count, false
}

func (c *call) checkHot(s *step, options []CallOption) outcome {
	if field := s.rule.hot.request; field != nil {
		text, ok := field.valueIn(options)
		if !ok {
			return passed
		}
		return c.limitValues(s, []Value{{kind: StringValue, text: text}}, field.slot)
	}
	values, slot := s.rule.hot.pick(options, c.engine.seed)
	if len(values) == 0 {
		return passed
	}
	return c.limitValues(s, values, slot)
}

func (c *call) limitValues(s *step, values []Value, slot uint64) outcome {
	r := s.rule
	r.noteMatch()
	if r.budget != nil {
		x := c.needExtra() // lending the caller's values would move them to the heap
		clear(x.values)
		x.values = append(x.values[:0], values...)
		return c.checkBudget(r, x.values)
	}
	if r.grade == InFlight {
		return c.limitHeld(r.hot, values, slot)
	}
	result := passed
	for i := 0; i < len(values) && result != ended; i++ {
		var patience int64
		if r.hot.queues {
			patience = c.patience(s)
		}
		wait, ok := r.take(c.res, &values[i], c.now, c.n, patience)
		if !ok {
			return turnedAway(wait)
		}
		result = max(result, c.delay(s, wait))
	}
	return result
}

// take charges n to one value, and returns how long the call must wait.
func (r *rule) take(res *resource, v *Value, now, n, patience int64) (wait int64, ok bool) {
	hash := v.hash(res.engine.seed)
	count, named := r.hot.limit(hash)
	return r.hot.limiter.Take(hash+res.hash*oddMultiplier, named && r.pattern == nil, now, n, patience, count)
}

// oddMultiplier keeps a sum of two hashes from being symmetric in them.
const oddMultiplier = 0x9e3779b97f4a7c15

// limitHeld applies a limit on calls in flight for each value.
func (c *call) limitHeld(h *hotRule, values []Value, slot uint64) outcome {
	if _, ok := c.holds[ofResource].Exact(); !ok {
		return unsure
	}
	x := c.needExtra()
	fresh := !slices.Contains(x.slots, slot)
	if fresh {
		x.slots = append(x.slots, slot)
	}
	result := passed
	for i := range values {
		hash := values[i].hash(c.engine.seed)
		key := hash + slot*oddMultiplier
		if count, _ := h.limit(hash); float64(c.res.held.Count(key)+1) > count {
			result = refused
		}
		if fresh {
			x.held = append(x.held, key)
		}
	}
	c.sure = true // whenever the call is admitted, it is under an exact hold
	return result
}
