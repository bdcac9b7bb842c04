package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// Options say what [Start] sets up. Nil options and the zero value work.
//
// A field that is left empty is taken from the environment variable that its
// comment names. The environment never overrides the code.
type Options struct {
	// App names the service. Instances with the same App and Redis share their
	// limits. It is required with Redis. SLUICE_APP.
	App string

	// Rules lists the sources of rules, each a path or a URL as [datasource.Open]
	// takes it. The engine enforces the rules of all of them.
	// SLUICE_RULES, with spaces or line breaks between the sources.
	Rules []string

	// Baseline is a rule document that is built into the program, usually as an embedded
	// file. It stands in for a source that has neither a good document nor a last
	// good copy, until that source has one. Each of its rules stands in for the first
	// source that can hold a rule of its kind. With no sources it is the rules.
	Baseline []byte

	// RequireRules makes a missing document an error, unless there is a last good copy,
	// so that a mistyped key stops the start. By default it is a warning, and the
	// document applies once it is published. SLUICE_REQUIRE_RULES.
	RequireRules bool

	// StartUnready lets Start succeed when a source has no rules to run on. The
	// guard keeps trying, and [Guard.Ready] fails until it has them. It is for a
	// service whose readiness is probed. SLUICE_START_UNREADY.
	StartUnready bool

	// CopyDir holds what a restart during an outage needs: the last good copy of each
	// document and, in its subdirectory "cluster", the fleet's size and long counts.
	// The default is under sluice in [os.UserCacheDir]. SLUICE_COPY_DIR.
	CopyDir string

	// Redis is the URL of the Redis through which the fleet shares the rules in
	// cluster mode, as [cluster.Open] takes it. Without it, each instance enforces
	// them alone. SLUICE_REDIS.
	Redis string

	// FleetSize is the number of instances to assume if Redis is unreachable at the
	// start, unless a larger one is remembered in CopyDir. With neither it is 4. SLUICE_FLEET_SIZE.
	FleetSize int

	// RedisTimeout is the longest that a call waits for Redis. The default is 40 ms.
	// SLUICE_REDIS_TIMEOUT, as in "100ms".
	RedisTimeout time.Duration

	// Admin is the address at which [Guard.AdminHandler] is served: "9090" is on
	// loopback, and ":9090" on every interface. The default is none. SLUICE_ADMIN.
	Admin string

	// AdminHosts are more names by which the admin handler may be called; see
	// [admin.WithHosts]. SLUICE_ADMIN_HOSTS, with commas or spaces between them.
	AdminHosts []string

	// HTTP configures [Guard.Handler]: how callers are named, what a refusal looks like.
	HTTP *sluicehttp.Options

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// These are passed to the underlying packages, after the options that the fields above produce.
	EngineOptions []core.Option
	SourceOptions []datasource.Option
	AdminOptions  []admin.Option

	// NewServer is for a process that gives verdicts to other processes, as a token
	// server does. The server takes the rules in place of a new engine, so EngineOptions
	// do not apply, and the process is not counted as a member of the fleet. The
	// cluster is nil without Redis.
	NewServer func(*cluster.Cluster) (Server, error)
}

// A Server gives verdicts to other processes. See [Options.NewServer].
type Server interface {
	datasource.Target
	Engine() *core.Engine
	Rules() []core.RuleStatus        // for the admin handler's status
	Collector() prometheus.Collector // for its metrics
	Close() error
}

// An OptionError reports an option, or its environment variable, that can never
// work. Other errors of [Start], such as an outage, may be temporary.
type OptionError struct {
	Option string // the name of the field in Options, or of the variable
	Err    error
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

// complete returns the options with what the code left empty filled in.
func (o Options) complete() (Options, error) {
	err := errors.Join(
		fromEnv(&o.App, "SLUICE_APP", asText),
		fromEnv(&o.RequireRules, "SLUICE_REQUIRE_RULES", strconv.ParseBool),
		fromEnv(&o.StartUnready, "SLUICE_START_UNREADY", strconv.ParseBool),
		fromEnv(&o.CopyDir, "SLUICE_COPY_DIR", asText),
		fromEnv(&o.Redis, "SLUICE_REDIS", asText),
		fromEnv(&o.FleetSize, "SLUICE_FLEET_SIZE", strconv.Atoi),
		fromEnv(&o.RedisTimeout, "SLUICE_REDIS_TIMEOUT", time.ParseDuration),
		fromEnv(&o.Admin, "SLUICE_ADMIN", asText),
	)
	if len(o.Rules) == 0 {
		o.Rules = strings.Fields(os.Getenv("SLUICE_RULES")) // a comma may be part of a list of hosts
	}
	if len(o.AdminHosts) == 0 {
		o.AdminHosts = strings.Fields(strings.ReplaceAll(os.Getenv("SLUICE_ADMIN_HOSTS"), ",", " "))
	}
	if _, err := strconv.Atoi(o.Admin); err == nil {
		o.Admin = "127.0.0.1:" + o.Admin
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, cmp.Or(err, o.check())
}

func (o Options) check() error {
	switch {
	case o.Redis != "" && o.App == "":
		return &OptionError{"App", errors.New("sharing limits through Redis needs the service's name; set it, or SLUICE_APP")}
	case o.RequireRules && len(o.Rules) == 0:
		return &OptionError{"Rules", errors.New("rules are required, and there is no source; set it, or SLUICE_RULES")}
	}
	if _, _, err := net.SplitHostPort(o.Admin); err != nil && o.Admin != "" {
		return &OptionError{"Admin", errors.New("want PORT or HOST:PORT")}
	}
	for _, source := range o.Rules {
		if joinedSources.MatchString(source) {
			return &OptionError{"Rules", errors.New("a comma joins two sources; list them apart, and in SLUICE_RULES with a space between them")}
		}
	}
	return nil
}

// stateDir returns the cluster's directory, or "" for its default.
func (o Options) stateDir() string {
	if o.CopyDir == "" {
		return ""
	}
	return filepath.Join(o.CopyDir, "cluster")
}

// joinedSources finds a comma between sources, which would make them one key that does not exist.
var joinedSources = regexp.MustCompile(`,\s*\w+://|\.(?:json|ya?ml),|,$`)

// fromEnv sets a field from a variable, if the field is empty and the variable is not.
func fromEnv[T comparable](field *T, name string, parse func(string) (T, error)) (err error) {
	var empty T
	text := strings.TrimSpace(os.Getenv(name))
	if *field != empty || text == "" {
		return nil
	}
	if *field, err = parse(text); err != nil {
		return &OptionError{name, fmt.Errorf("%q is not a valid %T", text, empty)}
	}
	return nil
}

func asText(text string) (string, error) { return text, nil }
