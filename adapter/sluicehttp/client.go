package sluicehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/outbound"
	"github.com/sluice/sluice/core"
)

// TransportOptions configure [Transport]. Nil options and the zero value give the
// defaults. The hooks must be safe for concurrent use.
type TransportOptions struct {
	// Resource renames a request's resource, or returns "" to exempt the request.
	// Under [WithTemplate] it is called for the name with the template, and then for
	// the host's.
	Resource func(r *http.Request, name string) string

	// Args gives a request's arguments for hot-parameter rules.
	Args func(r *http.Request) []core.CallOption

	// Timeout bounds an exchange, with the response's body but not a wait in a queue.
	// If a rule has a timeoutMs too, the shorter applies. The default is none.
	Timeout time.Duration

	// IsFailure reports whether circuit breakers count a response as an error.
	// The default is a status of 500 or more. Getting no response always counts.
	IsFailure func(response *http.Response) bool

	// PriorityHosts are told each request's priority, in the header Sluice-Priority.
	// List only your own services, each as "host" or "host:port".
	PriorityHosts []string

	// Fallback answers in the server's place. err is a [*core.BlockError], a
	// [*StatusError], or why no response came. The response needs only the fields
	// that matter to the caller; its status defaults to 200. A request that its
	// caller cancelled gets no fallback.
	Fallback func(r *http.Request, err error) (*http.Response, error)
}

// A StatusError tells a fallback of a response that counted as an error.
type StatusError struct{ StatusCode int }

func (e *StatusError) Error() string { return fmt.Sprintf("the server answered %d", e.StatusCode) }

type templateKey struct{}

// WithTemplate returns a context whose requests have a path template, such as
// /orders/{id}, in their resource's name.
func WithTemplate(ctx context.Context, template string) context.Context {
	return context.WithValue(ctx, templateKey{}, "/"+strings.TrimPrefix(template, "/"))
}

// Transport guards the requests sent through base, or if that is nil through
// [http.DefaultTransport].
//
// The resource is GET:http://host, and under [WithTemplate] also Feign's
// GET:http://host/orders/{id}. A call lasts until its body is read or closed, or its context
// ends. Without a fallback, a refusal is an error that matches [core.ErrBlocked].
//
// If a rule gives the resource a retry budget, a request that is safe to repeat is
// retried after no response, 429, 502, 503 or 504.
func Transport(engine *core.Engine, base http.RoundTripper, options *TransportOptions) http.RoundTripper {
	t := &transport{engine: engine, base: base}
	if base == nil {
		t.base = http.DefaultTransport
	}
	if options != nil {
		t.options = *options
	}
	if t.options.IsFailure == nil {
		t.options.IsFailure = func(r *http.Response) bool { return r.StatusCode >= http.StatusInternalServerError }
	}
	return t
}

type transport struct {
	engine  *core.Engine
	base    http.RoundTripper
	options TransportOptions
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	resource, host := t.resources(r)
	if resource == "" {
		return t.base.RoundTrip(r)
	}
	var args []core.CallOption
	if t.options.Args != nil {
		args = t.options.Args(r)
	}
	if host != "" && host != resource {
		args = append(slices.Clip(args), core.Also(host))
	}
	call, err := outbound.Begin(r.Context(), t.engine, resource, t.options.Timeout, args)
	if err != nil {
		closeBody(r.Body)
		if !errors.Is(err, core.ErrBlocked) && !errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
		return t.fallBack(r, err)
	}
	response, err := t.sendWithRetries(call, r, resource, args)
	if err != nil && !call.Cancelled() {
		return t.fallBack(r, err)
	}
	return response, err
}

// resources returns a request's resource and, if that has a template, its host's.
func (t *transport) resources(r *http.Request) (resource, host string) {
	host = cmp.Or(r.Method, http.MethodGet) + ":" + r.URL.Scheme + "://" + r.URL.Host
	template, ok := r.Context().Value(templateKey{}).(string)
	if !ok || r.Response != nil { // a redirect leads to another path
		return t.rename(r, host), ""
	}
	return t.rename(r, host+template), t.rename(r, host)
}

func (t *transport) rename(r *http.Request, name string) string {
	if t.options.Resource == nil {
		return name
	}
	return t.options.Resource(r, name)
}

// sendWithRetries returns the result of the last attempt that was admitted.
func (t *transport) sendWithRetries(call outbound.Call, r *http.Request, resource string, args []core.CallOption) (*http.Response, error) {
	ctx := r.Context()
	var retry core.Retry
	response, again, err := t.send(call, r, &retry)
	for again && retry.Wait(ctx) == nil {
		next, stop := repeat(r)
		if stop != nil {
			break
		}
		if call, stop = outbound.Begin(ctx, t.engine, resource, t.options.Timeout, args); stop != nil {
			closeBody(next.Body)
			break
		}
		if response != nil {
			closeBody(response.Body)
		}
		response, again, err = t.send(call, next, &retry)
	}
	if retry.Exhausted() {
		if adapter.ForbidRetry(ctx); err != nil {
			err = fmt.Errorf("%w (%w)", err, core.ErrRetriesExhausted)
		}
	}
	return response, err
}

// send makes an admitted attempt. It ends the call, or leaves that to the body.
func (t *transport) send(call outbound.Call, r *http.Request, retry *core.Retry) (response *http.Response, again bool, err error) {
	failure, handedOver := outbound.ErrPanicked, false
	defer func() {
		if !handedOver {
			call.End(failure, nil)
		}
	}()
	if response, failure = t.base.RoundTrip(t.prepare(&call, r)); failure != nil {
		return nil, canRepeat(r) && call.MayRetry(retry, 0), failure
	}
	if isOverload(response.StatusCode) {
		call.Overloaded()
	}
	if response.StatusCode >= http.StatusBadRequest && response.Header.Get(adapter.RetryHeader) == "no" {
		adapter.ForbidRetry(r.Context())
	} else if mayPass(response.StatusCode) {
		again = canRepeat(r) && call.MayRetry(retry, retryAfter(response.Header))
	}
	if t.options.IsFailure(response) {
		if failure = (&StatusError{response.StatusCode}); t.options.Fallback != nil {
			closeBody(response.Body)
			return nil, again, failure
		}
	}
	if failure != nil || again {
		call.Count(failure, nil)
	}
	if response.Body != nil && response.Body != http.NoBody && response.StatusCode != http.StatusSwitchingProtocols {
		response.Body, handedOver = newBody(response, call), true
	}
	return response, again, nil
}

// prepare gives a request its deadline and its priority. It leaves r as it is.
func (t *transport) prepare(call *outbound.Call, r *http.Request) *http.Request {
	if slices.ContainsFunc(t.options.PriorityHosts, func(host string) bool {
		return strings.EqualFold(host, r.URL.Host) || strings.EqualFold(host, r.URL.Hostname())
	}) {
		if r = r.Clone(call.Context); r.Header == nil {
			r.Header = make(http.Header)
		}
		r.Header.Set(adapter.PriorityHeader, call.Priority().String())
	} else if call.Timed() {
		r = r.WithContext(call.Context)
	}
	return r
}

func closeBody(body io.Closer) {
	if body != nil {
		body.Close()
	}
}

func (t *transport) fallBack(r *http.Request, cause error) (*http.Response, error) {
	if t.options.Fallback == nil {
		return nil, cause
	}
	given, err := t.options.Fallback(r, cause)
	if given == nil || err != nil {
		return nil, cmp.Or(err, cause)
	}
	response := *given
	response.Request = r
	response.StatusCode = cmp.Or(response.StatusCode, http.StatusOK)
	response.Status = cmp.Or(response.Status, fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
	response.Proto, response.ProtoMajor, response.ProtoMinor = "HTTP/1.1", 1, 1
	if response.Header == nil {
		response.Header = make(http.Header)
	}
	if response.Body == nil {
		response.Body = http.NoBody
	} else if response.Body != http.NoBody && response.ContentLength == 0 {
		response.ContentLength = -1
	}
	return &response, nil
}

// CloseIdleConnections serves [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// A body ends its call when it ends.
type body struct {
	io.ReadCloser
	call    outbound.Call
	unwatch func() bool // nil if the context cannot end
	stream  bool        // its length is unknown, and nothing has been read yet
}

func newBody(response *http.Response, call outbound.Call) *body {
	b := &body{ReadCloser: response.Body, call: call, stream: response.ContentLength < 0}
	if call.Context.Done() != nil {
		b.unwatch = context.AfterFunc(call.Context, func() { b.call.End(b.call.Context.Err(), nil) })
	}
	return b
}

func (b *body) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if b.stream && err == nil {
		b.stream = false
		b.call.Replied()
	}
	if errors.Is(err, io.EOF) {
		b.end(nil)
	} else if err != nil {
		b.end(err)
	}
	return n, err
}

func (b *body) Close() error {
	b.call.Count(b.call.Context.Err(), nil) // first, since closing fails a read that is under way
	defer b.end(nil)
	return b.ReadCloser.Close()
}

func (b *body) end(failure error) {
	if b.unwatch != nil {
		b.unwatch()
	}
	b.call.End(failure, nil)
}
