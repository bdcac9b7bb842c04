package adapter

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/adapter/internal/respond"
	"github.com/sluice/sluice/core"
)

// A Call is a request that a [Guard] has let in. It is also the context to serve
// the request with, which carries its origin and its entrance. Its methods are safe
// for concurrent use.
type Call struct {
	context.Context
	entry core.Entry

	met        *met  // for a second guard further in; nil if there is nothing to tell
	outer      *Call // the same request's call under a guard further out, or nil
	failed     atomic.Bool
	noRetry    atomic.Bool
	hideQuotas bool
}

// met is the resources that a guard found for a request. A guard further in, such
// as one on a mounted router, must not charge them again.
type met struct {
	engine    *core.Engine
	path      string
	resources []string
	room      [2]string
}

func (m *met) isFor(engine *core.Engine, v *view) bool {
	return m != nil && m.engine == engine && m.path == v.path
}

func (m *met) has(resource string) bool { return slices.Contains(m.resources, resource) }

type callKey struct{}

// Value implements [context.Context].
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// End ends the call. Only the first ending counts. If the client has left, the
// outcome says nothing of the server, and counts as [core.Inconclusive].
func (c *Call) End(outcome core.Outcome) {
	if err := c.Err(); err != nil && errors.Is(err, context.Canceled) {
		outcome = core.Inconclusive
	} else if c.failed.Load() {
		outcome = core.Failure
	}
	if outcome == core.Failure && c.outer != nil {
		c.outer.failed.Store(true) // an RPC can fail with a status of 200
	}
	c.entry.End(outcome)
}

// Replied says that a stream has sent its first reply. Its response time ends
// here, and it stays in flight until End.
func (c *Call) Replied() { c.entry.Replied() }

// Exclude leaves time that the client caused, such as by a slow upload, out of the
// response time.
func (c *Call) Exclude(d time.Duration) { c.entry.Exclude(d) }

// Upgraded ends the call as a success when its connection is taken over, since a
// WebSocket's lifetime is no response time.
func (c *Call) Upgraded() { c.entry.End(core.Success) }

// RetryHeader has the value "no" in a response that is not worth retrying.
const RetryHeader = respond.RetryHeader

// ForbidRetry asks the client of the request that ctx serves not to retry it. Sluice's
// clients call it when their own retries have run out, since retries at each layer
// of services would multiply.
func ForbidRetry(ctx context.Context) {
	for call, ok := ctx.Value(callKey{}).(*Call); ok; call, ok = call.Context.Value(callKey{}).(*Call) {
		call.noRetry.Store(true)
	}
}

// RetryForbidden reports whether an error response should have [RetryHeader].
func (c *Call) RetryForbidden() bool { return c.noRetry.Load() }

// Timeout returns the shortest timeout that the call's rules give, or 0.
func (c *Call) Timeout() time.Duration { return c.entry.Timeout() }
