// Package outbound accounts for client calls that outlive the function that
// began them, as a response's body or a stream does.
package outbound

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// A Call is an admitted call.
type Call struct {
	// Context is the one to make the call with. It has the deadline.
	Context context.Context

	caller context.Context
	entry  core.Entry
	cancel context.CancelFunc // nil without a timeout
}

// Begin enters a resource. The call's deadline is the sooner of timeout and its
// rules', where 0 is none.
func Begin(ctx context.Context, engine *core.Engine, resource string, timeout time.Duration, options []core.CallOption) (Call, error) {
	if err := ctx.Err(); err != nil {
		return Call{}, err
	}
	entry, err := engine.Enter(ctx, resource, options...)
	if err != nil {
		return Call{}, err
	}
	call := Call{Context: ctx, caller: ctx, entry: entry}
	if timeout = entry.TimeoutWithin(timeout); timeout != 0 {
		call.Context, call.cancel = context.WithTimeout(ctx, timeout)
	}
	return call, nil
}

// Timed reports whether Context has a deadline of its own.
func (c *Call) Timed() bool { return c.cancel != nil }

// Cancelled reports whether the caller has called the call off.
func (c *Call) Cancelled() bool { return errors.Is(c.caller.Err(), context.Canceled) }

// Replied says that a stream's first reply has come.
func (c *Call) Replied() { c.entry.Replied() }

// Overloaded says that the server was too busy for the call.
func (c *Call) Overloaded() { c.entry.Overloaded() }

// Priority returns the call's priority, for its server.
func (c *Call) Priority() core.Priority { return core.PriorityOf(c.entry.Context()) }

// MayRetry is [core.Retry.Allow]. It must come before the call is counted.
func (c *Call) MayRetry(retry *core.Retry, pushback time.Duration) bool {
	return retry.Allow(c.entry, pushback)
}

// Count ends the call for the engine. Only the first ending counts. With a nil
// isFailure every error is a failure.
func (c *Call) Count(err error, isFailure func(error) bool) {
	if errors.Is(err, context.DeadlineExceeded) {
		c.Overloaded()
	}
	c.entry.End(core.Classify(c.caller, err, isFailure))
}

// End counts the call and releases its context.
func (c *Call) End(err error, isFailure func(error) bool) {
	c.Count(err, isFailure)
	if c.Timed() {
		c.cancel()
	}
}

// ErrPanicked is the error of a call that did not return.
var ErrPanicked = errors.New("the call panicked")

// BeginRPC is [Begin] for a procedure, /pkg.Service/Method, under the options that
// a server would name it by. An exempt call counts nowhere.
func BeginRPC(ctx context.Context, engine *core.Engine, options *adapter.RPCOptions, procedure string, message any) (Call, error) {
	name := Resource(ctx, procedure, options.LeadingSlash, options.Resource)
	if name == "" {
		return Call{Context: ctx, caller: ctx}, nil
	}
	var args []core.CallOption
	if options.Args != nil {
		args = options.Args(ctx, message)
	}
	return Begin(ctx, engine, name, 0, args)
}

// Resource names a procedure; "" exempts it. rename may be nil.
func Resource(ctx context.Context, procedure string, leadingSlash bool, rename func(context.Context, string) string) string {
	if !leadingSlash {
		procedure = strings.TrimPrefix(procedure, "/")
	}
	if rename != nil {
		return rename(ctx, procedure)
	}
	return procedure
}
