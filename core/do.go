package core

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// DoOptions configure [Do]. Nil options and the zero value give the defaults.
type DoOptions[T any] struct {
	// Call says more about the call, as in [Engine.Enter].
	Call []CallOption

	// Timeout puts a deadline on the work's context, after any wait in a queue. If a [DegradeRule] has a
	// Timeout too, the shorter applies. The default is none.
	Timeout time.Duration

	// IsFailure reports whether an error counts against circuit breakers. One
	// that does not is returned as it is. By default all do.
	IsFailure func(err error) bool

	// Idempotent says that the work may safely run again. After a failure it then does, up
	// to twice, if the resource has a [FlowRule.RetryBudget]. Timeout applies to each attempt.
	// An error with a method RetryAfter() time.Duration sets the least wait before the next.
	Idempotent bool

	// IsOverload reports whether an error is a server's way to say that it is
	// overloaded, for [FlowRule.Throttle]. A timeout always counts as one.
	IsOverload func(err error) bool

	// Blocked gives the result when the call, or one nested in it, is refused.
	// If it is nil, Failed does.
	Blocked func(ctx context.Context, refusal *BlockError) (T, error)

	// Failed gives the result when the work fails or times out.
	Failed func(ctx context.Context, err error) (T, error)
}

// Do runs work as a call to a resource, if the rules let it. Under a limit on
// calls in flight it is a bulkhead.
//
// The work runs on the caller's goroutine, so a timeout stops it only through its
// context. A result that comes after the timeout is returned, but counts as a
// failure. So does a panic, which goes on up the stack. Work that ends because
// the caller cancelled ctx counts neither way, and gets no fallback.
//
// Fallbacks run after the call has ended, with the caller's context.
func Do[T any](ctx context.Context, engine *Engine, resource string, work func(context.Context) (T, error), options *DoOptions[T]) (result T, err error) {
	if options == nil {
		options = &DoOptions[T]{}
	}
	if err := ctx.Err(); err != nil {
		return result, err
	}
	entry, err := engine.Enter(ctx, resource, options.Call...)
	failed := errors.Is(err, context.DeadlineExceeded) // in a queue
	if err == nil {
		result, failed, err = options.runWithRetries(ctx, engine, resource, entry, work)
	}
	if err == nil {
		return result, nil
	}
	refusal, blocked := errors.AsType[*BlockError](err)
	switch {
	case blocked && options.Blocked != nil:
		return options.Blocked(ctx, refusal)
	case (blocked || failed) && options.Failed != nil:
		return options.Failed(ctx, err)
	default:
		return result, err
	}
}

// runWithRetries returns the result of the last attempt that was admitted.
func (o *DoOptions[T]) runWithRetries(ctx context.Context, engine *Engine, resource string, entry Entry, work func(context.Context) (T, error)) (result T, failed bool, err error) {
	var retry Retry
	for again := true; again; {
		result, failed, again, err = o.run(ctx, entry, &retry, work)
		if again = again && retry.Wait(ctx) == nil; again {
			var refusal error
			entry, refusal = engine.Enter(ctx, resource, o.Call...)
			again = refusal == nil
		}
	}
	if retry.Exhausted() {
		err = fmt.Errorf("%w (%w)", err, ErrRetriesExhausted)
	}
	return result, failed, err
}

// run does the work of an admitted call, and ends the call.
func (o *DoOptions[T]) run(caller context.Context, entry Entry, retry *Retry, work func(context.Context) (T, error)) (result T, failed, again bool, err error) {
	outcome := Failure // stands if the work panics
	defer func() { entry.End(outcome) }()

	ctx := entry.Context()
	var deadline time.Time
	if timeout := entry.TimeoutWithin(o.Timeout); timeout != 0 {
		var cancel context.CancelFunc
		deadline = time.Now().Add(timeout)
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}

	result, err = work(ctx)
	late := !deadline.IsZero() && !time.Now().Before(deadline)
	if err != nil || !late {
		outcome = Classify(caller, err, o.IsFailure)
	}
	if late {
		entry.noteError(context.DeadlineExceeded)
	} else if err != nil {
		if entry.noteError(err); o.IsOverload != nil && o.IsOverload(err) {
			entry.Overloaded()
		}
	}
	failed = outcome == Failure
	again = failed && err != nil && o.Idempotent && !errors.Is(err, ErrRetriesExhausted) && retry.Allow(entry, pushbackOf(err))
	return result, failed, again, err
}

// pushbackOf returns the wait that an error asks for, or 0.
func pushbackOf(err error) time.Duration {
	type pushback interface {
		error
		RetryAfter() time.Duration
	}
	if asks, ok := errors.AsType[pushback](err); ok {
		return asks.RetryAfter()
	}
	return 0
}
