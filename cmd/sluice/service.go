package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// serviceFlags are the flags of the commands that enforce rules until they are stopped.
type serviceFlags struct {
	rules            []string
	redis, namespace string
	sharing          cluster.Options
	admin            adminFlags
	binding          []datasource.Option // for each of rules
}

func (f *serviceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.rules, "rules", nil, "`SOURCE` of rules: a file, or a nacos://, etcd:// or consul:// URL (repeats)")
	flags.StringVar(&f.redis, "redis", "", "`URL` of the Redis that holds rules in cluster mode across the fleet")
	flags.StringVar(&f.namespace, "namespace", "", "`NAME` of the fleet that shares limits in Redis")
	flags.IntVar(&f.sharing.FleetSize, "fleet-size", 1, "number of instances to assume if Redis is away at the start")
	flags.DurationVar(&f.sharing.Timeout, "redis-timeout", 0, "the longest that a call waits for Redis (default 40ms)")
	cmd.MarkFlagsRequiredTogether("redis", "namespace")
	f.admin.register(cmd)
}

// A service is what runs behind those flags.
type service struct {
	flags    *serviceFlags
	log      *slog.Logger
	cluster  *cluster.Cluster // nil without --redis
	engine   *core.Engine
	bindings []*datasource.Binding // in the order of --rules
	admin    *adminServer
	closers  []io.Closer
}

// start returns a service whose engine has the first rules in force.
func (f *serviceFlags) start(ctx context.Context, log *slog.Logger, options ...core.Option) (*service, error) {
	s, err := f.open(ctx, log, options...)
	if err != nil {
		return nil, err
	}
	if err = s.bind(ctx, s.engine); err == nil {
		err = s.startAdmin()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// open is the first step of start: it joins the cluster and makes the engine.
func (f *serviceFlags) open(ctx context.Context, log *slog.Logger, options ...core.Option) (*service, error) {
	s := &service{flags: f, log: log}
	options = append([]core.Option{core.WithLogger(log)}, options...)
	if (f.redis == "") != (f.namespace == "") { // as when a shell variable is unset
		return nil, usageError{errors.New("--redis and --namespace go together, and neither may be empty")}
	}
	if f.redis != "" {
		f.sharing.Logger = log
		var err error
		if s.cluster, err = cluster.OpenWith(ctx, f.redis, f.namespace, f.sharing); err != nil {
			return nil, err
		}
		s.own(s.cluster)
		options = append(options, core.WithCluster(s.cluster))
	}
	s.engine = core.New(options...)
	s.own(s.engine)
	return s, nil
}

// bind keeps target's rules equal to those of each --rules.
func (s *service) bind(ctx context.Context, target datasource.Target) error {
	options := append([]datasource.Option{datasource.WithLogger(s.log)}, s.flags.binding...)
	for _, url := range s.flags.rules {
		src, err := datasource.Open(ctx, url)
		if err != nil {
			return usageError{err}
		}
		binding, err := datasource.Bind(ctx, target, src, options...)
		if err != nil {
			return err
		}
		s.own(binding)
		s.bindings = append(s.bindings, binding)
	}
	return nil
}

// startAdmin serves --admin and --dashboard, if they were given. It comes after bind.
func (s *service) startAdmin(options ...admin.Option) (err error) {
	if s.admin, err = s.flags.admin.start(s.log, s.engine, s.bindings, options...); err != nil {
		return err
	}
	s.own(s.admin)
	return s.startDashboard()
}

// own has Close close c, before all that the service owns already.
func (s *service) own(c io.Closer) { s.closers = append(s.closers, c) }

func (s *service) Close() (err error) {
	for _, c := range slices.Backward(s.closers) {
		err = errors.Join(err, c.Close())
	}
	s.closers = nil
	return err
}
