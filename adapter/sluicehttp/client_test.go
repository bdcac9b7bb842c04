package sluicehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

// A caller is a guarded client and the server that it calls.
type caller struct {
	*adaptertest.Engine
	client        *http.Client
	url, resource string
}

func newCaller(t *testing.T, rules func(resource string) core.Rules, options *sluicehttp.TransportOptions) *caller {
	mux := http.NewServeMux()
	mux.HandleFunc("/orders/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "order") })
	mux.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "oops", http.StatusInternalServerError) })
	mux.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") })
	mux.HandleFunc("/stream", adaptertest.Ticker)
	mux.HandleFunc("/socket", adaptertest.Echoer)
	mux.Handle("/moved", http.RedirectHandler("/orders/1", http.StatusFound))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	c := &caller{url: server.URL, resource: "GET:" + server.URL}
	c.Engine = adaptertest.NewEngine(t, rules(c.resource))
	c.client = &http.Client{Transport: sluicehttp.Transport(c.Engine.Engine, nil, options)}
	t.Cleanup(c.client.CloseIdleConnections)
	return c
}

func noRules(string) core.Rules { return core.Rules{} }

func (c *caller) open(ctx context.Context, path string) (*http.Response, error) {
	return c.client.Do(adaptertest.Must(http.NewRequestWithContext(ctx, http.MethodGet, c.url+path, nil)))
}

// get returns the status and the body.
func (c *caller) get(ctx context.Context, path string) (string, error) {
	response, err := c.open(ctx, path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + ": " + strings.TrimSpace(string(body)), err
}

func (c *caller) want(t *testing.T, path, want string, wantErr error) {
	t.Helper()
	if got, err := c.get(t.Context(), path); got != want || !errors.Is(err, wantErr) {
		t.Errorf("%s: got %q, %v; want %q, %v", path, got, err, want, wantErr)
	}
}

func TestClientNames(t *testing.T) {
	c := newCaller(t, noRules, nil)
	c.url = strings.Replace(c.url, "//", "//user:secret@", 1)
	c.want(t, "/orders/1?x=1", "200 OK: order", nil)
	c.want(t, "/orders/2", "200 OK: order", nil)
	c.Ended(c.resource, 2, 0)

	adaptertest.Must(c.get(sluicehttp.WithTemplate(t.Context(), "/orders/{id}"), "/orders/3"))
	c.Ended(c.resource+"/orders/{id}", 1, 0)
	adaptertest.Must(c.get(sluicehttp.WithTemplate(t.Context(), "moved"), "/moved"))
	c.Ended(c.resource+"/moved", 1, 0)
	c.Ended(c.resource, 5, 0)
}

func TestBreakerOnTheHostHoldsUnderATemplate(t *testing.T) {
	c := newCaller(t, adaptertest.Breaker, nil)
	for _, template := range []string{"/a", "/b", "/c"} {
		_, err := c.get(sluicehttp.WithTemplate(t.Context(), template), "/broken")
		adaptertest.Equal(t, template+" is refused", errors.Is(err, core.ErrBlocked), template == "/c")
	}
}

func TestClientBreaker(t *testing.T) {
	c := newCaller(t, adaptertest.Breaker, nil)
	c.want(t, "/nowhere", "404 Not Found: 404 page not found", nil)
	c.want(t, "/broken", "500 Internal Server Error: oops", nil)
	c.want(t, "/cut", "200 OK: ", io.ErrUnexpectedEOF)
	c.Ended(c.resource, 3, 2)
	c.want(t, "/orders/1", "", core.ErrBlocked)
	c.Advance(10 * time.Second)
	c.want(t, "/orders/1", "200 OK: order", nil)
	c.want(t, "/orders/1", "200 OK: order", nil)
}

func TestClientFallback(t *testing.T) {
	c := newCaller(t, adaptertest.Breaker, &sluicehttp.TransportOptions{
		IsFailure: func(r *http.Response) bool { return r.StatusCode >= http.StatusBadRequest },
		Fallback: func(r *http.Request, err error) (*http.Response, error) {
			if r.URL.Path == "/vital" {
				return nil, err
			}
			if errors.Is(err, core.ErrBlocked) {
				return &http.Response{StatusCode: http.StatusNoContent}, nil
			}
			return &http.Response{Body: io.NopCloser(strings.NewReader(err.Error()))}, nil
		},
	})
	c.want(t, "/nowhere", "200 OK: the server answered 404", nil)
	c.want(t, "/broken", "200 OK: the server answered 500", nil)
	c.want(t, "/orders/1", "204 No Content: ", nil)
	c.want(t, "/vital", "", core.ErrBlocked)
	c.Ended(c.resource, 2, 2)
}

func TestClientTimeouts(t *testing.T) {
	const short = 200 * time.Millisecond
	byRule := newCaller(t, func(resource string) core.Rules {
		rules := adaptertest.Breaker(resource)
		rules.Degrade[0].Timeout = short
		return rules
	}, &sluicehttp.TransportOptions{Timeout: time.Hour})
	byOption := newCaller(t, noRules, &sluicehttp.TransportOptions{Timeout: short})
	byClient := newCaller(t, noRules, nil)
	byClient.client.Timeout = short
	for _, c := range []*caller{byRule, byOption, byClient} {
		for _, path := range []string{"/silent", "/stream"} {
			if _, err := c.get(t.Context(), path); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: got %v, want a timeout", path, err)
			}
		}
		c.Ended(c.resource, 2, 2)
	}
}

func TestClientCancellationIsNoFailure(t *testing.T) {
	c := newCaller(t, noRules, &sluicehttp.TransportOptions{
		Fallback: func(*http.Request, error) (*http.Response, error) { return &http.Response{}, nil },
	})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := c.get(ctx, "/silent")
		ended <- err
	}()
	adaptertest.Eventually(t, "the call to begin", func() bool { return c.Stats(c.resource).InFlight == 1 })
	cancel()
	adaptertest.Equal(t, "cancelled", errors.Is(<-ended, context.Canceled), true)
	c.Ended(c.resource, 1, 0)
}

func TestClientHoldsItsPlaceUntilTheBodyEnds(t *testing.T) {
	c := newCaller(t, func(resource string) core.Rules {
		return core.Rules{Flow: []core.FlowRule{{Resource: resource, Grade: core.InFlight, Count: 1}}}
	}, nil)
	for i, closes := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		response, err := c.open(ctx, "/stream")
		if err != nil {
			t.Fatal(err)
		}
		c.want(t, "/orders/1", "", core.ErrBlocked)
		if closes {
			response.Body.Close()
		} else {
			cancel()
		}
		c.Ended(c.resource, int64(i+1), 0)
		cancel()
	}
}

func TestClientUpgradeOutlivesItsCall(t *testing.T) {
	c := newCaller(t, noRules, &sluicehttp.TransportOptions{Timeout: time.Hour})
	r := adaptertest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, c.url+"/socket", nil))
	r.Header = http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Origin": {c.url},
		"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
	}
	response, err := c.client.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	c.Ended(c.resource, 1, 0)
	adaptertest.Must(io.WriteString(response.Body.(io.Writer), "\x81\x81\x00\x00\x00\x00a")) // a masked text frame
	adaptertest.Equal(t, "echo", string(adaptertest.Must(io.ReadAll(io.LimitReader(response.Body, 3)))), "\x81\x01a")
}

func TestClientHooks(t *testing.T) {
	c := newCaller(t, func(string) core.Rules {
		return core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: "orders", Count: 1}}}
	}, &sluicehttp.TransportOptions{
		Resource: func(r *http.Request, _ string) string { return r.URL.Query().Get("as") },
		Args:     func(r *http.Request) []core.CallOption { return []core.CallOption{core.WithArg(r.URL.Path)} },
	})
	c.want(t, "/orders/1?as=orders", "200 OK: order", nil)
	c.want(t, "/orders/2?as=orders", "200 OK: order", nil)
	c.want(t, "/orders/1", "200 OK: order", nil)

	body, upload := io.Pipe()
	if _, err := c.client.Post(c.url+"/orders/1?as=orders", "text/plain", body); !errors.Is(err, core.ErrBlocked) { //nolint:bodyclose // there is none
		t.Fatal("got", err)
	}
	_, err := upload.Write(nil)
	adaptertest.Equal(t, "writing a refused request's body", err, io.ErrClosedPipe)
}

func TestCancelledProbeDoesNotCloseABreaker(t *testing.T) {
	c := newCaller(t, adaptertest.Breaker, nil)
	for range 2 {
		_, _ = c.get(t.Context(), "/broken")
	}
	c.Advance(10 * time.Second)
	ctx, cancel := context.WithCancel(t.Context())
	probe, err := c.open(ctx, "/stream")
	if cancel(); err != nil {
		t.Fatal(err)
	}
	probe.Body.Close()
	breakers := slices.Collect(c.Breakers())
	adaptertest.Equal(t, "closed", breakers[0].State == core.BreakerClosed, false)
}
