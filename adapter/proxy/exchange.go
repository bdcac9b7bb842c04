package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// An exchange is one request on its way through.
type exchange struct {
	adapter.ResponseWriter
	call    *adapter.Call
	upload  *upload // nil if there is no body
	timeout *ruleTimeout

	excused bool // the client or the proxy itself made it fail, so it says nothing of the upstream
}

// serveHTTP answers one request.
func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	x := new(exchange)
	if r.ContentLength != 0 {
		x.upload = &upload{ReadCloser: r.Body, client: http.NewResponseController(w), timeout: p.options.Timeout}
		x.upload.extend() // the server reads even a refused request's body
		defer x.upload.finish()
	}
	if !canForward(r) {
		http.Error(w, "Bad Request", http.StatusBadRequest)
		return
	}
	r.URL.RawPath = unescaped.ReplaceAllStringFunc(r.URL.RawPath, url.PathEscape)
	call, err := p.guard.Begin(r.Context(), r, adapter.HTTPRequest(r, adapter.ByPath))
	if err != nil {
		p.guard.Refuse(r, w, err)
		return
	}
	x.call, x.ResponseWriter = call, adapter.ResponseWriter{ResponseWriter: w, Call: x}

	outcome := core.Failure // stands if the response's body breaks off, which is a panic
	defer func() {
		if x.excused || outcome == core.Failure && x.upload != nil && x.upload.isClientsFault() {
			outcome = core.Inconclusive
		}
		call.End(outcome)
	}()
	p.forward(x, r)
	outcome = p.guard.Outcome(r, x.Status())
}

func (p *Proxy) forward(x *exchange, r *http.Request) {
	var ctx context.Context = x.call
	if timeout := x.call.Timeout(); timeout > 0 {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		x.timeout = newRuleTimeout(timeout, func() { cancel(context.DeadlineExceeded) })
		defer x.timeout.pause()
	}
	out := r.WithContext(ctx)
	if x.upload != nil {
		out.Body, x.upload.rule, x.upload.began = x.upload, x.timeout, time.Now()
	}
	p.reverse.ServeHTTP(x, out)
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

// WriteHeader begins the response. The time spent until now on waiting for the
// client's body is not the upstream's.
func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK {
		for name, value := range x.call.Headers() {
			x.Header().Add(name, value) // beside any of the upstream's own
		}
		if x.upload != nil {
			x.call.Exclude(x.upload.clientTime())
			x.excused = x.excused || status >= http.StatusBadRequest && x.upload.isClientsFault()
		}
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(data []byte) (int, error) {
	x.timeout.pause()
	defer x.timeout.resume()
	return x.ResponseWriter.Write(data)
}

// FlushError serves [http.ResponseController].
func (x *exchange) FlushError() error {
	x.timeout.pause()
	defer x.timeout.resume()
	return x.ResponseWriter.FlushError()
}

// Replied is called by the ResponseWriter at a stream's first reply.
func (x *exchange) Replied() { x.call.Replied() }

// RetryForbidden is false: the proxy makes no retries, and passes the upstream's header on.
func (x *exchange) RetryForbidden() bool { return false }

// Upgraded is called by the ResponseWriter. A WebSocket is free of the limits of
// its handshake.
func (x *exchange) Upgraded() {
	x.timeout.pause()
	x.call.Upgraded()
}

// fail answers a request that got no response. What the client or the proxy did
// wrong neither opens nor closes a breaker.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	cause := context.Cause(r.Context())
	switch x, _ := w.(*exchange); {
	case x.upload != nil && x.upload.broken.Load():
		status, x.excused = http.StatusBadRequest, true
	case errors.Is(cause, context.Canceled): // the client has left
	case isExhaustion(err):
		status, x.excused = http.StatusServiceUnavailable, true
		p.complain.Do(func() { p.options.Logger.Warn("the proxy is out of files, ports or memory", "err", err) })
	default:
		err = cmp.Or(cause, err)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			status = http.StatusGatewayTimeout
		}
		p.complain.Do(func() { p.options.Logger.Warn("upstream failed", "status", status, "err", err) })
	}
	http.Error(w, http.StatusText(status), status)
}

// isExhaustion reports whether this machine lacked what a connection needs.
func isExhaustion(err error) bool {
	lookup, isLookup := errors.AsType[*net.DNSError](err) // it keeps only the text of its cause
	for _, errno := range [...]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM} {
		if errors.Is(err, errno) || isLookup && strings.HasSuffix(lookup.Err, errno.Error()) {
			return true
		}
	}
	return false
}
