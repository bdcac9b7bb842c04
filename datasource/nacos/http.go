package nacos

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"

	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"

	"github.com/sluice/sluice/datasource/driver"
)

const (
	// maxReplySize allows for a config of 10 MiB with its escapes.
	maxReplySize = 32 << 20
	// codeNotFound is the code in a 404 from Nacos 3 for a thing that does not
	// exist. A 404 without it is for a route that does not.
	codeNotFound = 20004
)

// An httpClient makes requests to the hosts' main ports. They serve logins, and
// what the gRPC protocol lacks: descriptions, namespaces and history.
type httpClient struct {
	transport *http.Transport
	preferred atomic.Int64 // the host that last answered
}

func newHTTPClient(security *tls.Config) *httpClient {
	return &httpClient{transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: security, DisableKeepAlives: true}}
}

// An httpRequest is a GET or, with a form, a POST that is safe to repeat.
type httpRequest struct {
	// routes are the paths, with their queries, under which different versions
	// of Nacos serve the request. They are tried in order.
	routes []string
	header http.Header
	form   url.Values
}

type httpReply struct {
	url    string // without its query
	v3     bool   // it came from a route of Nacos 3
	status int
	body   []byte
}

// do returns the reply of the first host that answers.
func (c *httpClient) do(ctx context.Context, servers []constant.ServerConfig, request httpRequest) (httpReply, error) {
	reply, host, err := firstToAnswer(ctx, len(servers), int(c.preferred.Load()), func(ctx context.Context, host int) (reply httpReply, err error) {
		for _, route := range request.routes {
			if reply, err = c.send(ctx, rootURL(servers[host]), route, request); err != nil || !reply.lacksRoute() {
				break
			}
		}
		if err == nil && (reply.lacksRoute() || reply.status >= http.StatusBadGateway) {
			err = fmt.Errorf("%s: status %d", reply.url, reply.status)
		}
		return reply, err
	})
	if err == nil {
		c.preferred.Store(int64(host))
	}
	return reply, err
}

func (c *httpClient) send(ctx context.Context, root, route string, request httpRequest) (httpReply, error) {
	reply := httpReply{v3: strings.HasPrefix(route, "/v3/")}
	reply.url, _, _ = strings.Cut(root+route, "?")
	method := http.MethodGet
	if request.form != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, root+route, strings.NewReader(request.form.Encode()))
	if err != nil {
		return reply, err
	}
	if request.header != nil {
		req.Header = request.header.Clone()
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := c.transport.RoundTrip(req) // a redirect must not carry a password or token elsewhere
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return reply, fmt.Errorf("%s: the port has no TLS; plain-login=true would use it unencrypted, for the password too", reply.url)
	} else if err != nil {
		return reply, fmt.Errorf("%s: %w", reply.url, err)
	}
	defer resp.Body.Close()
	reply.status = resp.StatusCode
	if reply.body, err = io.ReadAll(io.LimitReader(resp.Body, maxReplySize)); err != nil {
		return reply, fmt.Errorf("%s: %w", reply.url, err)
	}
	return reply, nil
}

// rootURL returns the start of a host's routes, such as http://127.0.0.1:8848/nacos.
func rootURL(server constant.ServerConfig) string {
	host := server.IpAddr
	if !strings.Contains(host, "://") { // the SDK allows a scheme in the address
		host = cmp.Or(server.Scheme, "http") + "://" + host
	}
	root := path.Join("/", cmp.Or(server.ContextPath, constant.WEB_CONTEXT))
	return fmt.Sprintf("%s:%d%s", host, server.Port, strings.TrimSuffix(root, "/"))
}

// lacksRoute reports whether the server has no such route, or has it turned off.
func (r httpReply) lacksRoute() bool {
	if r.status != http.StatusNotFound {
		return r.status == http.StatusGone || r.status == http.StatusNotImplemented
	}
	var result struct{ Code int }
	return json.Unmarshal(r.body, &result) != nil || result.Code != codeNotFound
}

func (r httpReply) denied() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

// decode reads the reply's JSON into value, or returns [driver.ErrNotFound].
func (r httpReply) decode(value any) error {
	switch {
	case r.status == http.StatusNotFound, r.status == http.StatusOK && len(r.body) == 0: // the second is Nacos 2's way
		return driver.ErrNotFound
	case r.status != http.StatusOK:
		return fmt.Errorf("%s: status %d: %.300q", r.url, r.status, r.body)
	case r.v3:
		value = &struct{ Data any }{value}
	}
	if err := json.Unmarshal(r.body, value); err != nil {
		return fmt.Errorf("%s: the reply is not from Nacos: %w", r.url, err)
	}
	return nil
}
