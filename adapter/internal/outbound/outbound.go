// Package outbound accounts for client calls that outlive the function that
// began them, as a response's body or a stream does.
package outbound

import (
	"cmp"
	"context"
	"errors"
	"time"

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
	ruled := entry.Timeout()
	if timeout = min(cmp.Or(timeout, ruled), cmp.Or(ruled, timeout)); timeout != 0 {
		call.Context, call.cancel = context.WithTimeout(ctx, timeout)
	}
	return call, nil
}

// Timed reports whether Context has a deadline of its own.
func (c *Call) Timed() bool { return c.cancel != nil }

// Cancelled reports whether the caller has called the call off.
func (c *Call) Cancelled() bool { return errors.Is(c.caller.Err(), context.Canceled) }

// Count ends the call for the engine. Only the first ending counts.
func (c *Call) Count(failure error) {
	if failure != nil && c.Cancelled() {
		c.entry.Abandon()
	} else {
		c.entry.Exit(failure)
	}
}

// End counts the call and releases its context.
func (c *Call) End(failure error) {
	c.Count(failure)
	if c.Timed() {
		c.cancel()
	}
}
