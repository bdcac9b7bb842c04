package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// serviceFlags are the flags of the commands that enforce rules until they are
// stopped. They become the options of [sluice.Start].
type serviceFlags struct {
	rules            []string
	redis, namespace string
	admin            adminFlags
	binding          []datasource.Option // for each of rules

	baselineFile string
	options      sluice.Options // the fields that flags set directly
}

// adminFlags are the ways to watch a command that runs an engine.
type adminFlags struct {
	address   listenAddress // a value set before register is the flag's default
	dashboard dashboardFlags
}

// register adds the flags of a command that runs an engine of its own.
func (f *serviceFlags) register(cmd *cobra.Command) {
	f.registerForServer(cmd)
	cmd.Flags().IntVar(&f.options.FleetSize, "fleet-size", 0, "number of instances to assume if Redis is unreachable at the start (default: the remembered size, or 4)")
	f.admin.dashboard.register(cmd)
}

// registerForServer adds the flags of a command that calls startServer. They leave out
// the Dashboard, which would see only the server's rules and save those as the whole list.
func (f *serviceFlags) registerForServer(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.rules, "rules", nil, "`SOURCE` of rules: a file or a store's URL, which may hold {kind} (repeats)")
	flags.StringVar(&f.baselineFile, "baseline", "", "`FILE` of rules that stand in for a source that has neither a document nor a copy")
	flags.BoolVar(&f.options.RequireRules, "require-rules", false, "do not start if a source has no document")
	flags.StringVar(&f.options.CopyDir, "copy-dir", "", "`DIR` for the last good copy of each document, and the fleet's size (default: under sluice in your cache directory)")
	flags.StringVar(&f.redis, "redis", "", "`URL` of the Redis that holds rules in cluster mode across the fleet")
	flags.StringVar(&f.namespace, "namespace", "", "`NAME` of the fleet that shares limits in Redis")
	flags.DurationVar(&f.options.RedisTimeout, "redis-timeout", 0, "the longest that a call waits for Redis (default 40ms)")
	flags.Var(&f.admin.address, "admin",
		"serve the live page, /status, /metrics and /ready at this `ADDR`; 9090 is on loopback, :9090 on every interface")
	flags.StringArrayVar(&f.options.AdminHosts, "admin-host", nil, "another `NAME` by which the admin page may be called (repeats)")
	cmd.Long += `

These variables stand in for flags that are left out: SLUICE_RULES (with spaces between
sources), SLUICE_REQUIRE_RULES, SLUICE_COPY_DIR, SLUICE_REDIS, SLUICE_APP (the
namespace), SLUICE_REDIS_TIMEOUT, SLUICE_FLEET_SIZE, SLUICE_ADMIN, SLUICE_ADMIN_HOSTS.`
}

// fillFromEnv completes the flags that the commands themselves look at. Start does the rest.
func (f *serviceFlags) fillFromEnv() {
	if len(f.rules) == 0 {
		f.rules = strings.Fields(os.Getenv("SLUICE_RULES"))
	}
	f.redis = cmp.Or(f.redis, os.Getenv("SLUICE_REDIS"))
	if f.redis != "" {
		f.namespace = cmp.Or(f.namespace, os.Getenv("SLUICE_APP"))
	}
}

// A service is what runs behind those flags.
type service struct {
	*sluice.Guard
	log       *slog.Logger
	dashboard io.Closer // nil without --dashboard
}

// start returns a service whose engine has the first rules in force.
func (f *serviceFlags) start(ctx context.Context, log *slog.Logger, options ...core.Option) (*service, error) {
	f.options.EngineOptions = options
	return f.startServer(ctx, log, nil)
}

// startServer is start for a server that takes the rules itself; see [sluice.Options.NewServer].
func (f *serviceFlags) startServer(ctx context.Context, log *slog.Logger, newServer func(*cluster.Cluster) (sluice.Server, error)) (*service, error) {
	options, err := f.toOptions()
	if err != nil {
		return nil, err
	}
	options.Logger, options.NewServer = log, newServer
	guard, err := sluice.Start(ctx, &options)
	if wrong, ok := errors.AsType[*sluice.OptionError](err); ok && wrong.Option != "Baseline" {
		return nil, usageError{wrong}
	} else if err != nil {
		return nil, errors.Unwrap(err) // without the "sluice:" that run prints too
	}
	s := &service{Guard: guard, log: log}
	if s.dashboard, err = f.connectDashboard(s); err != nil {
		return nil, errors.Join(err, guard.Close())
	}
	return s, nil
}

func (f *serviceFlags) toOptions() (options sluice.Options, err error) {
	f.fillFromEnv()
	if len(f.rules) == 0 {
		return options, usageError{errors.New("there are no rules; give --rules, or set SLUICE_RULES")}
	}
	if (f.redis == "") != (f.namespace == "") { // as when a shell variable is unset
		return options, usageError{errors.New("--redis and --namespace go together, and neither may be empty")}
	}
	options = f.options
	options.Rules, options.SourceOptions = f.rules, f.binding
	options.Redis, options.App, options.Admin = f.redis, f.namespace, string(f.admin.address)
	if f.baselineFile != "" {
		options.Baseline, err = os.ReadFile(f.baselineFile)
	}
	return options, err
}

func (s *service) Close() (err error) {
	if s.dashboard != nil {
		err = s.dashboard.Close()
	}
	return errors.Join(err, s.Guard.Close())
}
