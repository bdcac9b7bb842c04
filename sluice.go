package sluice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// redisWait is how long a start waits for Redis. With the two seconds that the
// sources get, a service starts within three when everything is down.
const redisWait = 700 * time.Millisecond

// baselineName owns the baseline's rules in an engine that has no source.
const baselineName = "baseline"

// ErrClosed is what [Guard.Ready] returns after [Guard.Close].
var ErrClosed = errors.New("the guard is closed")

// A Guard is a running engine with its sources, its cluster and its admin listener.
// It is safe for concurrent use, and a program needs only one.
type Guard struct {
	options  Options
	engine   *core.Engine
	server   Server // nil unless Options.NewServer is set
	bindings []*datasource.Binding
	admin    http.Handler
	adminURL string

	parts     []io.Closer // in the order in which they were started
	closed    atomic.Bool
	closeOnce func() error
}

// Start joins the fleet, puts the rules of all sources in force and serves the admin
// handler. The rules then stay current until [Guard.Close]; ctx bounds only the start.
//
// An unreachable Redis is no error: the instance enforces its share of each limit
// and keeps trying. A source that is down, or holds a bad document, runs on its last
// good copy or else on [Options.Baseline], and Start then returns within three
// seconds. With neither, Start fails, unless [Options.StartUnready] is set.
func Start(ctx context.Context, options *Options) (*Guard, error) {
	o, err := cmp.Or(options, &Options{}).complete()
	if err != nil {
		return nil, fmt.Errorf("sluice: %w", err)
	}
	g := &Guard{options: o}
	g.closeOnce = sync.OnceValue(g.close)
	if err := g.start(ctx); err != nil {
		return nil, fmt.Errorf("sluice: %w", errors.Join(err, g.Close()))
	}
	return g, nil
}

func (g *Guard) start(ctx context.Context) error {
	// Begin with the steps that can fail without waiting for a server.
	baseline, err := g.decodeBaseline()
	if err != nil {
		return &OptionError{"Baseline", err}
	}
	sources, err := datasource.OpenAll(ctx, g.options.Rules...)
	if err != nil {
		return &OptionError{"Rules", err}
	}
	defer func() {
		if len(g.bindings) == 0 { // otherwise they own the sources
			_ = closeAll(sources)
		}
	}()

	target, err := g.startEngine(ctx)
	if err != nil {
		return err
	}
	switch {
	case len(sources) > 0:
		err = g.bind(ctx, target, sources, baseline)
	case baseline != nil:
		g.options.Logger.Warn("there is no source of rules, so the baseline applies; set Options.Rules or SLUICE_RULES")
		err = target.Load(baselineName, *baseline)
	default:
		g.options.Logger.Warn("there is no source of rules, so nothing is limited; set Options.Rules or SLUICE_RULES")
	}
	if err != nil {
		return err
	}
	return g.startAdmin(ctx)
}

func (g *Guard) decodeBaseline() (*core.Rules, error) {
	if g.options.Baseline == nil {
		return nil, nil
	}
	rules, err := converter.Decode(g.options.Baseline, converter.WithSource(baselineName),
		converter.WithWarnings(func(p converter.Problem) {
			g.options.Logger.Warn("rule may not work as meant", "source", baselineName, "problem", p.String())
		}))
	return &rules, err
}

// startEngine joins the fleet, and makes what the rules are loaded into.
func (g *Guard) startEngine(ctx context.Context) (target datasource.Target, err error) {
	o := g.options
	engineOptions := []core.Option{core.WithLogger(o.Logger)}
	var fleet *cluster.Cluster
	if o.Redis != "" {
		ctx, cancel := context.WithTimeout(ctx, max(redisWait, 2*o.RedisTimeout))
		defer cancel()
		fleet, err = cluster.OpenWith(ctx, o.Redis, o.App, cluster.Options{
			Timeout: o.RedisTimeout, FleetSize: o.FleetSize, StateDir: o.stateDir(), Broker: o.NewServer != nil, Logger: o.Logger,
		})
		if err != nil {
			return nil, err
		}
		g.parts = append(g.parts, fleet)
		engineOptions = append(engineOptions, core.WithCluster(fleet))
	}
	if o.NewServer == nil {
		g.engine = core.New(append(engineOptions, o.EngineOptions...)...)
		g.parts = append(g.parts, g.engine)
		return g.engine, nil
	}
	if g.server, err = o.NewServer(fleet); err != nil {
		return nil, err
	}
	g.engine = g.server.Engine()
	g.parts = append(g.parts, g.server)
	return g.server, nil
}

// bind starts all sources at once, so that an outage is waited for only once.
func (g *Guard) bind(ctx context.Context, target datasource.Target, sources []*datasource.Source, baseline *core.Rules) error {
	o := g.options
	options := []datasource.Option{datasource.WithLogger(o.Logger), datasource.WithCopyDir(o.CopyDir)}
	if o.RequireRules {
		options = append(options, datasource.Required())
	}
	if o.StartUnready {
		options = append(options, datasource.Optional())
	}

	g.bindings = make([]*datasource.Binding, len(sources))
	binding, ctx := errgroup.WithContext(ctx)
	for i, src := range sources {
		options := slices.Clone(options)
		if baseline != nil {
			options = append(options, datasource.WithBaseline(takeKind(baseline, src.Kind())))
		}
		options = append(options, o.SourceOptions...)
		binding.Go(func() (err error) {
			g.bindings[i], err = datasource.Bind(ctx, target, src, options...)
			return err
		})
	}
	err := binding.Wait()
	g.bindings = slices.DeleteFunc(g.bindings, func(b *datasource.Binding) bool { return b == nil })
	g.parts = append(g.parts, closerFunc(func() error { return closeAll(g.bindings) }))
	return err
}

// takeKind removes the rules of one kind from baseline, or for "" all, and returns them.
// A rule thus stands in for one source only. Otherwise a source that is never published
// would keep it in force beside the rule that is meant to replace it.
func takeKind(baseline *core.Rules, kind core.Kind) (taken core.Rules) {
	var rest core.Rules
	for rule := range baseline.All() {
		if kind == "" || rule.Kind() == kind {
			taken.Add(rule)
		} else {
			rest.Add(rule)
		}
	}
	*baseline = rest
	return taken
}

// Engine returns the engine, for the adapters and for [core.Do].
func (g *Guard) Engine() *core.Engine { return g.engine }

// Handler guards next, or if that is nil [http.DefaultServeMux]. A refused request
// gets 429. It is [sluicehttp.Handler] with [Options.HTTP].
func (g *Guard) Handler(next http.Handler) http.Handler {
	return sluicehttp.Handler(g.engine, next, g.options.HTTP)
}

// Sources returns the binding of each source, in the order of [Options.Rules].
func (g *Guard) Sources() []*datasource.Binding { return slices.Clone(g.bindings) }

// Ready returns nil if every source has rules to run on, and otherwise the reason.
// An outage of a store or of Redis never makes a ready guard unready: the rules stay
// in force, and a probe that failed then would take the whole fleet out of service.
func (g *Guard) Ready() (err error) {
	if g.closed.Load() {
		return ErrClosed
	}
	for _, binding := range g.bindings {
		err = errors.Join(err, binding.Ready())
	}
	return err
}

// Close stops the admin listener, the sources and the engine, and then gives unused
// tokens back to the fleet. Call it after the service has finished its requests:
// calls that come later still get verdicts, but from the last rules and without
// Redis. Later calls of Close change nothing.
func (g *Guard) Close() error { return g.closeOnce() }

func (g *Guard) close() (err error) {
	g.closed.Store(true)
	for _, part := range slices.Backward(g.parts) {
		err = errors.Join(err, part.Close())
	}
	return err
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// closeAll closes all at once, since each may wait for a store that does not answer.
func closeAll[T io.Closer](all []T) error {
	var closing errgroup.Group
	for _, one := range all {
		closing.Go(one.Close)
	}
	return closing.Wait()
}
