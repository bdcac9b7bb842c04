// Package sluicehertz guards a Hertz server.
package sluicehertz

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cloudwego/hertz/pkg/app"
	"github.com/cloudwego/hertz/pkg/protocol/consts"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/spring"
	"github.com/sluice/sluice/core"
)

// Options configure [Middleware].
type Options = adapter.Options[*app.RequestContext]

// Middleware guards the routes that are added after it. The resource of
// /orders/:id is /orders/{id}. A refused request gets 429. Panics and statuses
// from 500 up count as errors. So does an error that a handler leaves in
// c.Errors, with no status or body, for outer middleware to answer.
func Middleware(engine *core.Engine, options *Options) app.HandlerFunc {
	guard := adapter.NewGuard(engine, spring.FromGin, options)
	return func(ctx context.Context, c *app.RequestContext) {
		call, err := guard.Begin(ctx, c, adapter.Request{
			Method: string(c.Method()), Target: string(c.Request.Header.RequestURI()), Route: routeOf(c), Fields: fields{c},
		})
		if err != nil {
			send(c, guard.Refusal(c, err))
			return
		}
		outcome := core.Failure // stands if a handler panics
		defer func() { call.End(outcome) }()
		for name, value := range call.Headers() {
			c.Header(name, value)
		}
		c.Next(call)
		if c.Response.GetHijackWriter() != nil {
			// The handler streamed through a writer of its own, which hid the first reply.
			call.Exclude(longerThanAnyStream)
		}
		if call.RetryForbidden() {
			c.Header(adapter.RetryHeader, "no")
		}
		outcome = guard.Outcome(c, statusOf(c))
	}
}

const longerThanAnyStream = 365 * 24 * time.Hour

// routeOf leaves a request with no route to the templates, since a NoRoute handler
// may serve it. A CORS preflight is no call of the route that it asks about.
func routeOf(c *app.RequestContext) string {
	route := c.FullPath()
	if route == "" && (c.Response.StatusCode() == consts.StatusMethodNotAllowed || string(c.Method()) == consts.MethodOptions) {
		return adapter.Declined
	}
	return route
}

// statusOf returns the status that a request has, or is likely to get.
func statusOf(c *app.RequestContext) int {
	status, last := c.Response.StatusCode(), c.Errors.Last()
	switch {
	case last == nil, status != consts.StatusOK, c.Response.IsBodyStream(), len(c.Response.BodyBytes()) > 0:
		return status
	case errors.Is(last, core.ErrBlocked):
		return consts.StatusTooManyRequests
	default:
		return consts.StatusInternalServerError
	}
}

func send(c *app.RequestContext, reply adapter.Reply) {
	for name, values := range reply.Header {
		for _, value := range values {
			c.Response.Header.Add(name, value)
		}
	}
	c.Response.SetBody(reply.Body)
	c.AbortWithStatus(reply.Status)
}

type fields struct{ c *app.RequestContext }

func (f fields) Peer() string { return f.c.RemoteAddr().String() }

func (f fields) Values(name string) (values []string) {
	if name == consts.HeaderHost {
		return []string{string(f.c.Host())}
	}
	f.c.Request.Header.VisitAll(func(key, value []byte) {
		if strings.EqualFold(string(key), name) {
			values = append(values, string(value))
		}
	})
	return values
}
