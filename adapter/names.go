package adapter

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/adapter/internal/paths"
	"github.com/sluice/sluice/core"
)

// A route is what a guard remembers of one of its router's patterns.
type route struct {
	name  string // without a method
	mount bool

	// alone is the last index in which no rule spelt this route another way.
	alone atomic.Pointer[core.PathIndex]
	// shared is the last index in which one did.
	shared atomic.Pointer[core.PathIndex]
}

// maxRoutes bounds the routes that a guard remembers.
const maxRoutes = 1 << 14

func (g *Guard[C]) route(pattern string) *route {
	r, ok := g.routes.Load(pattern)
	if !ok {
		pattern = strings.Clone(pattern)
		r = &route{name: pattern, mount: strings.HasSuffix(pattern, "/") || strings.Contains(pattern, "*") || strings.HasSuffix(pattern, "...}")}
		if g.template != nil && g.options.Naming != SentinelGolangNames {
			r.name = g.template(pattern)
		}
		if g.routes.Size() < maxRoutes {
			g.routes.Store(pattern, r)
		}
	}
	return r
}

// isAlone reports whether the route's requests can skip the search for templates.
func (r *route) isAlone(v *view, template string) bool {
	switch v.index {
	case r.alone.Load():
		return true
	case r.shared.Load():
		return false
	}
	alone := v.index.OnlyMeets(template, r.name, v.IgnoreCase)
	if alone {
		r.alone.Store(v.index)
	} else {
		r.shared.Store(v.index)
	}
	return alone
}

// findResources fills in v.resources under the rules now in force. It leaves none
// for a request that is exempt.
func (g *Guard[C]) findResources(v *view, c C) {
	v.index, v.resources = g.engine.Paths(), v.resources[:0]
	v.target = core.Target{Method: v.Method, IgnoreCase: v.IgnoreCase}
	var guarded bool
	switch {
	case v.Procedure != "":
		guarded = g.nameProcedure(v, c)
	case v.Route == ByPath:
		guarded = g.namePath(v, c)
	case v.Route == "", v.Route == Declined:
		guarded = g.nameUnrouted(v, c)
	default:
		guarded = g.nameRoute(v, c)
	}
	if !guarded {
		return
	}
	for _, path := range v.readings {
		v.resources = g.engine.AppendGroups(v.resources, path)
		if v.IgnoreCase {
			v.resources = g.engine.AppendGroups(v.resources, strings.ToLower(path))
		}
	}
	if len(v.resources) < 2 {
		return
	}
	v.resources = distinct(v.resources)
	// A request has one entrance, so it is best one that a chain rule looks for.
	if i := slices.IndexFunc(v.resources, v.index.IsEntrance); i > 0 {
		v.resources[0], v.resources[i] = v.resources[i], v.resources[0]
	}
}

func (g *Guard[C]) nameRoute(v *view, c C) bool {
	route := g.route(v.Route)
	name := g.rename(c, route.name)
	if name == "" {
		return false
	}
	v.final, v.target.Route, v.resources = !route.mount, name, append(v.resources, g.withMethod(v, name))
	if v.resources[0] != route.name || v.routed < len(v.readings) || !route.isAlone(v, name) {
		v.findTemplates(v.readings...)
	}
	return true
}

func (g *Guard[C]) nameUnrouted(v *view, c C) bool {
	if v.target.Route = g.rename(c, ""); v.target.Route != "" {
		v.resources = append(v.resources, g.withMethod(v, v.target.Route))
	}
	if v.Route != Declined {
		v.findTemplates(v.readings...)
	}
	return true
}

// namePath prefers a template to the raw path, of which there may be millions.
func (g *Guard[C]) namePath(v *view, c C) (guarded bool) {
	for _, reading := range v.readings[:v.routed] {
		path := paths.WithoutSessionIDs(reading)
		name := g.rename(c, path)
		if name == "" {
			continue
		}
		guarded, v.target.Route = true, ""
		own := g.withMethod(v, name)
		if name != path {
			v.target.Route, v.resources = name, append(v.resources, own)
		}
		before := len(v.resources)
		if v.findTemplates(reading); len(v.resources) == before || v.index.HasRegex() {
			v.resources = append(v.resources, own)
		}
	}
	if guarded {
		v.findTemplates(v.readings[v.routed:]...)
	}
	return guarded
}

// nameProcedure also finds the templates of a procedure that came over HTTP.
func (g *Guard[C]) nameProcedure(v *view, c C) bool {
	v.final = true
	route := g.route(v.Procedure)
	name := g.rename(c, route.name)
	if name == "" {
		return false
	}
	if v.resources = append(v.resources, name); name != route.name {
		return true
	}
	if v.Target != "" {
		v.target.Route = v.Route
		v.findTemplates(v.readings...)
	} else if route.isAlone(v, v.Procedure) {
		return true
	}
	v.resources = v.index.AppendResources(v.resources, &core.Target{Path: v.Procedure, Route: v.Procedure})
	return true
}

func (v *view) findTemplates(readings ...string) {
	for _, v.target.Path = range readings {
		v.resources = v.index.AppendResources(v.resources, &v.target)
	}
}

func (g *Guard[C]) rename(c C, name string) string {
	if g.options.Resource == nil {
		return name
	}
	return g.options.Resource(c, name)
}

// withMethod names HEAD as GET, since it runs the same handler.
func (g *Guard[C]) withMethod(v *view, name string) string {
	switch {
	case g.options.Naming == JavaNames:
		return name
	case v.Method == http.MethodHead:
		return "GET:" + name
	default:
		return v.Method + ":" + name
	}
}

func distinct(names []string) []string {
	kept := names[:1]
	for _, name := range names[1:] {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	clear(names[len(kept):])
	return kept
}

// isHealthCheck wants a path in its plain spelling: the server might take
// /job/../healthz for either.
func (g *Guard[C]) isHealthCheck(v *view) bool {
	const grpcHealth = "/grpc.health.v1.Health/"
	if v.Procedure != "" && (strings.HasPrefix(v.Procedure, grpcHealth) || slices.Contains(g.options.HealthPaths, v.Procedure)) {
		return true
	}
	for _, path := range [...]string{v.path, v.RoutedPath} {
		switch path {
		case "":
			continue
		case "/healthz", "/readyz", "/livez", "/health", "/health/", "/actuator/health",
			"/actuator/health/liveness", "/actuator/health/readiness":
			if v.Method == http.MethodGet || v.Method == http.MethodHead {
				return true
			}
		case grpcHealth + "Check", grpcHealth + "Watch", grpcHealth + "List":
			return true
		}
		if slices.Contains(g.options.HealthPaths, path) {
			return true
		}
	}
	return false
}
