package core_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
)

// pathIndex loads a flow rule for each resource. A leading ~ makes it a shadow
// rule, and a leading ! turns it off.
func pathIndex(tb testing.TB, resources ...string) *core.PathIndex {
	tb.Helper()
	var rules core.Rules
	for _, resource := range resources {
		mode := map[byte]core.Mode{'~': core.Shadow, '!': core.Off}[resource[0]]
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: strings.TrimLeft(resource, "~!"), Mode: mode})
	}
	engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
	tb.Cleanup(func() { _ = engine.Close() })
	if err := engine.Load("test", rules); err != nil {
		tb.Fatal(err)
	}
	return engine.Paths()
}

func TestRulesFindTheirRequests(t *testing.T) {
	const orders = `/orders/{id} GET:/orders/:id POST:/orders/{n} /orders/list /orders/** /api/orders/{id}`
	for _, c := range []struct{ rules, method, path, route, want string }{
		{orders, "GET", "/orders/7", "", "/orders/{id} GET:/orders/:id"},
		{orders, "HEAD", "/orders/7", "", "/orders/{id} GET:/orders/:id"},
		{orders, "POST", "/orders/7", "", "/orders/{id} POST:/orders/{n}"},
		{orders, "GET", "/orders/list", "", "/orders/list"},
		{orders, "GET", "/orders/7/items", "", "/orders/**"},
		{orders, "GET", "/other", "", ""},

		// Under a route, only its spellings apply. A mount is no route.
		{orders, "PUT", "/orders/list", "/orders/{key}", "/orders/{id}"},
		{orders, "PUT", "/orders/7", `/orders/{id:\d+}`, "/orders/{id}"},
		{orders, "PUT", "/orders/7", `/orders/{n:\d+}`, ""},
		{orders, "GET", "/orders/new", "/orders/new", ""},
		{orders, "GET", "/orders/7", "checkout", ""},
		{orders, "GET", "/api/orders/7", "/orders/{id}", "/api/orders/{id}"},
		{orders, "GET", "/api/orders/new", "/orders/new", ""},
		{orders, "PUT", "/orders/7", "/", "/orders/{id}"},
		{orders, "PUT", "/orders/7", "/orders/*", "/orders/{id}"},
		{orders, "PUT", "/orders/7", "/orders/{*rest}", "/orders/{id}"},

		{"POST:/a/b /a/{x}", "GET", "/a/b", "", "/a/{x}"},
		{"~/a/b /a/{x} /a/**", "GET", "/a/b", "", "/a/b /a/{x}"},
		{"!/a/b /a/{x}", "GET", "/a/b", "", "/a/{x}"},
		{"GET:http://host/a http://host/a", "GET", "//host/a", "", ""},
		{"a.B/C /a.B/C /{x}/{y}", "", "/a.B/C", "/a.B/C", "/a.B/C a.B/C"},
		{"a.B/C", "POST", "/a.B/C", "", ""},
	} {
		target := core.Target{Method: c.method, Path: c.path, Route: c.route}
		if got := strings.Join(pathIndex(t, strings.Fields(c.rules)...).AppendResources(nil, &target), " "); got != c.want {
			t.Errorf("%+v under %s: got %q, want %q", target, c.rules, got, c.want)
		}
	}
}

func TestPathsIgnoreCaseWhereTheRouterDoes(t *testing.T) {
	const rule = "/getUser/{id}"
	index, target := pathIndex(t, rule), core.Target{Method: "GET", Path: "/GETUSER/Ann"}
	if got := index.AppendResources(nil, &target); len(got) != 0 {
		t.Errorf("by default: got %q", got)
	}
	target.IgnoreCase = true
	if id, _ := index.Variable(rule, "id", &target); len(index.AppendResources(nil, &target)) != 1 || id != "Ann" {
		t.Errorf("got %q, and the id %q", index.AppendResources(nil, &target), id)
	}
}

func BenchmarkTemplates(b *testing.B) {
	for _, n := range []int{10, 10_000, 100_000} {
		resources := make([]string, n)
		for i := range resources {
			resources[i] = fmt.Sprintf("GET:/api/v%d/things%d/{id}", i%3, i)
		}
		index, room := pathIndex(b, resources...), make([]string, 0, 1)
		target := core.Target{Method: "GET", Path: "/api/v1/things7/42"}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			index.AppendResources(room, &target)
			for b.Loop() {
				if len(index.AppendResources(room, &target)) != 1 {
					b.Fatal("no match")
				}
			}
		})
	}
}
