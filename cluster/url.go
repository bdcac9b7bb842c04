package cluster

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// clientDefaults suit go-redis to a client that sends a few small pipelines at
// a time, and has its own way of trying again. A URL may override them.
var clientDefaults = map[string]string{
	"dialer_retries":     "1",
	"max_retries":        "-1",
	"pool_size":          strconv.Itoa(maxLanes + 4),
	"pool_fifo":          "true", // heartbeats keep every connection alive in turn
	"pipeline_pool_size": "-1",
	"disable_identity":   "true",
}

// newClient makes a client without connecting. Its errors never quote the URL,
// which may hold a password.
func newClient(rawURL string, patience time.Duration) (redis.UniversalClient, error) {
	u, hosts, err := parseURL(strings.TrimSpace(rawURL))
	if err != nil {
		return nil, err
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("its parameters can't be read; percent-encode special characters")
	}
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	secure, err := tlsConfig(u.Scheme, take("ca_file"), take("cert_file"), take("key_file"), take("skip_verify"))
	if err != nil {
		return nil, err
	}
	sharded, err := strconv.ParseBool(cmp.Or(take("cluster"), "false"))
	if err != nil {
		return nil, errors.New("cluster must be true or false")
	}
	sentinel := query.Has("master_name")
	switch {
	case sentinel && query.Get("master_name") == "":
		return nil, errors.New("master_name is empty")
	case sentinel && sharded:
		return nil, errors.New("master_name is for Redis Sentinel and cluster=true for Redis Cluster; give one")
	case !sentinel && !sharded && len(hosts) > 1:
		return nil, errors.New("several hosts need ?master_name=NAME for Redis Sentinel or ?cluster=true for Redis Cluster")
	case sharded && strings.Trim(u.Path, "/0") != "":
		return nil, errors.New("a Redis Cluster has only database 0")
	}

	defaults := maps.Clone(clientDefaults)
	// These also bound what go-redis does by itself, such as asking a silent node for the others.
	defaults["dial_timeout"], defaults["read_timeout"] = (2 * patience).String(), patience.String()
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	for i, host := range hosts {
		if _, _, err := net.SplitHostPort(host); err != nil && sentinel {
			host += ":26379"
		} else if err != nil {
			host += ":6379"
		}
		if i == 0 {
			u.Host = host
		} else {
			query.Add("addr", host)
		}
	}
	if _, set := u.User.Password(); !set && os.Getenv("REDISCLI_AUTH") != "" && !query.Has("password") {
		u.User = url.UserPassword(u.User.Username(), os.Getenv("REDISCLI_AUTH"))
	}
	u.RawQuery = query.Encode()

	// Maintenance notifications would cost each new connection a round trip.
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch {
	case sentinel:
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		if o.Password == "" {
			o.Username, o.Password = o.SentinelUsername, o.SentinelPassword
		}
		o.TLSConfig, o.ContextTimeoutEnabled = secure, true
		return redis.NewFailoverClient(o), nil
	case sharded:
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = secure, true, quiet
		return redis.NewClusterClient(o), nil
	default:
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = secure, true, quiet
		return redis.NewClient(o), nil
	}
}

// parseURL is url.Parse for a URL whose host may be a comma list.
func parseURL(rawURL string) (u *url.URL, hosts []string, err error) {
	scheme, rest, _ := strings.Cut(rawURL, "://")
	if scheme = strings.ToLower(scheme); scheme != "redis" && scheme != "rediss" {
		return nil, nil, errors.New("it must start with redis:// or, for TLS, rediss://")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	// A password with a bare /, ? or # would be read as a host, and shown in errors.
	mangled := strings.ContainsAny(rest[end:], "@#")
	for host := range strings.SplitSeq(rest[start:end], ",") {
		u, err = url.Parse(scheme + "://" + rest[:start] + strings.TrimSpace(host) + rest[end:])
		if err != nil || mangled || u.Hostname() == "" {
			return nil, nil, errors.New("it should look like redis://user:password@host:6379/0, with special characters percent-encoded")
		}
		if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
			return nil, nil, errors.New("a port must be from 1 to 65535")
		}
		hosts = append(hosts, u.Host)
	}
	return u, hosts, nil
}

// tlsConfig names no server, so that each is verified under the name dialled.
func tlsConfig(scheme, caFile, certFile, keyFile, skipVerify string) (*tls.Config, error) {
	if scheme != "rediss" {
		if cmp.Or(caFile, certFile, keyFile, skipVerify) != "" {
			return nil, errors.New("TLS parameters need rediss://")
		}
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var err error
	if config.InsecureSkipVerify, err = strconv.ParseBool(cmp.Or(skipVerify, "false")); err != nil {
		return nil, errors.New("skip_verify must be true or false")
	}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", caFile)
		}
	}
	if certFile != "" || keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
