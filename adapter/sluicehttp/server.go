// Package sluicehttp guards net/http servers and clients.
//
// [Handler] guards a server, and [Transport] a client:
//
//	http.ListenAndServe(addr, sluicehttp.Handler(engine, mux, nil))
//	client := &http.Client{Transport: sluicehttp.Transport(engine, nil, nil)}
package sluicehttp

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/respond"
	"github.com/sluice/sluice/core"
)

// Options configure [Handler] and [Middleware]. Their hooks can read the route's
// wildcards with [http.Request.PathValue].
type Options = adapter.Options[*http.Request]

// Handler guards next, or if that is nil [http.DefaultServeMux]. A refused
// request gets 429. Panics and statuses from 500 up count as errors.
//
// Around a [http.ServeMux], or registered in one, the resource is the path of
// the pattern that matches, such as /orders/{id}. Anywhere else it is the
// request's cleaned path.
func Handler(engine *core.Engine, next http.Handler, options *Options) http.Handler {
	if next == nil {
		next = http.DefaultServeMux
	}
	return &handler{
		guard: adapter.NewGuard(engine, template, options),
		next:  next,
		hooks: options != nil && (options.Resource != nil || options.Origin != nil || options.Args != nil),
	}
}

// Middleware is [Handler] in the form that routers chain.
func Middleware(engine *core.Engine, options *Options) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return Handler(engine, next, options) }
}

type handler struct {
	guard *adapter.Guard[*http.Request]
	next  http.Handler
	hooks bool // some run before next, and may want path values
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, ahead := h.route(r)
	if ahead && h.hooks {
		setPathValues(r, route)
	}
	h.guard.Serve(r, w, r, route, func(visit adapter.Visit) int {
		writer := &respond.Writer{ResponseWriter: w}
		if respond.AsksUpgrade(r) {
			writer.OnHijack = visit.Upgraded
		}
		h.next.ServeHTTP(writer, visit.Request)
		return writer.Status()
	})
}

// route returns the path of a request's pattern, and whether the mux that has
// that pattern still lies ahead.
func (h *handler) route(r *http.Request) (route string, ahead bool) {
	pattern := r.Pattern
	for mux, ok := h.next.(*http.ServeMux); ok; {
		var next http.Handler
		next, pattern = mux.Handler(r)
		mux, ok = next.(*http.ServeMux)
		ahead = true
	}
	switch slash := strings.IndexByte(pattern, '/'); {
	case slash >= 0:
		return pattern[slash:], ahead
	case ahead:
		return "", false
	default:
		return adapter.ByPath, false
	}
}

// template spells a ServeMux path as Spring does.
func template(route string) string {
	if rest, ok := strings.CutSuffix(route, "...}"); ok {
		if name := strings.LastIndexByte(rest, '{') + 1; name > 0 {
			return rest[:name] + "*" + rest[name:] + "}"
		}
	}
	return strings.TrimSuffix(route, "{$}")
}

// setPathValues gives hooks the wildcards, which [http.ServeMux.Handler] does not.
func setPathValues(r *http.Request, route string) {
	rest := r.URL.EscapedPath()
	for segment := range strings.SplitSeq(route, "/") {
		value := rest
		if !strings.HasSuffix(segment, "...}") {
			value, rest, _ = strings.Cut(rest, "/")
		}
		if strings.HasPrefix(segment, "{") && segment != "{$}" {
			value, _ = url.PathUnescape(value) // EscapedPath is always valid
			r.SetPathValue(strings.Trim(segment, "{.}"), value)
		}
	}
}
