package core

import (
	"context"
	"errors"

	"github.com/sluice/sluice/core/internal/call"
)

// An Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	// Success is a call that the resource served, even if its answer was "not found".
	Success = Outcome(call.Success)
	// Failure counts against circuit breakers.
	Failure = Outcome(call.Failure)
	// Inconclusive is a call that shows nothing of the resource's health. Circuit breakers
	// ignore it unless it was already slow, and as a probe it leaves the decision to the next.
	Inconclusive = Outcome(call.Inconclusive)
)

// Classify returns the outcome of work that returned err to a caller whose context is ctx.
// An error is inconclusive if it is a nested call's refusal, or if the caller has cancelled
// ctx. Otherwise it is a failure, unless isFailure is not nil and says that it is none.
func Classify(ctx context.Context, err error, isFailure func(error) bool) Outcome {
	switch {
	case err == nil:
		return Success
	case errors.Is(err, ErrBlocked), errors.Is(ctx.Err(), context.Canceled):
		return Inconclusive
	case isFailure == nil || isFailure(err):
		return Failure
	default:
		return Success
	}
}
