// Package redisclient makes a go-redis client for one server, for Redis
// Sentinel or for a Redis Cluster, and explains the errors that it returns.
package redisclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/sluice/sluice/internal/endpoint"
)

// A Server says where Redis is and how to log in.
type Server struct {
	Hosts    []string // the port defaults to 6379, or to 26379 for sentinels
	Username string
	Password string      // default: $REDISCLI_AUTH
	Database string      // a number; default: the parameter db, or 0
	TLS      *tls.Config // nil for none

	// Params holds master_name for Redis Sentinel, cluster=true for Redis
	// Cluster, and any parameter of go-redis's URLs. An unknown one is an error.
	Params url.Values
}

// Defaults are the settings that a Server's parameters may override.
type Defaults struct {
	// Timeout bounds a read or a write, and twice that a dial. It also bounds what
	// go-redis does by itself, such as asking a silent node for the others.
	Timeout  time.Duration
	PoolSize int // connections to each node
}

// NewClient makes a client without connecting. The client honours the deadline
// of a context and tries nothing twice: retries are the caller's.
func (s Server) NewClient(defaults Defaults) (redis.UniversalClient, error) {
	params := url.Values{
		"dial_timeout":       {(2 * defaults.Timeout).String()},
		"read_timeout":       {defaults.Timeout.String()},
		"dialer_retries":     {"1"},
		"max_retries":        {"-1"},
		"pool_size":          {strconv.Itoa(defaults.PoolSize)},
		"pool_fifo":          {"true"}, // light traffic keeps every connection alive in turn
		"pipeline_pool_size": {"-1"},
		"disable_identity":   {"true"},
	}
	maps.Copy(params, s.Params)

	sharded, err := strconv.ParseBool(cmp.Or(take(params, "cluster"), "false"))
	sentinel := params.Has("master_name")
	switch {
	case err != nil:
		return nil, errors.New("cluster must be true or false")
	case len(s.Hosts) == 0:
		return nil, errors.New("it names no host")
	case sentinel && params.Get("master_name") == "":
		return nil, errors.New("master_name is empty")
	case sentinel && sharded:
		return nil, errors.New("master_name is for Redis Sentinel and cluster=true for Redis Cluster; give one")
	case !sentinel && !sharded && len(s.Hosts) > 1:
		return nil, errors.New("several hosts need ?master_name=NAME for Redis Sentinel or ?cluster=true for Redis Cluster")
	case sharded && cmp.Or(take(params, "db"), s.Database, "0") != "0":
		return nil, errors.New("a Redis Cluster has only database 0")
	}

	// Maintenance notifications would cost each new connection a round trip.
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch {
	case sentinel:
		o, err := redis.ParseFailoverURL(s.goRedisURL("26379", params))
		if err != nil {
			return nil, err
		}
		if o.Password == "" {
			o.Username, o.Password = o.SentinelUsername, o.SentinelPassword
		}
		o.TLSConfig, o.ContextTimeoutEnabled = s.TLS, true
		return redis.NewFailoverClient(o), nil
	case sharded:
		o, err := redis.ParseClusterURL(s.goRedisURL("6379", params))
		if err != nil {
			return nil, err
		}
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = s.TLS, true, quiet
		client := redis.NewClusterClient(o)
		client.OnNewNode(func(node *redis.Client) { node.AddHook(quietDials{}) })
		return client, nil
	default:
		o, err := redis.ParseURL(s.goRedisURL("6379", params))
		if err != nil {
			return nil, err
		}
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = s.TLS, true, quiet
		client := redis.NewClient(o)
		client.AddHook(quietDials{})
		return client, nil
	}
}

// goRedisURL spells the server as go-redis reads it: hosts after the first are
// parameters. Only through a URL does go-redis parse and check its options.
func (s Server) goRedisURL(defaultPort string, params url.Values) string {
	hosts := endpoint.WithPort(s.Hosts, defaultPort)
	for _, host := range hosts[1:] {
		params.Add("addr", host)
	}
	if s.Password == "" && !params.Has("password") {
		s.Password = os.Getenv("REDISCLI_AUTH")
	}
	u := url.URL{
		Scheme: "redis", User: url.UserPassword(s.Username, s.Password),
		Host: hosts[0], Path: "/" + s.Database, RawQuery: params.Encode(),
	}
	return u.String()
}

// LogTo sends go-redis's own messages to logger, at the debug level. By default
// it prints them, such as each failure to reach a sentinel, and Sluice already reports each outage.
//
// The setting is global to go-redis, so it is for a main function, not a library.
func LogTo(logger *slog.Logger) { redis.SetLogger(debugLogger{logger}) }

type debugLogger struct{ logger *slog.Logger }

func (l debugLogger) Printf(ctx context.Context, format string, args ...any) {
	l.logger.DebugContext(ctx, "message from go-redis", "text", fmt.Sprintf(format, args...))
}
