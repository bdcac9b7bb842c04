package sluicehttp_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

func muxOf(handler http.Handler, patterns ...string) *http.ServeMux {
	mux := http.NewServeMux()
	for _, pattern := range patterns {
		mux.Handle(pattern, handler)
	}
	return mux
}

func TestMountedMuxes(t *testing.T) {
	type middleware = func(http.Handler) http.Handler
	for name, mount := range map[string]func(guard middleware, leaf http.Handler) http.Handler{
		"under StripPrefix": func(guard middleware, leaf http.Handler) http.Handler {
			return guard(muxOf(http.StripPrefix("/api", muxOf(leaf, "/login")), "/api/"))
		},
		"behind a middleware": func(guard middleware, leaf http.Handler) http.Handler {
			return guard(muxOf(http.HandlerFunc(muxOf(leaf, "/api/login").ServeHTTP), "/api/"))
		},
		"guard inside StripPrefix": func(guard middleware, leaf http.Handler) http.Handler {
			return muxOf(http.StripPrefix("/api", guard(muxOf(leaf, "/login"))), "/api/")
		},
		"guards outside and inside": func(guard middleware, leaf http.Handler) http.Handler {
			return guard(muxOf(guard(muxOf(leaf, "/api/login")), "/api/"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			group := adaptertest.Limit(2, "api")
			group.APIGroups = []core.APIGroup{{Name: "api", Paths: []core.PathPattern{{Pattern: "/api/**", Match: core.MatchPrefix}}}}
			chain := core.Rules{Flow: []core.FlowRule{{Resource: "query", Count: 2, Strategy: core.Chain, RefResource: "/api/login"}}}
			for _, rules := range []core.Rules{adaptertest.Limit(2, "/api/login"), adaptertest.Limit(2, "GET:/{any}/login"), group, chain} {
				engine := adaptertest.NewEngine(t, rules)
				client := serve(t, mount(sluicehttp.Middleware(engine.Engine, nil), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					entry, err := engine.Enter(r.Context(), "query")
					if entry.Exit(nil); err != nil {
						w.WriteHeader(http.StatusTooManyRequests)
					}
				})))
				for i, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
					adaptertest.Equal(t, fmt.Sprint("request ", i, " under ", rules.Flow[0]), client.Get("/api/login").Status, want)
				}
			}
		})
	}
}

func TestRuleOnAMountAppliesBesideOneBelowIt(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(2, "/api/", "/api/login"))
	client := serve(t, sluicehttp.Handler(engine.Engine, muxOf(http.HandlerFunc(describe), "/api/"), nil))
	client.Want(http.StatusOK, "/api/login")
	client.Want(http.StatusOK, "/api/other")
	client.Want(http.StatusTooManyRequests, "/api/login")
}

func TestARouteOfAnotherNameKeepsATemplateOff(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(0, "/orders/{id}"))
	client := serve(t, sluicehttp.Handler(engine.Engine, muxOf(http.HandlerFunc(describe), "/orders/{id}", "/orders/list"), nil))
	client.Want(http.StatusOK, "/orders/list")
	client.Want(http.StatusTooManyRequests, "/orders/7")
}

func TestHeadMeetsTheRulesOfGet(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{Flow: []core.FlowRule{{Resource: "GET:/rep.*", Regex: true}}})
	options := &sluicehttp.Options{Naming: adapter.JavaMethodNames}
	serve(t, sluicehttp.Handler(engine.Engine, muxOf(http.HandlerFunc(describe), "GET /report"), options)).Want(http.StatusTooManyRequests, "HEAD /report")
}

func TestProxyOnAUnixSocket(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{GatewayFlow: []core.GatewayFlowRule{
		{Resource: "/login", Count: 1, Param: core.GatewayParam{Part: core.ClientIP}},
	}})
	socket := filepath.Join(t.TempDir(), "s")
	server := &httptest.Server{Listener: adaptertest.Must(net.Listen("unix", socket)), Config: &http.Server{
		Handler: sluicehttp.Handler(engine.Engine, http.HandlerFunc(describe), &sluicehttp.Options{TrustedProxies: adaptertest.Loopback}),
	}}
	server.Start()
	defer server.Close()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	defer transport.CloseIdleConnections()
	for i, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		r := adaptertest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://app.test/login", nil))
		r.Header.Set("X-Forwarded-For", fmt.Sprint("203.0.113.", i%2))
		response := adaptertest.Must(transport.RoundTrip(r)) //nolint:bodyclose // the linter loses it in Must
		response.Body.Close()
		adaptertest.Equal(t, "status", response.StatusCode, want)
	}
}
