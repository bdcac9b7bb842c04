package core

import (
	"context"
	"hash/maphash"
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/table"
	"github.com/sluice/sluice/core/internal/window"
)

// A sliding quota counts in tenths of its period. Its window is the current tenth and the ten
// before it, so it always reaches back a whole period.
const quotaBuckets = 10

func (r QuotaRule) compile(c *compiler) error {
	s := &quotaStep{rule: c.rule, path: c.path, limit: r.Limit}
	for _, selector := range r.By {
		s.by = append(s.by, selector.compile())
	}
	for _, condition := range r.When {
		selected := condition.Selector.compile()
		s.when = append(s.when, quotaCondition{selected, string(selected.appendText(nil, condition.Value))})
	}
	s.shape = window.Shape{Span: int64(c.rule.period) / quotaBuckets, Buckets: quotaBuckets + 1}
	if calendar := r.calendar(); calendar != nil {
		s.shape = window.Shape{Calendar: calendar.bounds}
	}

	if c.rule.budget != nil {
		s.shared = &sharedStep{budget: c.rule.budget, picker: s}
	} else {
		s.overrides = make(map[uint64]int64, len(r.Overrides))
		for _, override := range r.Overrides {
			s.overrides[s.hash(r.appendKey(nil, override.Values))] = override.Limit
		}
		s.store = newStore(c, len(r.By) > 0, 0, s.weigh)
	}
	c.add(call.Step{Checker: s})
	return nil
}

// A quotaStep counts a quota in the cluster if there is one, and else in its own windows.
type quotaStep struct {
	rule *rule
	path *call.Path
	by   []selection
	when []quotaCondition

	shared *sharedStep

	windows
	limit     int64
	overrides map[uint64]int64 // by key
}

type quotaCondition struct {
	selection
	want string
}

func (s *quotaStep) Check(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	args := argumentsOf(c)
	if !s.applies(c, args) {
		return skipped
	}
	if s.shared != nil {
		answer := s.shared.Check(c, t, step)
		return s.note(c, args.derived[len(args.derived)-1].bits, answer)
	}
	key := s.hash(s.key(c, args))
	limit, _ := s.limitOf(key)
	return s.note(c, key, s.spend(c, key, limit, nil))
}

func (s *quotaStep) Forecast(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	return s.Check(c, t, step)
}

// Reserve asks the cluster.
func (s *quotaStep) Reserve(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	answer, args := s.shared.Reserve(c, t, step), argumentsOf(c)
	s.note(c, args.derived[len(args.derived)-1].bits, answer)
	args.reservedQuotas = len(args.quotas)
	return answer
}

func (s *quotaStep) applies(c *call.Call, args *arguments) bool {
	for i := range s.when {
		when := &s.when[i]
		args.text = when.appendValue(args.text[:0], c, args)
		headForGet := when.part == Method && when.want == "GET" && string(args.text) == "HEAD"
		if string(args.text) != when.want && !headForGet {
			return false
		}
	}
	return true
}

// key returns the call's values as [QuotaRule.appendKey] joins them.
func (s *quotaStep) key(c *call.Call, args *arguments) []byte {
	key := args.text[:0]
	for i := range s.by {
		key = endQuotaValue(s.by[i].appendValue(key, c, args), len(key))
	}
	args.text = key
	return key
}

func (s *quotaStep) hash(key []byte) uint64 { return maphash.Bytes(s.path.Seed, key) }

// pick gives the cluster the digest of the call's values.
func (s *quotaStep) pick(c *call.Call) ([]Value, uint64) {
	args := argumentsOf(c)
	return args.derive(quotaDigest(s.key(c, args))), 0
}

func (s *quotaStep) limitOf(key uint64) (limit int64, overridden bool) {
	if limit, overridden = s.overrides[key]; overridden {
		return limit, true
	}
	return s.limit, false
}

func (s *quotaStep) weigh(key uint64, counter *window.Counter, now int64) table.Weight {
	limit, overridden := s.limitOf(key)
	used := counter.Sum(&s.shape, now)
	if overridden && used > 0 {
		return table.Pinned
	}
	return table.Spent(float64(used), float64(limit))
}

// note records the quota's answer to a call, and returns it.
func (s *quotaStep) note(c *call.Call, key uint64, answer call.Answer) call.Answer {
	if answer.Verdict != call.Pass && answer.Verdict != call.Refuse {
		return answer
	}
	use, args := quotaUse{step: s, key: key, answer: answer, period: s.rule.period}, argumentsOf(c)
	if s.shape.Calendar != nil {
		start, end := s.shape.Bucket(c.Now)
		use.period = time.Duration(end - start)
	}
	args.quotas = append(args.quotas, use)
	return answer
}

// A quotaUse is one quota's part in one call.
type quotaUse struct {
	step   *quotaStep
	key    uint64
	answer call.Answer
	period time.Duration
}

// appendQuotas appends what is left of the call's enforced quotas. If the call was
// refused, its weight is given back to those that had room for it.
func (r *record) appendQuotas(allowances []Allowance) []Allowance {
	for _, use := range r.args.quotas {
		allowance := allowanceOf(use.step.rule, use.answer)
		if allowance.Period = use.period; use.answer.Verdict == call.Pass && !r.Admitted() {
			allowance.Remaining += r.N
		}
		if use.step.rule.mode == Enforce {
			allowances = append(allowances, allowance)
		}
	}
	return allowances
}

// Quotas yields what was left of each enforced quota when the call was admitted. Once the
// call has ended it yields nothing.
func (e Entry) Quotas() iter.Seq[Allowance] {
	return func(yield func(Allowance) bool) {
		allowances := make([]Allowance, 0, 4)
		e.visit(func(r *record) { allowances = r.appendQuotas(allowances) })
		slices.Values(allowances)(yield)
	}
}

// Quotas yields what is left of each enforced quota that the call met before it was refused.
func (e *BlockError) Quotas() iter.Seq[Allowance] { return slices.Values(e.quotas) }

// A quotaList is the counters that a call can be charged to, also after its record has
// been reused. The zero value is empty.
type quotaList struct {
	step *quotaStep
	key  uint64
	rest *quotaList
}

// quotaList returns the counters of an admitted call, less those of shadow
// quotas that would have refused it.
func (a *arguments) quotaList() (list quotaList) {
	const block = 64 // the links of so many calls are allocated at once
	for i := range a.quotas {
		use, rest := &a.quotas[i], (*quotaList)(nil)
		if use.answer.Verdict != call.Pass {
			continue
		}
		if list.step != nil {
			if len(a.freeLinks) == 0 {
				a.freeLinks = make([]quotaList, block)
			}
			rest, a.freeLinks = &a.freeLinks[0], a.freeLinks[1:]
			*rest = list
		}
		list = quotaList{use.step, use.key, rest}
	}
	return list
}

func (l *quotaList) charge(n int64) {
	for ; l != nil && l.step != nil && n > 0; l = l.rest {
		if s := l.step; s.shared != nil {
			s.shared.budget.Charge(min(n, maxQuota), []Value{{kind: IntValue, bits: l.key}})
		} else {
			now := s.path.Now()
			s.update(l.key, now, func(counter *window.Counter) { counter.Add(&s.shape, now, n) })
		}
	}
}

// Charge adds a cost that is known only afterwards, such as a model's tokens, to each
// quota that the call was admitted under. It may overdraw them, and later calls are then refused
// until the period gives the units back. It works before and after the call's end.
func (e Entry) Charge(n int) { e.scope.quotas.charge(int64(n)) }

// Charge is [Entry.Charge] for a handler that has only a context. It charges the
// innermost call around ctx that has any quota.
func Charge(ctx context.Context, n int) {
	for s := scopeOf(ctx); s != nil; s = scopeOf(s.Context) {
		if s.quotas.step != nil {
			s.quotas.charge(int64(n))
			return
		}
	}
}
