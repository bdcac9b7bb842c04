package adapter

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/adapter/internal/peers"
	"github.com/sluice/sluice/core"
)

// A Guard applies an engine's rules to the requests of one framework. It is safe
// for concurrent use.
type Guard[C any] struct {
	engine   *core.Engine
	options  Options[C]
	template func(route string) string
	routes   *xsync.Map[string, *route]
	views    sync.Pool
}

// NewGuard returns a guard for a framework. template rewrites one of its routes
// as Spring spells it; nil leaves routes as they are.
func NewGuard[C any](engine *core.Engine, template func(route string) string, options *Options[C]) *Guard[C] {
	g := &Guard[C]{engine: engine, template: template, routes: xsync.NewMap[string, *route]()}
	if options != nil {
		g.options = *options
		g.options.TrustedProxies = slices.Clone(options.TrustedProxies)
		g.options.HealthPaths = slices.Clone(options.HealthPaths)
	}
	g.views.New = func() any { return &view{proxies: g.options.TrustedProxies} }
	engine.AddServer(core.Server{Origins: g.options.Origin != nil, Args: g.options.Args != nil})
	return g
}

// Begin asks whether a request may be served. c is passed to the options' hooks.
//
// If it may, serve it with the call as its context, and then call [Call.End], even
// after a panic. If not, answer with [Guard.Refusal] of the error.
func (g *Guard[C]) Begin(ctx context.Context, c C, r Request) (*Call, error) {
	call, v := new(Call), g.newView()
	v.Request = r
	if err := g.begin(ctx, call, c, v); err != nil {
		return nil, err
	}
	return call, nil
}

func (g *Guard[C]) newView() *view {
	v, _ := g.views.Get().(*view)
	return v
}

// begin fills in a new call, and gives the view back.
func (g *Guard[C]) begin(ctx context.Context, call *Call, c C, v *view) error {
	call.hideQuotas = g.options.HideQuotas
	if v.read(); g.options.Route != nil {
		v.Route = cmp.Or(g.options.Route(c), v.Route)
	}
	g.findResources(v, c)
	err := g.enter(ctx, call, c, v)
	// New rules may name the request differently. If they came in just now, it met
	// neither the old rules under its old names nor the new ones under the new.
	for err == nil && len(v.resources) > 0 && v.index != g.engine.Paths() {
		met := slices.Clone(v.resources)
		if g.findResources(v, c); !slices.ContainsFunc(v.resources, func(name string) bool { return !slices.Contains(met, name) }) {
			break
		}
		call.entry.End(core.Inconclusive)
		err = g.enter(ctx, call, c, v)
	}
	g.views.Put(v)
	return err
}

func (g *Guard[C]) enter(ctx context.Context, call *Call, c C, v *view) (err error) {
	resources := v.resources
	if outer, ok := ctx.Value(callKey{}).(*Call); ok && outer.met.isFor(g.engine, v) {
		// With an origin or arguments, this guard can apply rules that the outer one could not.
		if call.outer = outer; g.options.Origin == nil && g.options.Args == nil {
			resources = slices.DeleteFunc(slices.Clone(resources), outer.met.has)
		}
	}
	if len(resources) == 0 {
		call.Context = ctx
		return nil
	}

	var room [4]core.CallOption
	options := room[:0]
	if call.outer == nil {
		options = append(options, core.Inbound())
	}
	if v.Target != "" {
		options = append(options, core.WithRequest(v))
	} else {
		options = append(options, core.WithRPC(v))
	}
	for _, resource := range resources[1:] {
		options = append(options, core.Also(resource))
	}
	if g.isHealthCheck(v) {
		options = append(options, core.Essential())
	}
	if g.options.Origin != nil {
		options = append(options, core.WithOrigin(g.options.Origin(c)))
	}
	if priority, ok := g.priority(ctx, c, v); ok {
		options = append(options, core.InheritPriority(priority))
	}
	if g.options.Entrance != "" {
		options = append(options, core.WithEntrance(g.options.Entrance))
	}
	if g.options.Args != nil {
		options = append(options, g.options.Args(c)...)
	}
	if call.entry, err = g.engine.Enter(ctx, resources[0], options...); err != nil {
		return err
	}
	call.Context = call.entry.ContextInPlace()
	if !v.final {
		call.met = &met{engine: g.engine, path: v.path}
		call.met.resources = append(call.met.room[:0], v.resources...)
	}
	return nil
}

// PriorityHeader carries a request's priority, as an HTTP header or gRPC metadata.
const PriorityHeader = "Sluice-Priority"

// priority returns the priority that a request brings, if it brings one.
func (g *Guard[C]) priority(ctx context.Context, c C, v *view) (priority core.Priority, ok bool) {
	if g.options.Priority != nil {
		priority, ok = g.options.Priority(c)
	}
	text, _ := first(v.Fields.Values(PriorityHeader))
	if text == "" {
		return priority, ok
	}
	claimed, valid := core.ParsePriority(strings.ToLower(text))
	switch {
	case !valid:
		return priority, ok
	case ok:
		return max(priority, claimed), true // the greater value is the lower priority
	case peers.Trusted(v.Fields.Peer(), v.proxies):
		return claimed, true
	default:
		return max(core.PriorityOf(ctx), claimed), true
	}
}

// Outcome returns how a request that ended with an HTTP status counts. A 429 says
// that a call inside it was refused, which shows nothing of the route's health.
func (g *Guard[C]) Outcome(c C, status int) core.Outcome {
	switch isFailure := g.options.IsFailure; {
	case isFailure == nil && status >= 500, isFailure != nil && isFailure(c, status):
		return core.Failure
	case status == 429:
		return core.Inconclusive
	default:
		return core.Success
	}
}
