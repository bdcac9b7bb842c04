package core

import (
	"errors"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// ErrBlocked matches, through [errors.Is], every refusal of a call.
var ErrBlocked = errors.New("blocked")

// A BlockError is a refusal. Calls that are refused alike may share one, so it must
// not be changed.
type BlockError struct {
	// Rule is the rule that refused, with its defaults filled in, or nil if a
	// [Check] did.
	Rule Rule

	limit, remaining   int64 // limit is negative if the rule counts nothing
	period, retryAfter time.Duration
	check              error
	quotas             []Allowance
}

// Kind returns the kind of the rule that refused, or [KindCheck].
func (e *BlockError) Kind() Kind {
	if e.Rule == nil {
		return KindCheck
	}
	return e.Rule.Kind()
}

// RetryAfter returns how long after the refusal the rule would let the same call through,
// if no other took its place, in whole milliseconds. It is 0 where waiting cannot help: under an authority rule, a
// limit of 0, or a limit below the call's weight. It is a second where nobody can know, as
// under a limit on calls in flight.
func (e *BlockError) RetryAfter() time.Duration { return e.retryAfter }

// Shed reports whether the call was refused because a service is overloaded, and not because
// its caller went over a limit: by an adaptive limit, or by a client's throttle.
func (e *BlockError) Shed() bool {
	switch rule := e.Rule.(type) {
	case FlowRule:
		return e.limit < 0 && (rule.Adaptive || rule.Throttle)
	case SystemRule:
		return e.limit < 0 && rule.Adaptive
	default:
		return false
	}
}

// Allowance returns the limit that the call did not fit in. There is none if the rule
// counts no calls, as a circuit breaker does not.
func (e *BlockError) Allowance() (Allowance, bool) {
	if e.Rule == nil || e.limit < 0 {
		return Allowance{}, false
	}
	return Allowance{e.Rule, e.limit, e.remaining, e.period, e.retryAfter}, true
}

func (e *BlockError) Error() string {
	if e.check != nil {
		return "blocked: " + e.check.Error()
	}
	if e.Rule == nil {
		return "blocked"
	}
	return "blocked by a rule (" + string(e.Kind()) + "): " + e.Rule.String()
}

// Is reports whether target is [ErrBlocked].
func (e *BlockError) Is(target error) bool { return target == ErrBlocked }

// Unwrap returns the error of the [Check] that refused, if one did.
func (e *BlockError) Unwrap() error { return e.check }

// An Allowance is how much of one rule's limit is left, as of one verdict.
type Allowance struct {
	Rule  Rule
	Limit int64 // for this call's value or caller
	// Remaining is what is left after the call. It may be too high while a limit is
	// far from spent and several cores or instances are spending it.
	Remaining int64
	Period    time.Duration // that Limit is for; 0 for calls in flight
	// Reset is the time until more of the limit is available, or after a refusal its RetryAfter.
	Reset time.Duration
}

func allowanceOf(r *rule, answer call.Answer) Allowance {
	return Allowance{r.spec, answer.Limit, answer.Remaining, r.period, time.Duration(answer.Reset)}
}
