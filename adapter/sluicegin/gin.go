// Package sluicegin guards a Gin server.
package sluicegin

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/respond"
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
	guard := adapter.NewGuard(engine, template, options)
	return func(c *gin.Context) {
		admitted := guard.Serve(c, c.Writer, c.Request, c.FullPath(), func(visit adapter.Visit) int {
			original := c.Request
			c.Request = original.WithContext(visit.Context)
			defer respond.CopyBack(original, c.Request)
			if visit.Upgraded != nil {
				c.Writer = &upgrader{c.Writer, visit.Upgraded}
			}
			c.Next()
			return statusOf(c)
		})
		if !admitted {
			c.Abort()
		}
	}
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

var wildcard = regexp.MustCompile(`\\:|[:*][^/]+`)

// template spells a route as Spring does.
func template(route string) string {
	return wildcard.ReplaceAllStringFunc(route, func(name string) string {
		if name == `\:` {
			return ":"
		}
		return "{" + strings.TrimPrefix(name, ":") + "}"
	})
}

// An upgrader ends its request when the connection is taken over.
type upgrader struct {
	gin.ResponseWriter
	upgraded func()
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return (&respond.Writer{ResponseWriter: u.ResponseWriter, OnHijack: u.upgraded}).Hijack()
}

func (u *upgrader) Unwrap() http.ResponseWriter { return u.ResponseWriter }
