package core

import (
	"errors"
	"time"

	"github.com/sluice/sluice/core/internal/breaker"
	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/pace"
)

// ErrBlocked matches, through [errors.Is], every refusal of a call.
var ErrBlocked = errors.New("blocked")

// A BlockError is a refusal. All calls that one rule refuses share it, so it
// must not be changed.
type BlockError struct {
	// Rule is the rule that refused, with its defaults filled in, or nil if a
	// [Check] did.
	Rule Rule

	retryAfter time.Duration
	breaker    *breaker.Breaker
	engine     *Engine
	check      error
}

// Kind returns the kind of the rule that refused, or [KindCheck].
func (e *BlockError) Kind() Kind {
	if e.Rule == nil {
		return KindCheck
	}
	return e.Rule.Kind()
}

// RetryAfter returns how long to wait before trying again: until a breaker's
// next probe, or for a limit's period. It is 0 where waiting cannot help, as
// under an authority rule or a limit of 0.
func (e *BlockError) RetryAfter() time.Duration {
	if e.breaker == nil {
		return e.retryAfter
	}
	if e.breaker.State() == breaker.Open {
		return max(time.Millisecond, time.Duration(e.breaker.RetryAt()-e.engine.now()))
	}
	return time.Second // a probe may close it at any moment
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

func retryAfter(count float64, period time.Duration) time.Duration {
	if count == 0 {
		return 0
	}
	return time.Duration(pace.Spacing(1, min(count, 1), period))
}

// A cause is a kind that can refuse calls, in the order of checking.
type cause uint8

const (
	byCheck cause = iota
	byAuthority
	bySystem
	byGateway
	byParam
	byFlow
	byBreaker
)

func (c cause) kind() Kind {
	return [meter.Causes]Kind{KindCheck, KindAuthority, KindSystem, KindGatewayFlow, KindParamFlow, KindFlow, KindDegrade}[c]
}
