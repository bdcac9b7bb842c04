// Package adaptertest has the suite that every HTTP server adapter passes, so that
// an adapter for a further framework can be held to it too: see [Framework]. It also
// has an engine on a fake clock and a client, for an adapter's own tests.
package adaptertest

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// An Engine runs on a clock that moves only when told.
type Engine struct {
	*core.Engine
	t       *testing.T
	elapsed atomic.Int64
	skips   atomic.Bool
}

// NewEngine returns an engine with rules, which ends with the test.
func NewEngine(t *testing.T, rules core.Rules) *Engine {
	t.Helper()
	e := &Engine{t: t}
	e.Engine = core.New(core.WithClock(e), core.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { _ = e.Close() })
	e.Set(rules)
	return e
}

// Set replaces the rules.
func (e *Engine) Set(rules core.Rules) {
	e.t.Helper()
	if err := e.Load("test", rules); err != nil {
		e.t.Error(err)
	}
}

// Now implements [core.Clock].
func (e *Engine) Now() time.Time {
	return time.UnixMilli(1_700_000_040_000).Add(time.Duration(e.elapsed.Load()))
}

// Sleep implements [core.Clock]. A queued call waits until it is cancelled.
func (e *Engine) Sleep(ctx context.Context, d time.Duration) error {
	if e.skips.Load() {
		e.Advance(d)
	} else {
		<-ctx.Done()
	}
	return ctx.Err()
}

// SkipWaits makes each wait move the clock to its end, at once.
func (e *Engine) SkipWaits() { e.skips.Store(true) }

// Advance moves the clock.
func (e *Engine) Advance(d time.Duration) { e.elapsed.Add(int64(d)) }

// Stats returns a resource's counts.
func (e *Engine) Stats(resource string) core.Stats {
	for name, stats := range e.Resources() {
		if name == resource {
			return stats
		}
	}
	return core.Stats{}
}

// Ended waits until a resource has completed that many calls, and checks how
// many of them failed.
func (e *Engine) Ended(resource string, completed, failed int64) {
	e.t.Helper()
	Eventually(e.t, "the calls to "+resource+" to end", func() bool { return e.Stats(resource).Completed >= completed })
	if got := e.Stats(resource); got.Completed != completed || got.Failed != failed || got.InFlight != 0 {
		e.t.Errorf("%s: %d calls completed, %d failed and %d in flight; want %d, %d and 0",
			resource, got.Completed, got.Failed, got.InFlight, completed, failed)
	}
}

// Eventually waits for a condition.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// Limit returns rules that admit count calls a second to each resource.
func Limit(count float64, resources ...string) (rules core.Rules) {
	for _, resource := range resources {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: resource, Count: count})
	}
	return rules
}

// Breaker returns a rule that opens for 10 s at a resource's second error.
func Breaker(resource string) core.Rules {
	return core.Rules{Degrade: []core.DegradeRule{
		{Resource: resource, Grade: core.ErrorCount, Count: 1, MinRequests: 1, OpenFor: 10 * time.Second},
	}}
}

// Equal reports a difference.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Must returns value, and panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A Client sends requests to one server, with their targets exactly as written.
type Client struct {
	URL       string
	t         *testing.T
	transport *http.Transport
}

// NewClient returns a client whose connections end with the test.
func NewClient(t *testing.T, url string) *Client {
	c := &Client{url, t, &http.Transport{DisableKeepAlives: true}} // so that nothing is retried
	t.Cleanup(c.transport.CloseIdleConnections)
	return c
}

// A Reply is a whole response. Its status is 0 if it did not arrive whole.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Open sends a request with headers such as "Host: shop", and leaves the body unread.
// It is a GET, unless the target begins with a method, as in "POST /login".
func (c *Client) Open(ctx context.Context, target string, headers ...string) (*http.Response, error) {
	method := http.MethodGet
	if !strings.HasPrefix(target, "/") {
		method, target, _ = strings.Cut(target, " ")
	}
	r := Must(http.NewRequestWithContext(ctx, method, c.URL, nil))
	r.URL.Opaque = target
	if strings.HasPrefix(target, "//") { // which would be read as a host
		r.URL.Opaque = "//" + r.URL.Host + target
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Add(name, value); name == "Host" {
			r.Host = value
		}
	}
	return c.transport.RoundTrip(r)
}

// Get is Open for a whole reply.
func (c *Client) Get(target string, headers ...string) Reply {
	response, err := c.Open(c.t.Context(), target, headers...)
	if err != nil {
		return Reply{}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{}
	}
	return Reply{response.StatusCode, response.Header, string(body)}
}

// Want checks the status of a request.
func (c *Client) Want(status int, target string, headers ...string) {
	c.t.Helper()
	Equal(c.t, strings.Join(append([]string{target}, headers...), ", "), c.Get(target, headers...).Status, status)
}
