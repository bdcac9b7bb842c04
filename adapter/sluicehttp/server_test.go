package sluicehttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func routes(handler http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/orders/{id}", handler)
	mux.Handle("/files/{path...}", handler)
	return mux
}

func TestServer(t *testing.T) {
	adaptertest.Framework[*http.Request]{
		Router: func(engine *core.Engine, options *sluicehttp.Options, handler http.HandlerFunc) http.Handler {
			return sluicehttp.Handler(engine, routes(handler), options)
		},
		OrdersRoute: "/orders/{id}", FilesName: "/files/{*path}",
		Header: func(r *http.Request, name string) string { return r.Header.Get(name) },
		Param:  (*http.Request).PathValue,
	}.Run(t)
}

func serve(t *testing.T, handler http.Handler) *adaptertest.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return adaptertest.NewClient(t, server.URL)
}

func describe(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Pattern, " ", r.PathValue("id"))
}

func TestResourceNames(t *testing.T) {
	inner := http.NewServeMux()
	inner.HandleFunc("GET /api/users/{id}", describe)
	mux := http.NewServeMux()
	mux.Handle("/api/", inner)
	for _, pattern := range []string{"GET /{$}", "GET /fixed", "/static/", "shop.test/cart"} {
		mux.HandleFunc(pattern, describe)
	}
	around := func(engine *core.Engine) http.Handler { return sluicehttp.Handler(engine, mux, nil) }
	inside := func(engine *core.Engine) http.Handler {
		return routes(sluicehttp.Middleware(engine, nil)(http.HandlerFunc(describe)))
	}
	alone := func(engine *core.Engine) http.Handler {
		return sluicehttp.Handler(engine, http.HandlerFunc(describe), nil)
	}
	for _, test := range []struct {
		guard                  func(*core.Engine) http.Handler
		target, resource, body string
	}{
		{around, "/", "/", "GET /{$} "},
		{around, "/fixed", "/fixed", "GET /fixed "},
		{around, "/static/a.css", "/static/", "/static/ "},
		{around, "/cart", "/cart", "shop.test/cart "},
		{around, "/api/users/7", "/api/users/{id}", "GET /api/users/{id} 7"},
		{inside, "/orders/7", "/orders/{id}", "/orders/{id} 7"},
		{alone, "/x/../a//b", "/a/b", " "},
	} {
		client := serve(t, test.guard(adaptertest.NewEngine(t, adaptertest.Limit(1, test.resource)).Engine))
		adaptertest.Equal(t, test.target, client.Get(test.target, "Host: shop.test").Body, test.body)
		client.Want(http.StatusTooManyRequests, test.target, "Host: shop.test")
	}
}

func TestMuxKeepsItsOwnAnswers(t *testing.T) {
	mux := routes(http.HandlerFunc(describe))
	mux.HandleFunc("GET /dir/", describe)
	guarded := sluicehttp.Handler(adaptertest.NewEngine(t, core.Rules{}).Engine, mux, nil)
	for _, line := range []string{"GET /dir", "GET //dir/", "POST /dir/a", "GET /nowhere", "OPTIONS *", "CONNECT /dir", "HEAD /files/a"} {
		answer := func(handler http.Handler) string {
			method, target, _ := strings.Cut(line, " ")
			w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
			handler.ServeHTTP(w, r)
			return fmt.Sprint(w.Code, w.Header(), w.Body, "pattern for outer middleware: ", r.Pattern)
		}
		adaptertest.Equal(t, line, answer(guarded), answer(mux))
	}
}

func TestHooksSeeWildcards(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	client := serve(t, sluicehttp.Handler(engine.Engine, routes(http.HandlerFunc(describe)), &sluicehttp.Options{
		Resource: func(r *http.Request, _ string) string { return r.PathValue("id") + r.PathValue("path") },
	}))
	client.Get("/orders/a%2Fb")
	engine.Ended("a/b", 1, 0)
	client.Get("/files/c%20d/e/")
	engine.Ended("c d/e/", 1, 0)
}

func TestEarlyHintsAreNotTheStatus(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	client := serve(t, sluicehttp.Handler(engine.Engine, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("copied"))
	}), nil))
	adaptertest.Equal(t, "body", client.Get("/a").Body, "copied")
	engine.Ended("/a", 1, 1)
}

func TestQueuedRequestThatTimesOutIsNotServed(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{Flow: []core.FlowRule{
		{Resource: "/a", Count: 1, Behavior: core.Queue, MaxQueueingTime: time.Minute},
	}})
	guarded := sluicehttp.Handler(engine.Engine, http.HandlerFunc(describe), nil)
	client := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		guarded.ServeHTTP(w, r.WithContext(ctx))
	}))
	client.Want(http.StatusOK, "/a")
	client.Want(http.StatusServiceUnavailable, "/a")
}

func TestAllocations(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they are given")
	}
	mux := routes(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	guarded := sluicehttp.Handler(adaptertest.NewEngine(t, adaptertest.Limit(1e6, "/orders/{id}")).Engine, mux, nil)
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/1", nil)
	count := func(h http.Handler) float64 { return testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }) }
	if extra := count(guarded) - count(mux); extra > 2 {
		t.Errorf("a passing request makes %v more allocations, want at most 2", extra)
	}
}

func TestOnlyRegisteredRedirectsAreCallsOfTheirRoute(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/dir/", describe)
	mux.Handle("/old", http.RedirectHandler("/dir/", http.StatusFound))
	c := serve(t, sluicehttp.Handler(adaptertest.NewEngine(t, adaptertest.Limit(1, "/dir/", "/old")).Engine, mux, nil))
	c.Want(http.StatusTemporaryRedirect, "/dir")
	c.Want(http.StatusTemporaryRedirect, "/x/../dir/")
	c.Want(http.StatusOK, "/dir/")
	c.Want(http.StatusTooManyRequests, "/dir/")
	c.Want(http.StatusFound, "/old")
	c.Want(http.StatusTooManyRequests, "/old")
}

func TestRulesThatCannotApplyAreReported(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{
		Flow:      []core.FlowRule{{Resource: "/feed", LimitApp: "web"}, {Resource: "query", LimitApp: "web"}},
		ParamFlow: []core.ParamFlowRule{{Resource: "/item"}, {Resource: "query"}},
	})
	idle := func() (resources string) {
		for _, status := range engine.Rules() {
			if status.Idle != "" {
				resources += status.Resource
			}
		}
		return resources
	}
	sluicehttp.Handler(engine.Engine, nil, nil)
	adaptertest.Equal(t, "with no hooks", idle(), "/item/feed")
	sluicehttp.Handler(engine.Engine, nil, &sluicehttp.Options{Origin: (*http.Request).Referer})
	adaptertest.Equal(t, "once a server names callers", idle(), "/item")
}
