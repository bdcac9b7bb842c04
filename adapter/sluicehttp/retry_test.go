package sluicehttp_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

// A flaky server answers with the status in the path, and repeats the body.
type flaky struct {
	*adaptertest.Engine // the client's
	url                 string
	attempts            atomic.Int64
	client              *http.Client
}

func newFlaky(t *testing.T, rule core.FlowRule, options *sluicehttp.TransportOptions) *flaky {
	f := new(flaky)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.attempts.Add(1)
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Retry-After", r.URL.RawQuery)
		w.WriteHeader(adaptertest.Must(strconv.Atoi(r.URL.Path[1:])))
		_, _ = io.WriteString(w, string(body)+r.Header.Get("Sluice-Priority"))
	}))
	t.Cleanup(server.Close)
	rule.Resource, rule.Regex = ".*", true
	f.Engine, f.url = adaptertest.NewEngine(t, core.Rules{Flow: []core.FlowRule{rule}}), server.URL
	f.SkipWaits()
	f.client = &http.Client{Transport: sluicehttp.Transport(f.Engine.Engine, server.Client().Transport, options)}
	return f
}

func (f *flaky) send(r *http.Request) (body string, err error) {
	response, err := f.client.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

func (f *flaky) request(t *testing.T, method, target string) *http.Request {
	return adaptertest.Must(http.NewRequestWithContext(t.Context(), method, f.url+target, strings.NewReader("sent")))
}

var budget = core.FlowRule{Count: 1e6, RetryBudget: 0.1}

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		method, target string
		change         func(*http.Request)
		attempts       int64
	}{
		{"PUT", "/503", nil, 3},
		{"GET", "/429", nil, 3},
		{"GET", "/500", nil, 1},
		{"GET", "/503?3600", nil, 1},
		{"POST", "/503", nil, 1},
		{"POST", "/503", func(r *http.Request) { r.Header.Set("Idempotency-Key", "k") }, 3},
		{"PUT", "/503", func(r *http.Request) { r.GetBody = nil }, 1},
	} {
		f := newFlaky(t, budget, &sluicehttp.TransportOptions{Timeout: time.Minute})
		r := f.request(t, test.method, test.target)
		if test.change != nil {
			test.change(r)
		}
		adaptertest.Equal(t, "the last attempt's body", adaptertest.Must(f.send(r)), "sent")
		adaptertest.Equal(t, test.method+test.target, f.attempts.Load(), test.attempts)
		adaptertest.Equal(t, "in flight", f.Stats(test.method+":"+f.url).InFlight, 0)
	}
}

func TestRetriesWaitAsAskedAndStayWithinTheBudget(t *testing.T) {
	f := newFlaky(t, budget, nil)
	began := f.Now()
	adaptertest.Must(f.send(f.request(t, "GET", "/503?2")))
	adaptertest.Equal(t, "waited twice for 2 s", f.Now().Sub(began) >= 4*time.Second, true)
	for range 199 {
		adaptertest.Must(f.send(f.request(t, "GET", "/503")))
	}
	adaptertest.Equal(t, "at most a tenth more, and the ten saved", f.attempts.Load() <= 230, true)

	f = newFlaky(t, budget, nil)
	_, err := f.send(f.request(t, "PUT", "/drop"))
	adaptertest.Equal(t, "exhausted", errors.Is(err, core.ErrRetriesExhausted), true)
}

func TestRefusedRetryLeavesTheLastResponse(t *testing.T) {
	f := newFlaky(t, core.FlowRule{Count: 1, RetryBudget: 0.1}, &sluicehttp.TransportOptions{Timeout: time.Minute})
	adaptertest.Equal(t, "body", adaptertest.Must(f.send(f.request(t, "GET", "/503"))), "sent")
	adaptertest.Equal(t, "attempts", f.attempts.Load(), 1)
}

func TestRetriesDoNotMultiplyAcrossServices(t *testing.T) {
	back, front := newFlaky(t, budget, nil), newFlaky(t, budget, nil)
	middle := httptest.NewServer(sluicehttp.Handler(adaptertest.NewEngine(t, core.Rules{}).Engine, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = back.send(back.request(t, "GET", "/503").WithContext(r.Context()))
		w.WriteHeader(http.StatusBadGateway)
	}), nil))
	defer middle.Close()
	front.url = middle.URL
	adaptertest.Must(front.send(front.request(t, "GET", "/")))
	adaptertest.Equal(t, "attempts at the back", back.attempts.Load(), 3)
}

func TestThrottle(t *testing.T) {
	f := newFlaky(t, core.FlowRule{Count: 1e6, Throttle: true}, nil)
	adaptertest.Eventually(t, "a local refusal", func() bool {
		_, err := f.send(f.request(t, "GET", "/429"))
		return errors.Is(err, core.ErrBlocked)
	})
}

func TestPriorityGoesOnlyToListedHosts(t *testing.T) {
	for host, want := range map[string]string{"127.0.0.1": "sentbulk", "orders.test": "sent"} {
		f := newFlaky(t, budget, &sluicehttp.TransportOptions{PriorityHosts: []string{host}})
		r := f.request(t, "GET", "/200").WithContext(core.ContextWithPriority(t.Context(), core.PriorityBulk))
		adaptertest.Equal(t, host, adaptertest.Must(f.send(r)), want)
		adaptertest.Equal(t, "the caller's headers", len(r.Header), 0)
	}
}
