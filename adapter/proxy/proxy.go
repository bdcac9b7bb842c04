// Package proxy guards an HTTP service from the outside, as a reverse proxy.
//
// A request's resource is the template that a rule names, or failing that its
// cleaned path. Requests go upstream as they were sent, over pooled connections;
// streams and WebSockets pass through.
//
// An upstream that fails gives 502, and one that is too slow 504. Both count as errors, as
// its own statuses from 500 up do.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/peers"
	"github.com/sluice/sluice/core"
)

// The defaults of [Options].
const (
	DefaultTimeout = time.Minute
	DefaultGrace   = 25 * time.Second // within the 30 s that Kubernetes allows

	DefaultMaxConnections = 10_000
)

const (
	connectTimeout = 5 * time.Second
	maxIdleConns   = 1024
)

// Options configure a proxy. Nil options and the zero value give the defaults.
type Options struct {
	// OriginHeader is the header that names the caller. By default none does.
	OriginHeader string
	// TrustedProxies are the peers whose forwarding headers are believed and
	// passed on. Those of any other peer are replaced.
	TrustedProxies []netip.Prefix
	// HealthPaths and HideQuotas are as in [adapter.Options].
	HealthPaths []string
	HideQuotas  bool
	// MaxConnections caps the clients' connections; more wait to be accepted. The
	// default is [DefaultMaxConnections], or less if open files would run out first.
	MaxConnections int
	// RewriteHost sends the upstream its own name as Host, not the client's.
	RewriteHost bool
	// Timeout is the longest wait for the upstream's headers, for more of a
	// request's body, or for either side to take a write. A rule's timeoutMs
	// bounds the whole exchange as well, less its waits for the client.
	Timeout time.Duration
	// Grace is how long [Proxy.Serve] lets requests finish once it is told to stop.
	Grace time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Proxy is a guarded reverse proxy for one upstream.
type Proxy struct {
	upstream  *url.URL
	options   Options
	guard     *adapter.Guard[*http.Request]
	reverse   httputil.ReverseProxy
	transport *http.Transport
	complain  rate.Sometimes
}

// ParseUpstream reads the URL of a service, such as http://127.0.0.1:9000. It
// can have no path, since ".." would give each resource under it a second name.
// Errors do not repeat the URL, which may hold a password.
func ParseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("the upstream must be a URL such as http://127.0.0.1:9000")
	case u.User != nil, u.Path != "" && u.Path != "/", u.RawQuery != "", u.Fragment != "":
		return nil, errors.New("the upstream's URL can have only a scheme, a host and a port")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

// New returns a proxy for the scheme and host of upstream.
func New(engine *core.Engine, upstream *url.URL, options *Options) *Proxy {
	p := &Proxy{upstream: upstream, complain: rate.Sometimes{Interval: time.Second}}
	if options != nil {
		p.options = *options
	}
	p.options.Timeout = cmp.Or(p.options.Timeout, DefaultTimeout)
	p.options.Grace = cmp.Or(p.options.Grace, DefaultGrace)
	if p.options.MaxConnections <= 0 {
		p.options.MaxConnections = defaultMaxConnections()
	}
	p.options.Logger = cmp.Or(p.options.Logger, slog.Default())

	guarding := adapter.Options[*http.Request]{
		TrustedProxies: p.options.TrustedProxies, HealthPaths: p.options.HealthPaths, HideQuotas: p.options.HideQuotas,
	}
	if header := http.CanonicalHeaderKey(p.options.OriginHeader); header != "" {
		guarding.Origin = func(r *http.Request) string { return r.Header.Get(header) }
	}
	engine.AddServer(core.Server{Origins: guarding.Origin != nil, Proxy: true})
	p.guard = adapter.NewGuard(engine, nil, &guarding)

	dialer := net.Dialer{Timeout: connectTimeout}
	p.transport = &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return p.withDeadlines(dialer.DialContext(ctx, network, address))
		},
		ForceAttemptHTTP2:     true,
		DisableCompression:    true, // the client and the upstream agree on that
		MaxIdleConnsPerHost:   maxIdleConns,
		IdleConnTimeout:       90 * time.Second,
		TLSHandshakeTimeout:   connectTimeout,
		ExpectContinueTimeout: time.Second,
		ResponseHeaderTimeout: p.options.Timeout,
	}
	p.reverse = httputil.ReverseProxy{
		Rewrite:      p.rewrite,
		Transport:    p.transport,
		BufferPool:   new(buffers),
		ErrorHandler: p.fail,
		ErrorLog:     slog.NewLogLogger(p.options.Logger.Handler(), slog.LevelWarn),
	}
	return p
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host = p.upstream.Scheme, p.upstream.Host
	r.Out.URL.RawQuery = r.In.URL.RawQuery // with the pairs that Go cannot parse
	if httpguts.HeaderValuesContainsToken(r.Out.Header["Upgrade"], "h2c") {
		// The requests that followed on that connection would meet no rule.
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
	delete(r.Out.Header, adapter.PriorityHeader) // the upstream may trust this proxy's word
	if priority := core.PriorityOf(r.In.Context()); priority != core.PriorityNormal {
		r.Out.Header[adapter.PriorityHeader] = []string{priority.String()}
	}
	if p.options.RewriteHost {
		r.Out.Host = ""
	}
	if !peers.Trusted(r.In.RemoteAddr, p.options.TrustedProxies) {
		delete(r.Out.Header, "X-Real-Ip")
		r.SetXForwarded()
		return
	}
	r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	r.SetXForwarded()
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// buffers spares each response the allocation of a buffer to copy its body with.
type buffers struct{ pool sync.Pool }

type buffer [32 << 10]byte

func (b *buffers) Get() []byte {
	if spare, ok := b.pool.Get().(*buffer); ok {
		return spare[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(spare []byte) { b.pool.Put((*buffer)(spare)) }
