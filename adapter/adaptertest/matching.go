package adaptertest

import (
	"cmp"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

func (f Framework[C]) spellings(t *testing.T) {
	engine := NewEngine(t, core.Rules{})
	for _, naming := range []adapter.Naming{adapter.JavaNames, adapter.JavaMethodNames, adapter.SentinelGolangNames} {
		client := f.serve(t, engine, &adapter.Options[C]{Naming: naming}, obey)
		for rule, want := range map[string][3]int{ // for GET, HEAD and POST
			"/orders/{id}":      {refused, refused, refused},
			"/orders/{orderId}": {refused, refused, refused},
			"GET:/orders/{id}":  {refused, refused, ok},
			"GET:/orders/:id":   {refused, refused, ok},
			"HEAD:/orders/{id}": {ok, refused, ok},
			"POST:/orders/:id":  {ok, ok, refused},
			"/orders/{id}/x":    {ok, ok, ok},
		} {
			engine.Set(Limit(0, rule))
			for i, method := range []string{"GET", "HEAD", "POST"} {
				Equal(t, method+" under a rule for "+rule, client.Get(method+" /orders/1").Status, want[i])
			}
		}
	}
}

// A catch-all may lead to another router, so templates below it apply.
func (f Framework[C]) mounts(t *testing.T) {
	rules := Limit(0, "/files/{dir}/secret", `/files/{id:\d+}`, "POST:/files/upload")
	rules.Flow = append(rules.Flow,
		core.FlowRule{Resource: "/files/public/secret", Count: 10},
		core.FlowRule{Resource: "/files/a/secret", Count: 10, Mode: core.Shadow})
	engine := NewEngine(t, rules)
	client := f.serve(t, engine, nil, obey)
	for _, target := range []string{"/files/a/secret", "/files/b/%73ecret", "/files/b/secret/", "/files/7", "POST /files/upload"} {
		client.Want(refused, target)
	}
	for _, target := range []string{"/files/public/secret", "/files/x7", "/files/upload"} {
		client.Want(ok, target)
	}
	engine.Ended("/files/public/secret", 1, 0)
	Equal(t, "inbound calls", engine.InboundStats().Passed, 3)
}

// What a group refuses, the route is not charged for.
func (f Framework[C]) oneDecision(t *testing.T) {
	rules := Limit(3, orders)
	rules.APIGroups = []core.APIGroup{{Name: "api", Paths: []core.PathPattern{{Pattern: "/orders/**", Match: core.MatchPrefix}}}}
	rules.GatewayFlow = []core.GatewayFlowRule{
		{Resource: "api", Count: 1, Interval: time.Hour, Param: core.GatewayParam{Part: core.Header, Field: "X-Key"}},
	}
	client := f.serve(t, NewEngine(t, rules), nil, obey)
	client.Want(ok, "/orders/1", "X-Key: greedy")
	for range 5 {
		client.Want(refused, "/orders/1", "X-Key: greedy")
	}
	client.Want(ok, "/orders/1", "X-Key: modest")
}

func (f Framework[C]) healthChecks(t *testing.T) {
	engine := NewEngine(t, core.Rules{System: []core.SystemRule{{QPS: new(0.0)}}})
	client := f.serve(t, engine, &adapter.Options[C]{
		HealthPaths: []string{"/files/ping"},
		Resource:    func(_ C, name string) string { return cmp.Or(name, "no route") },
	}, obey)
	for _, target := range []string{"/healthz", "/readyz?verbose", "/livez", "HEAD /health", "/actuator/health", "/actuator/health/liveness"} {
		client.Want(http.StatusNotFound, target)
	}
	client.Want(ok, "/files/ping")
	for _, target := range []string{"/orders/1", "POST /health", "/files/ping/../a"} {
		client.Want(refused, target)
	}
	engine.Set(Limit(0, "/files/ping"))
	client.Want(refused, "/files/ping")
}

// Both sets of rules refuse the request, each by another name.
func (f Framework[C]) swap(t *testing.T) {
	sets := []core.Rules{Limit(0, "/files/{a}/b"), Limit(0, "GET:/files/a/:b")}
	engine := NewEngine(t, sets[0])
	var once sync.Once
	client := f.serve(t, engine, &adapter.Options[C]{Origin: func(C) string { // runs between naming and deciding
		once.Do(func() { engine.Set(sets[1]) })
		return ""
	}}, obey)
	client.Want(refused, "/files/a/b")
	client.Want(refused, "/files/a/b")
	Equal(t, "calls in flight", engine.InboundStats().InFlight, 0)
}
