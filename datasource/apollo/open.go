package apollo

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/httpclient"
	"github.com/sluice/sluice/internal/endpoint"
)

const defaultCluster = "default"

// validName is Apollo's rule for applications, clusters and namespaces, which also
// makes them safe in a URL.
var validName = regexp.MustCompile(`^[\w.-]*[\w-]$`)

func init() {
	driver.Register("apollo", driver.Opener{
		DefaultPort: "8080",
		Params:      driver.WithTLSParams("cluster", "fallback", "label", "ip", "secret"),
		Open:        open,
	})
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	if addr.Username != "" || addr.Password != "" {
		return nil, errors.New("it takes no password; give an access key as secret=, or in APOLLO_ACCESS_KEY_SECRET")
	}
	s := &service{
		hosts:      addr.Hosts,
		cluster:    cmp.Or(addr.Params["cluster"], os.Getenv("APOLLO_CLUSTER"), defaultCluster),
		label:      cmp.Or(addr.Params["label"], os.Getenv("APOLLO_LABEL")),
		ip:         addr.Params["ip"],
		secret:     cmp.Or(addr.Params["secret"], strings.TrimSpace(os.Getenv("APOLLO_ACCESS_KEY_SECRET"))),
		namespaces: map[string]*namespace{},
	}
	var err error
	if s.fallback, err = strconv.ParseBool(cmp.Or(addr.Params["fallback"], "false")); err != nil {
		return nil, errors.New("fallback must be true or false")
	}
	var defaults driver.TLS
	if len(s.hosts) == 0 {
		if s.hosts, defaults.Enabled, err = parseMeta(os.Getenv("APOLLO_META")); err != nil {
			return nil, err
		}
	}
	secure, err := addr.TLS(defaults)
	if err != nil {
		return nil, err
	}
	config, err := secure.Config()
	if err != nil {
		return nil, err
	}
	s.client = httpclient.New(s.hosts, httpclient.Options{TLS: config})
	d, err := newKey(s, addr)
	if err != nil {
		return nil, err
	}
	d.ownsClient = true
	return d, nil
}

// parseMeta reads a list such as "http://a:8080,http://b:8080", as Java's client does.
func parseMeta(meta string) (hosts []string, secure bool, err error) {
	if strings.TrimSpace(meta) == "" {
		return nil, false, errors.New("it names no host, and APOLLO_META is not set")
	}
	secure = strings.Contains(meta, "https://")
	scheme, port := "http://", "80"
	if secure {
		scheme, port = "https://", "443"
	}
	for each := range strings.SplitSeq(meta, ",") {
		host, err := endpoint.ParseHosts(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(each), scheme), "/"))
		if err != nil || len(host) == 0 {
			return nil, false, errors.New("APOLLO_META must be a comma list of http://HOST:PORT, or of https://HOST:PORT")
		}
		hosts = append(hosts, host...)
	}
	return endpoint.WithPort(hosts, port), secure, nil
}

// Share returns a driver for another key. Keys of one namespace share one long poll.
func (d *key) Share(addr driver.Address) (driver.Driver, error) {
	return newKey(d.namespace.service, addr)
}

func newKey(s *service, addr driver.Address) (*key, error) {
	parts := strings.SplitN(addr.Key, "/", 3)
	if len(parts) != 3 || parts[2] == "" {
		return nil, errors.New(`write apollo://HOST:PORT/APP/NAMESPACE/KEY; in a JSON or text namespace the key is "content"`)
	}
	for _, name := range []string{parts[0], parts[1], s.cluster} {
		if !validName.MatchString(name) {
			return nil, fmt.Errorf(`%q can't name an application, cluster or namespace: use letters, digits, "-", "_" and "."`, name)
		}
	}
	addr.Hosts, addr.Params = s.hosts, map[string]string{"cluster": s.cluster, "label": s.label}
	return &key{namespace: s.namespace(parts[0], parts[1]), name: addr.Name("cluster", "label"), key: parts[2]}, nil
}

// signed returns a GET of target, which is a path and query, signed with the
// application's access key if there is one.
func signed(app, secret, target string, now time.Time) httpclient.Request {
	request := httpclient.Request{Target: target, Header: http.Header{"Accept": {"application/json"}}}
	if secret != "" {
		timestamp := strconv.FormatInt(now.UnixMilli(), 10)
		mac := hmac.New(sha1.New, []byte(secret))
		mac.Write([]byte(timestamp + "\n" + target))
		request.Header.Set("Timestamp", timestamp)
		request.Header.Set("Authorization", "Apollo "+app+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return request
}
