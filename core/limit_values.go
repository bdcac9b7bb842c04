package core

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/table"
)

// This file has the steps that limit each value apart, for hot-parameter and gateway rules.

// limitEachValue returns the step for a limit on the values that p picks.
func (c *compiler) limitEachValue(p picker, limit SharedLimit, behavior Behavior, maxWait time.Duration) call.Checker {
	if c.rule.budget != nil {
		if !limit.PerValue {
			p = nil
		}
		return &sharedStep{budget: c.rule.budget, picker: p, inFlight: limit.Grade == InFlight}
	}
	values := valueLimits{picker: p, seed: c.path.Seed, count: wholeAboveOne(limit.Count), perResource: c.rule.regex}
	if len(limit.Exceptions) > 0 {
		values.exceptions = make(map[uint64]float64, len(limit.Exceptions))
		for value, count := range limit.Exceptions {
			values.exceptions[value.hash(values.seed)] = float64(count)
		}
	}
	switch {
	case limit.Grade == InFlight:
		return &valuesInFlightStep{values, c.valuesInFlight}
	case behavior == Queue:
		s := &valueQueueStep{valueLimits: values, period: limit.Period}
		// Unlike a flow rule's, the wait must be less than the rule's longest.
		s.queues = newQueues(c, limit.PerValue, limit.Capacity, max(0, int64(maxWait)-1), s.weigh)
		return s
	default:
		s := &bucketStep{valueLimits: values, burst: limit.Burst, period: limit.Period}
		s.buckets = newStore(c, limit.PerValue, limit.Capacity, s.weigh)
		return s
	}
}

// valueLimits give each value its limit, and its key in the rule's table.
type valueLimits struct {
	picker
	seed        maphash.Seed
	count       float64
	exceptions  map[uint64]float64 // by the value's hash
	perResource bool               // the rule is a pattern, and each of its resources counts apart
}

func (l *valueLimits) of(t *call.Target, v *Value) (key uint64, count float64) {
	key = v.hash(l.seed)
	count, _ = l.countOf(key)
	if l.perResource {
		key = call.Combine(t.Resource.Hash, key)
	}
	return key, count
}

// countOf returns a value's limit, and whether the rule names that value.
func (l *valueLimits) countOf(hash uint64) (count float64, named bool) {
	if l.exceptions != nil {
		if count, named = l.exceptions[hash]; named {
			return count, true
		}
	}
	return l.count, false
}

// A bucketStep gives each value a token bucket.
type bucketStep struct {
	valueLimits
	burst   int64
	period  time.Duration
	buckets store[pace.Bucket]
}

func (s *bucketStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	values, _ := s.pick(c)
	tightest := skipped
	for i := range values {
		key, count := s.of(t, &values[i])
		if count == 0 {
			return exceeded(0, 0, c.N, 0)
		}
		bucket := s.buckets.lock(c, key)
		if bucket == nil {
			return contended
		}
		refill := pace.Refill{Count: count, Burst: s.burst, Period: s.period}
		next, size := bucket.Refilled(refill, c.Now), refill.Size()
		if used := min(next.Used, size); used+c.N > size {
			return exceeded(size, used, c.N, bucket.FreeAt(refill, min(bucket.Used, size)+c.N-size)-c.Now)
		}
		c.Claim(s, call.Claim{Key: key, A: bucket.Used, B: bucket.FilledAt})
		next.Used += c.N
		*bucket = next
		if answer := passed(size, size-next.Used, next.FreeAt(refill, 1)-c.Now); answer.Tighter(tightest) {
			tightest = answer
		}
	}
	return tightest
}

func (s *bucketStep) Forecast(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	return s.Check(c, t, step)
}

func (s *bucketStep) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if !admitted {
		*s.buckets.locked(c, claim.Key) = pace.Bucket{Used: claim.A, FilledAt: claim.B}
	}
}

func (s *bucketStep) weigh(key uint64, bucket *pace.Bucket, now int64) table.Weight {
	count, named := s.countOf(key)
	refill := pace.Refill{Count: cmp.Or(count, 1), Burst: s.burst, Period: s.period}
	used := bucket.Refilled(refill, now).Used
	if named && used > 0 {
		return table.Pinned
	}
	return table.Spent(float64(used), float64(refill.Size()))
}

// A valueQueueStep gives each value a queue.
type valueQueueStep struct {
	valueLimits
	period time.Duration
	queues *queues
}

func (s *valueQueueStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	return s.eachValue(c, t, s.queues.check)
}

// Reserve waits in the queue of one value after another.
func (s *valueQueueStep) Reserve(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	return s.eachValue(c, t, s.queues.wait)
}

func (s *valueQueueStep) eachValue(c *call.Call, t *call.Target, join func(*call.Call, queuePlace) call.Answer) call.Answer {
	values, _ := s.pick(c)
	answer := skipped
	for i := range values {
		key, count := s.of(t, &values[i])
		if count == 0 {
			return exceeded(0, 0, c.N, 0)
		}
		if answer = join(c, queuePlace{key, pace.RoundedSpacing(c.N, count, s.period), count}); answer.Verdict != call.Pass {
			break
		}
	}
	return answer
}

func (s *valueQueueStep) weigh(key uint64, q *pace.Queue, now int64) table.Weight {
	count, named := s.countOf(key)
	switch gap := now - q.Last; {
	case q.Waiting(), named:
		return table.Pinned
	case gap < pace.Spacing(1, cmp.Or(count, 1), s.period):
		return table.Full
	case gap < int64(s.period): // a heavy call would still have to wait
		return table.Live
	default:
		return table.Expired
	}
}

// valuesInFlight counts the calls in flight for each resource, source and value. The counts
// belong to no rule: limits on one argument share them, and they outlive every edit.
type valuesInFlight struct{ store[int64] }

func newValuesInFlight(e *Engine) *valuesInFlight {
	weigh := func(_ uint64, calls *int64, _ int64) table.Weight {
		if *calls > 0 {
			return table.Pinned
		}
		return table.Expired
	}
	return &valuesInFlight{store[int64]{table.New[int64](true), table.Policy[int64]{Room: e.room, Weigh: weigh, Evictions: &e.path.Evictions}}}
}

func (v *valuesInFlight) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if admitted {
		*v.locked(c, claim.Key)++
		c.Keep(v, claim)
	}
}

func (v *valuesInFlight) Release(c *call.Call, claim call.Claim) {
	v.update(claim.Key, c.Now, func(calls *int64) { *calls-- })
}

// A valuesInFlightStep limits the calls in flight for each value.
type valuesInFlightStep struct {
	valueLimits
	counts *valuesInFlight
}

func (s *valuesInFlightStep) Check(c *call.Call, t *call.Target, _ *call.Step) call.Answer {
	values, source := s.pick(c)
	args, source := argumentsOf(c), call.Combine(t.Resource.Hash, source)
	claimed := slices.Contains(args.sources, source) // by another rule
	tightest := skipped
	for i := range values {
		hash := values[i].hash(s.seed)
		key := call.Combine(source, hash)
		calls := s.counts.lock(c, key)
		if calls == nil {
			return contended
		}
		count, _ := s.countOf(hash)
		limit := whole(count)
		if *calls >= limit {
			return exceeded(limit, *calls, 1, inFlightWait)
		}
		if answer := passed(limit, limit-*calls-1, 0); answer.Tighter(tightest) {
			tightest = answer
		}
		if !claimed {
			c.Claim(s.counts, call.Claim{Key: key})
		}
	}
	args.sources = append(args.sources, source)
	return tightest
}
