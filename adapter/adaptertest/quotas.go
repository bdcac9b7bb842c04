package adaptertest

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// Quotas tests quotas by the parts of a request, and their headers. serve must
// guard /orders/{id} and answer 200.
func Quotas(t *testing.T, serve func(engine *Engine, hideQuotas bool) *Client) {
	engine := NewEngine(t, core.Rules{Quota: []core.QuotaRule{
		{Resource: "/orders/{order}", Limit: 2, Per: core.PerDay, By: []core.Selector{"path:order"}},
		{Resource: orders, Limit: 1 << 53, Per: core.PerDay, Name: "é\"\r\n"},
		{Resource: orders, Limit: 1, Per: core.PerDay, By: []core.Selector{"header:X-Key"}, When: []core.Condition{{Selector: "method", Value: "POST"}}},
		{Resource: orders, Limit: 0, Per: core.PerHour, Mode: core.Shadow},
	}})
	client := serve(engine, false)
	const untilMidnight = "6360" // on the engine's clock
	want := func(target string, status int, left string) Reply {
		t.Helper()
		reply := client.Get(target)
		Equal(t, target, reply.Status, status)
		Equal(t, "RateLimit of "+target, reply.Header.Get("RateLimit"), `"day";r=`+left+";t="+untilMidnight)
		return reply
	}
	policies := strings.Split(want("/orders/1", ok, "1").Header.Get("RateLimit-Policy"), ", ")
	slices.Sort(policies)
	Equal(t, "policies", strings.Join(policies, " "), `"%C3%A9\"%0D%0A";q=999999999999999;w=86400 "day";q=2;w=86400`)
	want("/orders/%31", ok, "0")
	Equal(t, "Retry-After", want("/orders/1", refused, "0").Header.Get("Retry-After"), untilMidnight)
	want("/orders/2", ok, "1")

	client.Want(ok, "POST /orders/3", "X-Key: a")
	client.Want(refused, "POST /orders/4", "X-Key: a")
	reply := client.Get("POST /orders/4", "X-Key: b")
	Equal(t, "a second quota called day", strings.Count(reply.Header.Get("RateLimit-Policy"), `"day-2"`), 1)

	client = serve(engine, true)
	for _, target := range []string{"/orders/1", "/orders/5"} {
		Equal(t, "hidden", client.Get(target).Header.Get("RateLimit"), "")
	}
}

func (f Framework[C]) quotas(t *testing.T) {
	Quotas(t, func(engine *Engine, hideQuotas bool) *Client {
		return f.serve(t, engine, &adapter.Options[C]{HideQuotas: hideQuotas}, obey)
	})

	// A group has no variables, so they are the route's.
	engine := NewEngine(t, core.Rules{
		APIGroups: []core.APIGroup{{Name: "api", Paths: []core.PathPattern{{Pattern: "/orders/**", Match: core.MatchPrefix}}}},
		Quota:     []core.QuotaRule{{Resource: "api", Limit: 100, Per: core.PerDay, By: []core.Selector{"path:id"}}},
	})
	client := f.serve(t, engine, nil, func(_ http.ResponseWriter, r *http.Request) {
		const tokensUsed = 99
		core.Charge(r.Context(), tokensUsed)
	})
	client.Want(ok, "/orders/1")
	client.Want(refused, "/orders/1")
	client.Want(ok, "/orders/2")
}
