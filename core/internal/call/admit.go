package call

// Admit decides on the call, waiting if a step says so. It reports whether the call may
// go ahead; if not, [Call.Verdict] is Refuse, Late or Ended, and the call has spent nothing.
func (c *Call) Admit() bool {
	c.prepare()
	defer c.backOutUnlessAdmitted() // also if code of the user's panics in a check
	for {
		c.lock()
		verdict, s := c.check()
		switch c.Verdict = verdict; verdict {
		case Pass:
			c.commit()
			return true
		case Refuse, Late:
			c.countRefusal(s.Cause)
			return false
		case Ended:
			return false
		case Unsure:
			c.exact = true
		}
		c.settle(0, false)
		c.unlock()
		if (verdict == Wait || verdict == Ask) && c.reserve(s) == Ended {
			c.Verdict = Ended
			return false
		}
		c.Args.Restart()
	}
}

// Reject counts a call that was refused before any step saw it.
func (c *Call) Reject(cause uint8) {
	c.prepare()
	c.lock()
	c.countRefusal(cause)
	c.unlock()
}

func (c *Call) backOutUnlessAdmitted() {
	if c.admitted {
		return
	}
	if c.locked {
		c.settle(0, false)
		c.unlock()
	}
	c.release(0)
}

// check runs the steps under the call's locks. Unless all pass, it returns the step
// that the verdict is from.
func (c *Call) check() (Verdict, boundStep) {
	c.Tightest.Answer, c.Shadowed = Answer{}, c.Shadowed[:0]
	var ask boundStep
	for _, s := range c.steps {
		if (s.Inbound || s.Entrance != "") && !c.meets(s) {
			continue
		}
		claims := len(c.claims)
		answer, reserved := c.reservation(s)
		if !reserved {
			answer = s.Checker.Check(c, s.target, s.Step)
		}
		if answer.Verdict == Skip {
			continue
		}
		s.noteMatch()
		switch answer.Verdict {
		case Pass:
			if answer.Tighter(c.Tightest.Answer) && !s.Shadow {
				c.Tightest = Finding{answer, s.Step, s.target.Resource}
			}
		case Ask:
			if ask.Step == nil {
				ask = s
			}
		case Refuse, Late:
			if !s.Shadow {
				c.Tightest = Finding{answer, s.Step, s.target.Resource}
				return answer.Verdict, s
			}
			c.settle(claims, false)
			c.Shadowed = append(c.Shadowed, Finding{answer, s.Step, s.target.Resource})
		default:
			return answer.Verdict, s
		}
	}
	switch {
	case ask.Step != nil:
		return Ask, ask
	case !c.canCount():
		return Unsure, ask
	default:
		return Pass, ask
	}
}

// meets reports whether a step for inbound calls or for one entrance applies.
func (c *Call) meets(s boundStep) bool {
	switch {
	case s.Inbound:
		return c.Inbound && !c.Essential && s.target == &c.targets[0]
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
	kept := len(c.kept)
	reserver, _ := s.Checker.(Reserver)
	answer := reserver.Reserve(c, s.target, s.Step)
	if answer.Verdict != Pass {
		c.release(kept)
	}
	c.reserved = append(c.reserved, Finding{answer, s.Step, s.target.Resource})
	c.Now = c.Path.Now()
	return answer.Verdict
}

func (c *Call) reservation(s boundStep) (Answer, bool) {
	for i := range c.reserved {
		if r := &c.reserved[i]; r.Step == s.Step && r.Resource.Hash == s.target.Resource.Hash {
			return r.Answer, true
		}
	}
	return Answer{}, false
}

// canCount reports whether every hold has room for the call in its own cell.
func (c *Call) canCount() bool {
	for i := range c.own {
		t := &c.targets[i]
		for j := range t.held {
			if !t.holds[j].CanPass(c.N) {
				return false
			}
		}
	}
	return !c.Inbound || c.inbound.CanPass(c.N)
}

// commit counts the call, confirms its claims and unlocks.
func (c *Call) commit() {
	timed := false
	for i := range c.own {
		t := &c.targets[i]
		for j := range t.held {
			t.holds[j].Pass(c.N)
		}
		if i > 0 {
			t.holds[0].Join(c.N)
		}
		timed = timed || t.plan.Timed || c.Inbound && t.plan.TimedInbound
	}
	if c.Inbound {
		c.inbound.Pass(c.N)
	}
	c.startTiming(timed)
	c.settle(0, true)
	c.unlock()
	c.admitted = true
}

func (c *Call) countRefusal(cause uint8) {
	for i := range c.own {
		t := &c.targets[i]
		for j := range t.held {
			t.holds[j].Refuse(cause, c.N, i > 0 && j == 0)
		}
	}
	if c.Inbound {
		c.inbound.Refuse(cause, c.N, false)
	}
}
