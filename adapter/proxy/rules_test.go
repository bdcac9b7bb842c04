package proxy_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/proxy"
	"github.com/sluice/sluice/core"
)

func TestTemplatesAndMethods(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(1, "/orders/{id}", "/orders/list", "POST:/login"))
	f := start(t, engine, proxy.Options{}, repeatTarget)
	for _, target := range []string{"/orders/1", "/orders/list", "POST /login", "/login"} {
		f.Want(http.StatusOK, target)
	}
	names := slices.Sorted(maps.Keys(maps.Collect(engine.Resources())))
	adaptertest.Equal(t, "resources", strings.Join(names, " "), "/login /orders/list /orders/{id} POST:/login")
	for _, target := range []string{"/orders/2", "/orders/a%2Fb", "//orders/3/", "/orders;v=1/4", "POST /login", "post /x/../login"} {
		f.Want(http.StatusTooManyRequests, target)
	}
}

func TestHealthChecksAreNotShed(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{System: []core.SystemRule{{QPS: new(0.0)}}})
	f := start(t, engine, proxy.Options{HealthPaths: []string{"/ping"}}, repeatTarget)
	f.Want(http.StatusOK, "/healthz")
	f.Want(http.StatusOK, "/ping")
	f.Want(http.StatusTooManyRequests, "/job")
	f.Want(http.StatusTooManyRequests, "/healthz/../job")
}

func TestRulesThatCannotApplyAreReported(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{
		ParamFlow:   []core.ParamFlowRule{{Resource: "/item"}},
		GatewayFlow: []core.GatewayFlowRule{{Resource: "order-service"}, {Resource: "api"}},
		APIGroups:   []core.APIGroup{{Name: "api", Paths: []core.PathPattern{{Pattern: "/api"}}}},
		Authority:   []core.AuthorityRule{{Resource: "/payroll", LimitApp: "hr"}},
		Flow: []core.FlowRule{
			{Resource: "POST:/login"}, {Resource: "/orders/{id}"}, {Resource: "/feed", LimitApp: "web"}, {Resource: "/a/{id:[0-9}"},
		},
	})
	check := func(want map[string]string) {
		t.Helper()
		for _, status := range engine.Rules() {
			if reason := want[status.Resource]; !strings.Contains(status.Idle, reason) || reason == "" && status.Idle != "" {
				t.Errorf("%s: got %q, want %q", status.Resource, status.Idle, reason)
			}
		}
	}
	want := map[string]string{
		"/item": "no arguments", "order-service": "define an API group", "/a/{id:[0-9}": "missing closing ]",
		"/feed": "--origin-header", "/payroll": "refuses all",
	}
	start(t, engine, proxy.Options{}, repeatTarget)
	check(want)

	start(t, engine, proxy.Options{OriginHeader: "S-user"}, repeatTarget)
	delete(want, "/feed")
	delete(want, "/payroll")
	check(want)
}

func TestQuotas(t *testing.T) {
	adaptertest.Quotas(t, func(engine *adaptertest.Engine, hideQuotas bool) *adaptertest.Client {
		return start(t, engine, proxy.Options{HideQuotas: hideQuotas}, repeatTarget).Client
	})
}

func TestUpstreamGetsOnlyAPriorityThatTheProxyBelieves(t *testing.T) {
	get := func(options proxy.Options, priority string) string {
		return start(t, adaptertest.NewEngine(t, core.Rules{}), options, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header["Sluice-Priority"])
		}).Get("/", "Sluice-Priority: "+priority, "Sluice-Priority: critical").Body
	}
	adaptertest.Equal(t, "raised", get(proxy.Options{}, "critical"), "[]")
	adaptertest.Equal(t, "lowered", get(proxy.Options{}, "low"), "[low]")
	adaptertest.Equal(t, "trusted", get(proxy.Options{TrustedProxies: adaptertest.Loopback}, "critical"), "[critical]")
}
