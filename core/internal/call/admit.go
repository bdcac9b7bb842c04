package call

// Admit decides on the call, waiting if a step says so. It reports whether the call may
// go ahead; if not, [Call.Verdict] is Refuse, Late or Ended, and the call has spent nothing.
func (c *Call) Admit() bool {
	defer func() { // also if code of the user's panics in a check
		if !c.admitted {
			c.backOut()
		}
	}()
	for {
		c.lock()
		verdict, s := c.check()
		if verdict == Pass && !c.meters.CanPass(c.N) {
			verdict = Unsure
		}
		switch c.Verdict = verdict; verdict {
		case Pass:
			c.commit()
			return true
		case Refuse, Late:
			c.meters.Refuse(s.Cause, c.N)
			return false
		case Ended:
			return false
		case Unsure:
			c.exact = true
		}
		c.settle(0, false)
		c.unlock()
		c.Args.Restart()
		if (verdict == Wait || verdict == Ask) && c.reserve(s) == Ended {
			c.Verdict = Ended
			return false
		}
	}
}

// Reject counts a call that was refused before any step saw it.
func (c *Call) Reject(cause uint8) {
	c.lock()
	c.meters.Refuse(cause, c.N)
	c.unlock()
}

func (c *Call) backOut() {
	if c.locked {
		c.settle(0, false)
		c.unlock()
	}
	c.release(0)
}

// check runs the steps under the call's locks. Unless all pass, it returns the step
// that the verdict is from.
func (c *Call) check() (Verdict, boundStep) {
	c.Tightest.Limit, c.Shadowed = 0, c.Shadowed[:0]
	var ask boundStep
	for i, s := range c.steps {
		if s.selective && !c.meets(s) {
			continue
		}
		t, claims := &c.targets[s.target], len(c.claims)
		var answer Answer
		if reserved := c.reservation(t, s.Step); reserved == nil {
			answer = s.Checker.Check(c, t, s.Step)
		} else {
			answer = reserved.Answer
		}
		if answer.Verdict == Skip {
			continue
		}
		s.noteMatch()
		switch answer.Verdict {
		case Pass:
			if answer.Tighter(c.Tightest.Answer) && !s.Shadow {
				c.Tightest.Answer, c.Tightest.Step = answer, s.Step
			}
		case Ask:
			if ask.Step == nil {
				ask = s
			}
		case Refuse, Late:
			if !s.Shadow {
				c.Tightest.Answer, c.Tightest.Step, c.Tightest.Resource = answer, s.Step, t.Resource
				return answer.Verdict, s
			}
			c.settle(claims, false)
			c.Shadowed = append(c.Shadowed, Finding{answer, s.Step, t.Resource})
		case Wait:
			return c.forecast(s, answer.Reset, c.steps[i+1:])
		default:
			return answer.Verdict, s
		}
	}
	if ask.Step != nil {
		return Ask, ask
	}
	return Pass, ask
}

// forecast lets a call wait in a queue, unless a later step is sure to refuse it after the
// wait. Otherwise a client that is over its own limit could fill a queue that all clients share.
func (c *Call) forecast(queue boundStep, wait int64, later []boundStep) (Verdict, boundStep) {
	for _, s := range later {
		t := &c.targets[s.target]
		forecaster, ok := s.Checker.(Forecaster)
		if !ok || s.Shadow || s.selective && !c.meets(s) || c.reservation(t, s.Step) != nil {
			continue
		}
		switch answer := forecaster.Forecast(c, t, s.Step); {
		case answer.Verdict == Unsure, answer.Verdict == Contended:
			return answer.Verdict, s
		case answer.Verdict == Refuse && (answer.Reset == 0 || answer.Reset > wait):
			s.noteMatch()
			c.Tightest = Finding{answer, s.Step, t.Resource}
			return Refuse, s
		}
	}
	return Wait, queue
}

// meets reports whether a step for inbound calls or for one entrance applies.
func (c *Call) meets(s boundStep) bool {
	switch {
	case s.Inbound:
		return c.Inbound && !c.Essential && s.target == 0
	case s.Counter == OfWeb && c.Web:
		return true
	case c.Entrance == "":
		return s.Entrance == DefaultEntrance
	default:
		return s.Entrance == c.Entrance
	}
}

// reserve lets a step wait, and records its answer for the next run of the checks.
func (c *Call) reserve(s boundStep) Verdict {
	t, kept := &c.targets[s.target], len(c.kept)
	reserver, _ := s.Checker.(Reserver)
	answer := reserver.Reserve(c, t, s.Step)
	if answer.Verdict != Pass {
		c.release(kept)
	}
	c.reserved = append(c.reserved, Finding{answer, s.Step, t.Resource})
	c.Now = c.Path.Now()
	return answer.Verdict
}

// reservation returns what a step's Reserve has answered to the call, or nil if that has not run.
func (c *Call) reservation(t *Target, s *Step) *Finding {
	for i := range c.reserved {
		if r := &c.reserved[i]; r.Step == s && r.Resource.Hash == t.Resource.Hash {
			return r
		}
	}
	return nil
}

// commit counts the call, confirms its claims and unlocks.
func (c *Call) commit() {
	c.meters.Pass(c.N)
	c.startTiming()
	if len(c.claims) > 0 {
		c.settle(0, true)
	}
	c.unlock()
	c.admitted = true
}
