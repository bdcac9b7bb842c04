// Package sluicegin guards a Gin server.
package sluicegin

import (
	"bufio"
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
// from 500 up count as errors.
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
			return c.Writer.Status()
		})
		if !admitted {
			c.Abort()
		}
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
