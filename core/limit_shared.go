package core

import "github.com/sluice/sluice/core/internal/call"

// A sharedStep spends a limit that a cluster holds. Most calls are decided from the
// instance's leases during the check. The rest ask the cluster once every local rule has passed.
type sharedStep struct {
	budget   Budget
	picker   picker // nil if all calls share one counter
	inFlight bool   // each call takes one place, and gives it back when it ends
}

// A sharedGrant is what a budget has granted to a call.
type sharedGrant struct {
	Grant
	n      int64
	values []Value
}

func (s *sharedStep) request(c *call.Call) (n int64, values []Value, applies bool) {
	if s.picker != nil {
		if values, _ = s.picker.pick(c); len(values) == 0 {
			return 0, nil, false
		}
	}
	if s.inFlight {
		return 1, values, true
	}
	return c.N, values, true
}

func (s *sharedStep) Check(c *call.Call, _ *call.Target, _ *call.Step) call.Answer {
	n, values, applies := s.request(c)
	if !applies {
		return skipped
	}
	grant, decided := s.budget.TryTake(n, values)
	if !decided {
		return call.Answer{Verdict: call.Ask}
	}
	if grant.OK {
		c.Claim(s, noteGrant(c, sharedGrant{grant, n, values}))
	}
	return grant.answer()
}

func (s *sharedStep) Forecast(c *call.Call, t *call.Target, step *call.Step) call.Answer {
	if s.inFlight {
		return skipped
	}
	return s.Check(c, t, step)
}

func (s *sharedStep) Reserve(c *call.Call, _ *call.Target, step *call.Step) call.Answer {
	n, values, _ := s.request(c)
	grant := s.budget.Take(c.Context, n, values)
	switch {
	case grant.OK:
		c.Keep(s, noteGrant(c, sharedGrant{grant, n, values}))
	case c.Context.Err() == nil:
	case step.Shadow:
		return skipped
	default:
		return ended
	}
	return grant.answer()
}

func (s *sharedStep) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if !admitted {
		s.refund(c, claim)
	} else if s.inFlight {
		c.Keep(s, claim)
	}
}

func (s *sharedStep) Release(c *call.Call, claim call.Claim) {
	if !c.Admitted() || s.inFlight {
		s.refund(c, claim)
	}
}

func noteGrant(c *call.Call, grant sharedGrant) call.Claim {
	args := argumentsOf(c)
	args.grants = append(args.grants, grant)
	return call.Claim{A: int64(len(args.grants) - 1)}
}

func (s *sharedStep) refund(c *call.Call, claim call.Claim) {
	granted := &argumentsOf(c).grants[claim.A]
	s.budget.Refund(granted.n, granted.values, granted.Grant)
}

func (g Grant) answer() call.Answer {
	answer := passed(g.Limit, g.Remaining, int64(g.Reset))
	if !g.OK {
		answer.Verdict = call.Refuse
	}
	return answer
}
