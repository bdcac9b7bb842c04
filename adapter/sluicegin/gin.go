// Package sluicegin guards a Gin server.
package sluicegin

import (
	"bufio"
	"errors"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/spring"
	"github.com/sluice/sluice/core"
)

// Options configure [Middleware].
type Options = adapter.Options[*gin.Context]

// Middleware guards the routes that are added after it. The resource of
// /orders/:id is /orders/{id}. A refused request gets 429. Panics and statuses
// from 500 up count as errors. So does an error that a handler leaves in
// c.Errors, with no status or body, for outer middleware to answer.
//
// Make nested calls with c.Request.Context(), which has the origin and the
// entrance; c itself has them only under [gin.Engine.ContextWithFallback].
func Middleware(engine *core.Engine, options *Options) gin.HandlerFunc {
	guard := adapter.NewGuard(engine, spring.FromGin, options)
	return func(c *gin.Context) {
		admitted := guard.Serve(c, c.Writer, c.Request, routeOf(c), func(visit adapter.Visit) int {
			outer := c.Writer
			defer func() { c.Writer = outer }() // outer middleware may look for its own
			c.Request, c.Writer = visit.Request, &writer{outer, visit.Writer}
			c.Next()
			return statusOf(c)
		})
		if !admitted {
			c.Abort()
		}
	}
}

// routeOf leaves a request with no route to the templates, since a NoRoute handler
// may serve it. A CORS preflight is no call of the route that it asks about.
func routeOf(c *gin.Context) string {
	route := c.FullPath()
	if route == "" && (c.Writer.Status() == http.StatusMethodNotAllowed || c.Request.Method == http.MethodOptions) {
		return adapter.Declined
	}
	return route
}

// statusOf returns the status that a request has, or is likely to get.
func statusOf(c *gin.Context) int {
	status, last := c.Writer.Status(), c.Errors.Last()
	switch {
	case last == nil, c.Writer.Written(), status != http.StatusOK:
		return status
	case errors.Is(last, core.ErrBlocked):
		return http.StatusTooManyRequests
	case last.Type == gin.ErrorTypeBind:
		return http.StatusBadRequest
	default:
		return http.StatusInternalServerError
	}
}

// A writer sends the body through the guard's writer, which wraps Gin's.
type writer struct {
	gin.ResponseWriter
	guarded *adapter.ResponseWriter
}

func (w *writer) WriteHeader(status int)                       { w.guarded.WriteHeader(status) }
func (w *writer) Write(data []byte) (int, error)               { return w.guarded.Write(data) }
func (w *writer) WriteString(s string) (int, error)            { return w.guarded.WriteString(s) }
func (w *writer) Flush()                                       { w.guarded.Flush() }
func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.guarded.Hijack() }
func (w *writer) Unwrap() http.ResponseWriter                  { return w.ResponseWriter }
