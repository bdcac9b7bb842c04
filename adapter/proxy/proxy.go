// Package proxy guards an HTTP service from the outside, as a reverse proxy.
//
// A request's resource is its cleaned path. Requests go upstream as they were
// sent, over pooled connections; streams and WebSockets pass through. An upstream
// that fails gives 502, and one that is too slow 504. Both count as errors, as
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
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/peers"
	"github.com/sluice/sluice/adapter/internal/respond"
	"github.com/sluice/sluice/core"
)

// The defaults of [Options].
const (
	DefaultTimeout = time.Minute
	DefaultGrace   = 25 * time.Second // within the 30 s that Kubernetes allows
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
	p.options.Logger = cmp.Or(p.options.Logger, slog.Default())

	guarding := adapter.Options[*http.Request]{TrustedProxies: p.options.TrustedProxies}
	if header := http.CanonicalHeaderKey(p.options.OriginHeader); header != "" {
		guarding.Origin = func(r *http.Request) string { return r.Header.Get(header) }
	}
	p.guard = adapter.NewGuard(engine, nil, &guarding)

	dialer := net.Dialer{Timeout: connectTimeout}
	p.transport = &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return p.impatient(dialer.DialContext(ctx, network, address))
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

// serveHTTP answers one request.
func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Writer: respond.Writer{ResponseWriter: w}}
	if r.ContentLength != 0 {
		x.upload = &upload{ReadCloser: r.Body, client: http.NewResponseController(w), patience: p.options.Timeout}
		x.upload.extend() // the server reads even a refused request's body
		defer x.upload.finish()
	}
	if !canForward(r) {
		http.Error(w, "Bad Request", http.StatusBadRequest)
		return
	}
	r.URL.RawPath = unescaped.ReplaceAllStringFunc(r.URL.RawPath, url.PathEscape)
	p.guard.Serve(r, w, r, adapter.ByPath, func(visit adapter.Visit) int {
		ctx := visit.Context
		if visit.Timeout > 0 {
			var cancel context.CancelCauseFunc
			ctx, cancel = context.WithCancelCause(ctx)
			defer cancel(nil)
			x.allowance = newAllowance(visit.Timeout, func() { cancel(context.DeadlineExceeded) })
			defer x.allowance.pause()
		}
		out := r.WithContext(ctx)
		if upgraded := visit.Upgraded; upgraded != nil {
			x.OnHijack = func() { // a WebSocket is free of the limits of its handshake
				x.allowance.pause()
				upgraded()
			}
		}
		if x.upload != nil {
			out.Body, x.upload.allowance = x.upload, x.allowance
		}
		p.reverse.ServeHTTP(x, out)
		return x.Status()
	})
}

// unescaped matches what a path may not hold. Given any, net/url would spell the
// whole path anew, and turn %2F into a slash.
var unescaped = regexp.MustCompile(`[^-\w.~!$&'()*+,;=:@\[\]%/]+`)

// canForward rules out tunnels, targets that are no path, and what the transport
// would refuse to send, for which the upstream would get the blame.
func canForward(r *http.Request) bool {
	for name := range r.Trailer {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	unprintable := func(c rune) bool { return c < ' ' || c > '~' }
	return r.Method != http.MethodConnect && r.URL.Opaque == "" && httpguts.ValidHostHeader(r.Host) &&
		!strings.ContainsFunc(r.Header.Get("Upgrade"), unprintable)
}

// An exchange is one request on its way through.
type exchange struct {
	respond.Writer
	upload    *upload // nil if there is no body
	allowance *allowance
}

func (x *exchange) Write(data []byte) (int, error) {
	x.allowance.pause()
	defer x.allowance.resume()
	return x.Writer.Write(data)
}

// FlushError serves [http.ResponseController].
func (x *exchange) FlushError() error {
	x.allowance.pause()
	defer x.allowance.resume()
	return x.Writer.FlushError()
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host = p.upstream.Scheme, p.upstream.Host
	r.Out.URL.RawQuery = r.In.URL.RawQuery // with the pairs that Go cannot parse
	if httpguts.HeaderValuesContainsToken(r.Out.Header["Upgrade"], "h2c") {
		// The requests that followed on that connection would meet no rule.
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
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

// fail answers a request that got no response. What the client did wrong gets a
// 4xx, so that no client can open a breaker for the others.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	cause := context.Cause(r.Context())
	switch x, _ := w.(*exchange); {
	case x.upload != nil && x.upload.broken.Load():
		status = http.StatusBadRequest
	case errors.Is(cause, context.Canceled): // the client has left
	default:
		err = cmp.Or(cause, err)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			status = http.StatusGatewayTimeout
		}
		p.complain.Do(func() { p.options.Logger.Warn("upstream failed", "status", status, "err", err) })
	}
	http.Error(w, http.StatusText(status), status)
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
