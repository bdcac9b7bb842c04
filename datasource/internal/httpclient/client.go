// Package httpclient is the HTTP client of the drivers that speak plain HTTP. It
// fails over between hosts, bounds replies, and keeps URLs out of its errors,
// since a query string may hold a secret.
package httpclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/datasource/driver"
)

// connectTimeout bounds a dial, and then a TLS handshake, for requests with no deadline.
const connectTimeout = 4 * time.Second

// Options configure a Client.
type Options struct {
	TLS *tls.Config // nil for plain HTTP
	// Authorize adds credentials to each request. An error is reported as ErrDenied.
	Authorize func(*http.Request) error
	// FollowRedirects follows them, without credentials once they lead to another server.
	FollowRedirects bool
}

// A Client sends requests to one of several equivalent hosts. It is safe for concurrent use.
type Client struct {
	http      *http.Client
	scheme    string
	hosts     []string
	preferred atomic.Int64 // index of the host that last answered
	authorize func(*http.Request) error
	close     context.CancelFunc // ends every dial and connection
}

// New returns a client without connecting. There must be at least one host.
func New(hosts []string, o Options) *Client {
	open, closeAll := context.WithCancel(context.Background())
	// This transport speaks HTTP/1 only, so a request that times out takes its dead
	// connection with it.
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialWhile(open),
		TLSClientConfig:     o.TLS,
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     time.Minute,
	}
	c := &Client{scheme: "http", hosts: hosts, authorize: o.Authorize, close: closeAll, http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if o.TLS != nil {
		c.scheme = "https"
	}
	if o.FollowRedirects {
		c.http.Transport, c.http.CheckRedirect = newRedirectTransport(hosts, transport), checkRedirect
	}
	return c
}

// Close closes every connection. Later requests fail.
func (c *Client) Close() {
	c.close()
	c.http.CloseIdleConnections()
}

// A Request is an HTTP request for whichever host the client picks.
type Request struct {
	Method string // default: GET
	Target string // the path and query, already escaped
	Header http.Header
	Body   []byte
}

// A Reply is a response whose body has been read.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Err describes the reply's status as an error, with the server's explanation if
// there is one. A 401 or 403 is ErrDenied.
func (r Reply) Err(explanation string) error {
	err := fmt.Errorf("the server says %d %s", r.Status, http.StatusText(r.Status))
	if explanation != "" {
		err = fmt.Errorf("%w: %.400q", err, explanation)
	}
	if r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden {
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	}
	return err
}

// Get sends a request that is safe to repeat to one host after another, until one
// answers with a status below 500. The hosts share the time until ctx's deadline.
// If failedOver is not nil it is called for each host that fails.
func (c *Client) Get(ctx context.Context, req Request, failedOver func(error)) (reply Reply, err error) {
	count := int64(len(c.hosts))
	host := c.preferred.Load()
	for left := count; left > 0; left-- {
		reply, err = c.doWithinShare(ctx, host, req, left)
		if err == nil && reply.Status < http.StatusInternalServerError ||
			errors.Is(err, driver.ErrDenied) || errors.Is(err, driver.ErrTooLarge) || errors.Is(ctx.Err(), context.Canceled) {
			break
		}
		next := (host + 1) % count
		c.preferred.CompareAndSwap(host, next)
		host = next
		if failedOver != nil {
			failedOver(cmp.Or(err, reply.Err("")))
		}
	}
	return reply, err
}

func (c *Client) doWithinShare(ctx context.Context, host int64, req Request, shares int64) (Reply, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(shares))
		defer cancel()
	}
	return c.do(ctx, host, req)
}

// Do sends a request once, to the host that last answered.
func (c *Client) Do(ctx context.Context, req Request) (Reply, error) {
	return c.do(ctx, c.preferred.Load(), req)
}

func (c *Client) do(ctx context.Context, host int64, req Request) (Reply, error) {
	resp, err := c.send(ctx, host, req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	var body []byte
	if resp.ContentLength <= driver.MaxSize {
		if body, err = io.ReadAll(io.LimitReader(resp.Body, driver.MaxSize+1)); err != nil {
			return Reply{}, fmt.Errorf("reading the reply: %w", err)
		}
	}
	if resp.ContentLength > driver.MaxSize || len(body) > driver.MaxSize {
		return Reply{}, fmt.Errorf("%w: the reply is over %d bytes", driver.ErrTooLarge, driver.MaxSize)
	}
	return Reply{Status: resp.StatusCode, Header: resp.Header, Body: body}, nil
}

// Stream is Do for a reply that does not end. The caller closes the body.
func (c *Client) Stream(ctx context.Context, req Request) (*http.Response, error) {
	return c.send(ctx, c.preferred.Load(), req)
}

func (c *Client) send(ctx context.Context, host int64, r Request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, c.scheme+"://"+c.hosts[host]+r.Target, bytes.NewReader(r.Body))
	if err != nil {
		return nil, errors.New("the URL has a character that must be percent-encoded")
	}
	if r.Header != nil {
		req.Header = r.Header.Clone()
	}
	req.Header.Set("User-Agent", "sluice")
	if c.authorize != nil {
		if err := c.authorize(req); err != nil {
			return nil, fmt.Errorf("%w: %w", driver.ErrDenied, err)
		}
	}
	resp, err := c.http.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
		if strings.HasPrefix(err.Error(), "failed to parse Location") { // it quotes the header
			err = errors.New("the server redirects to a malformed URL")
		}
	}
	return resp, err
}

// Bearer returns an Authorize function that sends the token or, if that is empty,
// the content of file. The file is read for each request, so it can be renewed in
// place. With neither it returns nil.
func Bearer(token, file string) func(*http.Request) error {
	if token == "" && file == "" {
		return nil
	}
	return func(req *http.Request) error {
		token := token
		if token == "" {
			content, err := os.ReadFile(file)
			if token = strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF")); token == "" {
				return fmt.Errorf("token file: %w", cmp.Or(err, fmt.Errorf("%s is empty", file)))
			}
		}
		req.Header.Set("Authorization", "Bearer "+token)
		return nil
	}
}
