// Package sluicefiber guards a server of Fiber 3.
package sluicefiber

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v3"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// Options configure [Middleware].
type Options = adapter.Options[fiber.Ctx]

// ErrorKey is where an IsFailure hook finds the error that the handler returned,
// with [fiber.Ctx.Locals].
const ErrorKey = "sluice.error"

// Middleware guards the routes that are added after it. A refused request gets 429,
// as does one whose handler returns a nested call's refusal.
//
// Fiber runs what is added with Use before it picks a route. So a request's resource
// is the template that a rule names, or failing that its cleaned path. As the first
// handler of a route such as /orders/:id, the resource is /orders/{id}.
//
// Panics and statuses from 500 up count as errors. A returned error is left to
// Fiber's error handler, and counts as 500 unless it is a [fiber.Error].
//
// Make nested calls with c.Context(), which has the origin and the entrance.
func Middleware(engine *core.Engine, options *Options) fiber.Handler {
	guard := adapter.NewGuard(engine, template, withOwnOrigin(options))
	var ignoresCase sync.Map // by *fiber.App, whose Config method makes a large copy
	return func(c fiber.Ctx) error {
		ignoreCase, ok := ignoresCase.Load(c.App())
		if !ok {
			ignoreCase, _ = ignoresCase.LoadOrStore(c.App(), !c.App().Config().CaseSensitive)
		}
		call, err := guard.Begin(c.Context(), c, adapter.Request{
			Method: c.Method(), Target: strings.Clone(c.OriginalURL()), RoutedPath: rewrittenPath(c),
			Route: routeOf(c), IgnoreCase: ignoreCase == true, Fields: fields{c},
		})
		if err != nil {
			return send(c, guard.Refusal(c, err))
		}
		outcome := core.Failure // stands if a handler panics
		defer func() { call.End(outcome) }()
		for name, value := range call.Headers() {
			c.Set(name, value)
		}
		c.SetContext(call)

		err = c.Next()
		status := c.Response().StatusCode()
		if err != nil {
			c.Locals(ErrorKey, err)
			if known, ok := errors.AsType[*fiber.Error](err); ok {
				status = known.Code
			} else if errors.Is(err, core.ErrBlocked) {
				status, err = fiber.StatusTooManyRequests, send(c, guard.Refusal(c, err))
			} else {
				status = fiber.StatusInternalServerError
			}
		}
		if call.RetryForbidden() {
			c.Set(adapter.RetryHeader, "no")
		}
		outcome = guard.Outcome(c, status)
		return err
	}
}

// withOwnOrigin copies each origin out of Fiber's buffers, which the next request
// overwrites while this one's context may live on.
func withOwnOrigin(options *Options) *Options {
	if options == nil || options.Origin == nil {
		return options
	}
	own, origin := *options, options.Origin
	own.Origin = func(c fiber.Ctx) string { return strings.Clone(origin(c)) }
	return &own
}

// routeOf returns a route only if Fiber has picked one; that of Use is a prefix.
func routeOf(c fiber.Ctx) string {
	if !c.Matched() {
		return adapter.ByPath
	}
	return c.FullPath()
}

// rewrittenPath returns the path that earlier middleware has set, if any has.
func rewrittenPath(c fiber.Ctx) string {
	if path, _, _ := strings.Cut(c.OriginalURL(), "?"); path == c.Path() {
		return ""
	}
	return strings.Clone(c.Path())
}

func send(c fiber.Ctx, reply adapter.Reply) error {
	for name, values := range reply.Header {
		c.Response().Header.Del(name)
		for _, value := range values {
			c.Response().Header.Add(name, value)
		}
	}
	return c.Status(reply.Status).Send(reply.Body)
}

type fields struct{ c fiber.Ctx }

func (f fields) Peer() string { return f.c.RequestCtx().RemoteAddr().String() }

func (f fields) Values(name string) (values []string) {
	if name == fiber.HeaderHost {
		return []string{string(f.c.Request().Host())}
	}
	// PeekAll would miss a header in another letter case under DisableHeaderNormalizing.
	for key, value := range f.c.Request().Header.All() {
		if strings.EqualFold(string(key), name) {
			values = append(values, string(value))
		}
	}
	return values
}

var wildcard = regexp.MustCompile(`\\.|:(\w+)(?:<[^>]*>)?\??|[*+]`)

// template spells a route as Spring does.
func template(route string) string {
	return wildcard.ReplaceAllStringFunc(route, func(text string) string {
		switch text[0] {
		case '\\':
			return text[1:]
		case ':':
			return wildcard.ReplaceAllString(text, "{$1}")
		default:
			return "**"
		}
	})
}
