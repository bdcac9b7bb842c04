// Package sluiceecho guards a server of Echo 4. For Echo 5 there is sluiceecho5.
package sluiceecho

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/spring"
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
	guard := adapter.NewGuard(engine, spring.FromEcho, options)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) (err error) {
			response := c.Response()
			guard.Serve(c, response, c.Request(), routeOf(c), func(visit adapter.Visit) int {
				c.SetRequest(visit.Request)
				// Echo's response stays outermost, since its handlers write to it directly.
				visit.Writer.ResponseWriter, response.Writer = response.Writer, visit.Writer
				defer func() { response.Writer = visit.Writer.ResponseWriter }() // outer middleware may look for its own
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

// routeOf knows that Echo itself answers if the path has a route, but none for the method.
func routeOf(c echo.Context) string {
	if c.Get(echo.ContextKeyHeaderAllow) != nil {
		return adapter.Declined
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
