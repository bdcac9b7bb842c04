package redisclient

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/endpoint"
)

// ParseURL reads redis://user:password@host,host/DATABASE?name=value, or
// rediss:// for TLS. Its errors never quote the URL, which may hold a password.
func ParseURL(rawURL string) (Server, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(rawURL), "://")
	if scheme = strings.ToLower(scheme); scheme != "redis" && scheme != "rediss" {
		return Server{}, errors.New("it must start with redis:// or, for TLS, rediss://")
	}
	// url.Parse can't read a list of hosts, so the list is cut out first.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	u, err := url.Parse("redis://" + rest[:start] + "host" + rest[end:])
	// After a bare /, ? or # in a password, its first part would be taken for a host.
	if err != nil || start == end || strings.ContainsAny(rest[end:], "@#") {
		return Server{}, errors.New("it should look like redis://user:password@host:6379/0, with special characters percent-encoded")
	}

	s := Server{Username: u.User.Username(), Database: strings.Trim(u.Path, "/")}
	s.Password, _ = u.User.Password()
	if s.Hosts, err = endpoint.ParseHosts(rest[start:end]); err != nil {
		return Server{}, err
	}
	if s.Params, err = url.ParseQuery(u.RawQuery); err != nil {
		return Server{}, errors.New("its parameters can't be read; percent-encode special characters")
	}
	if s.TLS, err = TakeTLS(s.Params, scheme == "rediss"); err != nil {
		return Server{}, err
	}
	return s, nil
}

// TakeTLS removes ca_file, cert_file, key_file and skip_verify from params, and
// returns the configuration that they describe. That is nil unless secure is set.
func TakeTLS(params url.Values, secure bool) (*tls.Config, error) {
	files := endpoint.TLSFiles{CA: take(params, "ca_file"), Cert: take(params, "cert_file"), Key: take(params, "key_file")}
	skipVerify := take(params, "skip_verify")
	if !secure {
		if files != (endpoint.TLSFiles{}) || skipVerify != "" {
			return nil, errors.New("TLS parameters need rediss://")
		}
		return nil, nil
	}
	config, err := files.ClientConfig()
	if err != nil {
		return nil, err
	}
	if config.InsecureSkipVerify, err = strconv.ParseBool(cmp.Or(skipVerify, "false")); err != nil {
		return nil, errors.New("skip_verify must be true or false")
	}
	return config, nil
}

func take(params url.Values, name string) string {
	defer params.Del(name)
	return params.Get(name)
}
