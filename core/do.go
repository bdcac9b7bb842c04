package core

import (
	"context"
	"errors"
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
		result, failed, err = options.run(ctx, entry, work)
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

// run does the work of an admitted call, and ends the call.
func (o *DoOptions[T]) run(caller context.Context, entry Entry, work func(context.Context) (T, error)) (result T, failed bool, err error) {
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
	if late := err == nil && !deadline.IsZero() && !time.Now().Before(deadline); !late {
		outcome = Classify(caller, err, o.IsFailure)
	}
	return result, outcome == Failure, err
}
