package adapter

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/adapter/internal/paths"
	"github.com/sluice/sluice/core"
)

// A Guard applies an engine's rules to the requests of one framework. It is safe
// for concurrent use.
type Guard[C any] struct {
	engine   *core.Engine
	options  Options[C]
	template func(route string) string
	names    *xsync.Map[string, string]
}

// maxNames bounds the routes whose names a guard remembers.
const maxNames = 4096

// ByPath is the route of a request that no router has seen. Its resource is its
// cleaned path.
const ByPath = "\x00path"

// NewGuard returns a guard for a framework. template rewrites one of its routes
// as Spring spells it; nil leaves routes as they are.
func NewGuard[C any](engine *core.Engine, template func(route string) string, options *Options[C]) *Guard[C] {
	g := &Guard[C]{engine: engine, template: template, names: xsync.NewMap[string, string]()}
	if options != nil {
		g.options = *options
		g.options.TrustedProxies = slices.Clone(options.TrustedProxies)
	}
	return g
}

// Serve guards one request, and reports whether it was let in. If so, handle has
// run and returned the response's status; if not, Serve has answered. The route
// is the pattern that matched, "" if none did, or [ByPath].
func (g *Guard[C]) Serve(c C, w http.ResponseWriter, r *http.Request, route string, handle func(Visit) (status int)) bool {
	var room [4]string
	resources := g.appendResources(room[:0], c, r, route)
	if len(resources) == 0 {
		handle(Visit{Context: r.Context()})
		return true
	}
	var entered entries
	if err := g.enter(&entered, c, r, resources); err != nil {
		g.Refuse(c, w, err)
		return false
	}

	failure := errFailed // stands if handle panics
	defer func() {
		if err := r.Context().Err(); err != nil && errors.Is(err, context.Canceled) {
			entered.abandon()
		} else {
			entered.exit(failure)
		}
	}()
	if status := handle(entered.visit(r)); !g.isFailure(c, status) {
		failure = nil
	}
	return true
}

var errFailed = errors.New("the request failed")

func (g *Guard[C]) isFailure(c C, status int) bool {
	if g.options.IsFailure != nil {
		return g.options.IsFailure(c, status)
	}
	return status >= http.StatusInternalServerError
}

// appendResources appends all that a request enters: its own names, then the API
// groups of each reading of its path.
func (g *Guard[C]) appendResources(resources []string, c C, r *http.Request, route string) []string {
	var room [2]string
	readings := paths.AppendReadings(room[:0], r.URL)
	names := readings
	if route != ByPath {
		names = []string{g.nameOf(route)}
	}
	for _, name := range names {
		if route == ByPath {
			name = paths.WithoutSessionIDs(name)
		}
		if g.options.Resource != nil {
			routed := name != ""
			if name = g.options.Resource(c, name); name == "" && routed {
				continue
			}
		}
		if name != "" && g.options.Naming != JavaNames {
			name = r.Method + ":" + name
		}
		resources = append(resources, name)
	}
	if len(resources) == 0 {
		return nil // exempt
	}
	for _, path := range readings {
		resources = g.engine.AppendGroups(resources, path)
	}
	if len(resources) == 1 && resources[0] != "" {
		return resources
	}
	distinct := resources[:0]
	for _, name := range resources {
		if name != "" && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// nameOf returns the default name of a route.
func (g *Guard[C]) nameOf(route string) string {
	if g.template == nil || g.options.Naming == SentinelGolangNames {
		return route
	}
	name, ok := g.names.Load(route)
	if !ok {
		if name = g.template(route); g.names.Size() < maxNames {
			g.names.Store(route, name)
		}
	}
	return name
}

// enter enters all the resources, or none.
func (g *Guard[C]) enter(entered *entries, c C, r *http.Request, resources []string) (err error) {
	room := [4]core.CallOption{core.Inbound(), core.WithRequest(newRequest(r, g.options.TrustedProxies))}
	options := room[:2]
	if g.options.Origin != nil {
		options = append(options, core.WithOrigin(g.options.Origin(c)))
	}
	if g.options.Entrance != "" {
		options = append(options, core.WithEntrance(g.options.Entrance))
	}
	if g.options.Args != nil {
		options = append(options, g.options.Args(c)...)
	}
	if entered.first, err = g.engine.Enter(r.Context(), resources[0], options...); err != nil {
		return err
	}
	for _, resource := range resources[1:] {
		// Without Inbound, so that system rules count the request once.
		entry, err := g.engine.Enter(r.Context(), resource, options[1:]...)
		if err != nil {
			entered.abandon()
			return err
		}
		entered.rest = append(entered.rest, entry)
	}
	return nil
}

// Refuse answers a request that [core.Engine.Enter] did not let in.
func (g *Guard[C]) Refuse(c C, w http.ResponseWriter, err error) {
	refusal, blocked := errors.AsType[*core.BlockError](err)
	if !blocked { // the request ended while it was queued
		http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
		return
	}
	if wait := refusal.RetryAfter(); wait > 0 {
		w.Header()["Retry-After"] = []string{strconv.FormatInt(int64((wait-1)/time.Second)+1, 10)}
	}
	if g.options.Blocked != nil {
		g.options.Blocked(w, c, refusal)
		return
	}
	http.Error(w, "Too Many Requests", http.StatusTooManyRequests)
}
