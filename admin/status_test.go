package admin_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
)

var errWork = errors.New("the work failed")

func statusOf(t *testing.T, h http.Handler) (status admin.Status) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(get(t, h, "/status")), &status))
	return status
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

func breakerOn(resource string) core.DegradeRule {
	return core.DegradeRule{Resource: resource, Grade: core.ErrorCount, Count: 1, MinRequests: 2, StatInterval: time.Hour, OpenFor: time.Hour}
}

func TestStatusShowsWhereRulesCameFromAndWhatWasRefused(t *testing.T) {
	p := admintest.Start(t)
	team := p.Bind(`[{"resource":"a","count":1},{"resource":"both","count":2}]`)
	platform := p.Bind(`[{"resource":"both","count":2}]`)
	h := admin.New(p.Engine, admin.WithSources(team.Binding), admin.WithSources(platform.Binding))
	good := team.Status()

	team.Publish(`[{"resource":"a","count":-1}]`)

	status := statusOf(t, h)
	require.Len(t, status.Sources, 2)
	assert.Equal(t, good.Revision, status.Sources[0].Revision)
	assert.True(t, status.Sources[0].LastRefusal.Current)
	assert.Contains(t, status.Sources[0].LastRefusal.Reason, "count")
	require.Len(t, status.Rules, 2)
	assert.Equal(t, []string{good.Source}, status.Rules[0].Sources)
	assert.Equal(t, []string{good.Source, platform.Status().Source}, status.Rules[1].Sources)
}

func TestStatusShowsBlocksAndBreakersButNoArguments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := admintest.Start(t)
		limit, trial := core.FlowRule{Resource: "list", Count: 2}, core.FlowRule{Resource: "trial", Count: 1, Mode: core.Shadow}
		p.Load(core.Rules{
			Flow:      []core.FlowRule{limit, trial},
			ParamFlow: []core.ParamFlowRule{{Resource: "login", Count: 1}},
			Degrade:   []core.DegradeRule{breakerOn("db"), breakerOn("cache")},
		})
		h := admin.New(p.Engine)
		p.Call(6, "list", nil, core.WithOrigin("web"))
		p.Call(4, "trial", nil)
		p.Call(3, "login", nil, core.WithArg("alice@example.com"))
		p.Call(1, "cache", nil)
		p.Call(3, "db", errWork)
		opened := time.Now()
		time.Sleep(1500 * time.Millisecond)

		status := h.Status()
		require.Len(t, status.Blocks, 4)
		ended := status.Blocks[0].Time
		assert.Contains(t, status.Blocks, admin.Blocks{
			Time: ended, Count: 4, Kind: core.KindFlow, Reason: "over the limit",
			Rule: limit.WithDefaults().String(), Resource: "list", Origin: "web",
		})
		assert.Contains(t, status.Blocks, admin.Blocks{
			Time: ended, Count: 3, Kind: core.KindFlow, Reason: "over the limit",
			Rule: trial.WithDefaults().String(), Resource: "trial", Shadow: true,
		})
		require.Len(t, status.Breakers, 2)
		assert.Equal(t, []string{"db", "open", "cache", "closed"}, []string{
			status.Breakers[0].Resource, status.Breakers[0].State, status.Breakers[1].Resource, status.Breakers[1].State,
		})
		assert.WithinDuration(t, opened.Add(time.Hour), status.Breakers[0].RetryAt, time.Millisecond)

		for _, shown := range []string{get(t, h, "/status"), get(t, h, "/metrics"), get(t, h, "/traffic"), p.Log()} {
			assert.Contains(t, shown, "login")
			assert.NotContains(t, shown, "alice")
		}
	})
}

func TestStatusShowsTheCluster(t *testing.T) {
	health := core.ClusterHealth{Namespace: "orders", Err: errors.New("connection refused"), FleetSize: 3, RoundTrips: 40, Fallbacks: 2}
	p := admintest.Start(t, core.WithCluster(fixedCluster{health: health}))
	assert.Equal(t,
		&admin.ClusterStatus{Namespace: "orders", Problem: "connection refused", FleetSize: 3, RoundTrips: 40, Fallbacks: 2},
		statusOf(t, admin.New(p.Engine)).Cluster)
}

func TestUnmatchedRulesGetTheNearestName(t *testing.T) {
	called := []string{"createOrder", "cancelOrder", "GET:/orders/{id}", "/users/42", "pkg.Orders/Get", "订单/创建"}
	for _, c := range []struct {
		rule    core.FlowRule
		nearest string
	}{
		{core.FlowRule{Resource: "creatOrder"}, "createOrder"},
		{core.FlowRule{Resource: "CANCELORDER"}, "cancelOrder"},
		{core.FlowRule{Resource: "createOrder "}, "createOrder"},
		{core.FlowRule{Resource: "/orders/:id"}, "GET:/orders/{id}"},
		{core.FlowRule{Resource: "/users/{id}"}, "/users/42"},
		{core.FlowRule{Resource: "/pkg.Orders/Get"}, "pkg.Orders/Get"},
		{core.FlowRule{Resource: "订单/创见"}, "订单/创建"},
		{core.FlowRule{Resource: "GET:/order/.*", Regex: true}, "GET:/orders/{id}"},
		{core.FlowRule{Resource: "createOrder", LimitApp: "billing"}, "createOrder"},
		{core.FlowRule{Resource: "nothing-alike"}, ""},
	} {
		p := admintest.Start(t)
		p.Load(core.Rules{Flow: []core.FlowRule{c.rule}})
		h := admin.New(p.Engine)
		assert.Empty(t, h.Status().Rules[0].Nearest, "before any call")
		for _, name := range called {
			p.Call(1, name, nil)
		}
		rule := h.Status().Rules[0]
		assert.True(t, rule.Unmatched, c.rule.Resource)
		assert.Equal(t, c.nearest, rule.Nearest, c.rule.Resource)
	}
}

func TestAMatchEndsTheHint(t *testing.T) {
	p := admintest.Start(t)
	p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "orders"}, {Resource: "orderz", Mode: core.Off}}})
	h := admin.New(p.Engine)
	p.Call(1, "order", nil)
	require.Equal(t, "order", h.Status().Rules[0].Nearest)

	p.Call(1, "orders", nil)
	for _, rule := range h.Status().Rules {
		assert.False(t, rule.Unmatched, rule.Resource)
		assert.Empty(t, rule.Nearest, rule.Resource)
	}
}

func TestManyHintsFillInOverSeveralRequests(t *testing.T) {
	p := admintest.Start(t)
	var rules core.Rules
	for i, name := range numbered("/api/v1/items/", 1000) {
		p.Call(1, name, nil)
		if i < 100 {
			rules.Flow = append(rules.Flow, core.FlowRule{Resource: name + "/"})
		}
	}
	p.Load(rules)
	h := admin.New(p.Engine)
	waiting := func() int {
		return len(slices.DeleteFunc(h.Status().Rules, func(r admin.Rule) bool { return r.Nearest+"/" == r.Resource }))
	}

	left := waiting()
	assert.Positive(t, left, "one request did all the work")
	for left > 0 {
		now := waiting()
		require.Less(t, now, left)
		left = now
	}
}

func TestHostileNamesStayTextInTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, name := range admintest.HostileNames {
			p := admintest.Start(t)
			p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "(?s).*", Regex: true}}})
			p.Call(10_000, name, nil, core.WithOrigin(name))
			time.Sleep(2 * time.Second)

			line, rest, _ := strings.Cut(p.Log(), "\n")
			assert.Contains(t, line, "count=10000")
			assert.Empty(t, rest)
			assert.False(t, strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }), line)
		}
	})
}

func TestBlocksAreChargedToTheirOwnResources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := admintest.Start(t)
		p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "/items/.*", Regex: true}}})
		p.Call(1, "/items/1", nil)
		p.Call(50, "/items/2", nil)
		time.Sleep(2 * time.Second)
		counts := make(map[string]int64)
		for _, b := range statusOf(t, admin.New(p.Engine)).Blocks {
			counts[b.Resource] += b.Count
		}
		assert.Equal(t, map[string]int64{"/items/1": 1, "/items/2": 50}, counts)
	})
}

func TestStatusSaysWhyARuleCannotApply(t *testing.T) {
	p := admintest.Start(t)
	p.Engine.ReportIdle(func(core.Rule) string { return "no call has an origin" })
	p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "a", LimitApp: "shop"}}})
	assert.Equal(t, "no call has an origin", statusOf(t, admin.New(p.Engine)).Rules[0].Idle)
}

func TestTrafficTellsAGroupsCallsFromItsPaths(t *testing.T) {
	p := admintest.Start(t)
	p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "group", Count: 10, StatInterval: time.Hour}}})
	p.Call(30, "/path", nil, core.Also("group"))
	traffic := get(t, admin.New(p.Engine), "/traffic")
	assert.Contains(t, traffic, `{"name":"/path","passed":10,"blocked":20,`)
	assert.Regexp(t, `{"name":"group","passed":10,"blocked":20,[^}]*"joinedPassed":10,"joinedBlocked":20}`, traffic)
}
