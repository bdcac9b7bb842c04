// Package sluiceecho5 guards a server of Echo 5.
package sluiceecho5

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/spring"
	"github.com/sluice/sluice/core"
)

// Options configure [Middleware].
type Options = adapter.Options[*echo.Context]

// ErrorKey is where an IsFailure hook finds the error that the handler returned,
// with [echo.Context.Get].
const ErrorKey = "sluice.error"

// Middleware guards routes; add it with Use, since Pre comes before routing. The
// resource of /orders/:id is /orders/{id}. A refused request gets 429, as does
// one whose handler returns a nested call's refusal.
//
// Panics and statuses from 500 up count as errors. A returned error is left to
// Echo's error handler, and counts as 500 unless it has a status of its own.
func Middleware(engine *core.Engine, options *Options) echo.MiddlewareFunc {
	guard := adapter.NewGuard(engine, spring.FromEcho, options)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) (err error) {
			guard.Serve(c, c.Response(), c.Request(), routeOf(c), func(visit adapter.Visit) int {
				c.SetRequest(visit.Request)
				defer c.SetResponse(c.Response()) // outer middleware may look for its own
				c.SetResponse(visit.Writer)
				err = next(c)
				response, status := echo.ResolveResponseStatus(c.Response(), err)
				if err == nil {
					return status
				}
				c.Set(ErrorKey, err)
				switch committed := response != nil && response.Committed; {
				case committed && status < http.StatusBadRequest: // it broke off after a good start
					return cmp.Or(echo.StatusCode(err), http.StatusInternalServerError)
				case !committed && echo.StatusCode(err) == 0 && errors.Is(err, core.ErrBlocked):
					guard.Refuse(c, c.Response(), err)
					err = nil
					return http.StatusTooManyRequests
				default:
					return status
				}
			})
			return err
		}
	}
}

// routeOf knows that Echo itself answers if the path has a route, but none for the method.
func routeOf(c *echo.Context) string {
	if c.Get(echo.ContextKeyHeaderAllow) != nil {
		return adapter.Declined
	}
	return c.Path()
}
