// Package sluiceecho guards an Echo server.
package sluiceecho

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/respond"
	"github.com/sluice/sluice/core"
)

// Options configure [Middleware].
type Options = adapter.Options[echo.Context]

// ErrorKey is where an IsFailure hook finds the error that the handler returned,
// with [echo.Context.Get].
const ErrorKey = "sluice.error"

// Middleware guards routes; add it with Use, since Pre comes before routing. The
// resource of /orders/:id is /orders/{id}. A refused request gets 429, as does
// one whose handler returns a nested call's refusal.
//
// Panics and statuses from 500 up count as errors. A returned error is left to
// Echo's error handler, and counts as 500 unless it is an [echo.HTTPError].
func Middleware(engine *core.Engine, options *Options) echo.MiddlewareFunc {
	guard := adapter.NewGuard(engine, template, options)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) (err error) {
			r, response := c.Request(), c.Response()
			guard.Serve(c, response, r, routeOf(c), func(visit adapter.Visit) int {
				served := r.WithContext(visit.Context)
				defer respond.CopyBack(r, served)
				c.SetRequest(served)
				if visit.Upgraded != nil {
					response.Writer = &respond.Writer{ResponseWriter: response.Writer, OnHijack: visit.Upgraded}
				}
				if err = next(c); err == nil {
					return response.Status
				}
				c.Set(ErrorKey, err)
				switch status, ok := statusOf(err); {
				case response.Committed && response.Status >= http.StatusBadRequest:
				case ok:
					return status
				case errors.Is(err, core.ErrBlocked) && !response.Committed:
					guard.Refuse(c, response, err)
					err = nil
				default:
					return http.StatusInternalServerError
				}
				return response.Status
			})
			return err
		}
	}
}

// routeOf returns "" if the path has a route but none for the method, so that Echo itself answers.
func routeOf(c echo.Context) string {
	if c.Get(echo.ContextKeyHeaderAllow) != nil {
		return ""
	}
	return c.Path()
}

// statusOf reads an error as Echo's default handler does, which unwraps nothing
// but one Internal.
//
//nolint:errorlint // see above
func statusOf(err error) (status int, ok bool) {
	known, ok := err.(*echo.HTTPError)
	if !ok {
		return 0, false
	}
	if inner, ok := known.Internal.(*echo.HTTPError); ok {
		return inner.Code, true
	}
	return known.Code, true
}

var wildcard = regexp.MustCompile(`\\:|:[^/\\]+|\*`)

// template spells a route as Spring does.
func template(route string) string {
	return wildcard.ReplaceAllStringFunc(route, func(name string) string {
		switch name {
		case `\:`:
			return ":"
		case "*":
			return "**"
		default:
			return "{" + name[1:] + "}"
		}
	})
}
