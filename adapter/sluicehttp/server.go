// Package sluicehttp guards net/http servers and clients.
//
// [Handler] guards a server, and [Transport] a client:
//
//	http.ListenAndServe(addr, sluicehttp.Handler(engine, mux, nil))
//	client := &http.Client{Transport: sluicehttp.Transport(engine, nil, nil)}
package sluicehttp

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// Options configure [Handler] and [Middleware]. Their hooks can read the route's
// wildcards with [http.Request.PathValue].
type Options = adapter.Options[*http.Request]

// Handler guards next, or if that is nil [http.DefaultServeMux]. A refused
// request gets 429. Panics and statuses from 500 up count as errors.
//
// Around a [http.ServeMux], or on a route of one or of chi, the resource is the
// path of the pattern that matches, such as /orders/{id}. Anywhere else it is the
// template that a rule names, or failing that the request's cleaned path.
func Handler(engine *core.Engine, next http.Handler, options *Options) http.Handler {
	return Middleware(engine, options)(next)
}

// Middleware is [Handler] in the form that routers chain.
func Middleware(engine *core.Engine, options *Options) func(http.Handler) http.Handler {
	guard := adapter.NewGuard(engine, template, options)
	hooks := options != nil && (options.Resource != nil || options.Origin != nil || options.Args != nil)
	return func(next http.Handler) http.Handler {
		if next == nil {
			next = http.DefaultServeMux
		}
		return &handler{guard, next, hooks}
	}
}

type handler struct {
	guard *adapter.Guard[*http.Request]
	next  http.Handler
	hooks bool // some run before next, and may want path values
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	found, pattern := lookUp(h.next, r)
	route, next := pathOf(pattern), h.next
	switch {
	case found == nil:
		route = cmp.Or(pathOf(r.Pattern), adapter.ByPath)
	case route == "", isMuxRedirect(h.next, r, found): // a redirect's pattern is that of the request to follow
		route, found = adapter.Declined, nil
	case strings.Contains(route, "{"):
		if found = nil; h.hooks { // only the mux can fill in wildcards, so it must look again
			setPathValues(r, route)
		}
	}
	h.guard.Serve(r, w, r, route, func(visit adapter.Visit) int {
		if found != nil && r.Pattern == "" && r.RequestURI != "*" {
			next, visit.Request.Pattern = found, pattern
		}
		next.ServeHTTP(visit.Writer, visit.Request)
		return visit.Writer.Status()
	})
}

// lookUp follows a request through a mux and those nested in it. It finds nothing
// if h is no mux.
func lookUp(h http.Handler, r *http.Request) (found http.Handler, pattern string) {
	for mux, ok := h.(*http.ServeMux); ok; mux, ok = found.(*http.ServeMux) {
		found, pattern = mux.Handler(r)
	}
	return found, pattern
}

var redirectType = reflect.TypeOf(http.RedirectHandler("", 0))

// isMuxRedirect reports whether found sends the client to a path's proper spelling.
// The mux makes such a handler afresh each time, unlike a registered redirect.
func isMuxRedirect(h http.Handler, r *http.Request, found http.Handler) bool {
	if reflect.TypeOf(found) != redirectType {
		return false
	}
	again, _ := lookUp(h, r)
	return again != found
}

// pathOf strips a pattern of its method and host.
func pathOf(pattern string) string {
	if slash := strings.IndexByte(pattern, '/'); slash >= 0 {
		return pattern[slash:]
	}
	return ""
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
