package core_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// userHeader is a request whose only header is User.
type userHeader string

func (u userHeader) Field(part core.RequestPart, name string) (string, bool) {
	return string(u), part == core.Header && name == "User" && u != ""
}

func user(name string) core.CallOption { return core.WithRequest(userHeader(name)) }

func TestGatewayRuleIsATokenBucket(t *testing.T) {
	r := newRig(t, core.Rules{GatewayFlow: []core.GatewayFlowRule{{Resource: "a", Count: 1, Burst: 1, Interval: 2 * time.Second}}})
	r.want("pass pass gw-flow", "a")
	r.at(2000).want("gw-flow", "a")
	r.at(2001).want("pass gw-flow", "a")
}

func TestGatewayRuleLimitsEachMatchingValue(t *testing.T) {
	for match, pattern := range map[core.Match]string{
		core.MatchEqual: "bot-1", core.MatchPrefix: "bot", core.MatchRegex: `bot-\d`, core.MatchContains: "ot-",
	} {
		r := newRig(t, core.Rules{GatewayFlow: []core.GatewayFlowRule{{
			Resource: "a", Count: 1, Param: core.GatewayParam{Part: core.Header, Field: "User", Pattern: pattern, Match: match},
		}}})
		r.want("pass gw-flow", "a", user("bot-1"))
		r.want("pass", "a", user("bot-2"))
		r.want("pass pass", "a", user("robot"))
		r.want("pass pass", "a", user(""))
		r.want("pass pass", "a")
	}
}

func TestGatewayRuleOnCallsInFlight(t *testing.T) {
	r := newRig(t, core.Rules{GatewayFlow: []core.GatewayFlowRule{{
		Resource: "a", Count: 1, Grade: core.InFlight, Param: core.GatewayParam{Part: core.Header, Field: "User"},
	}}})
	entry := r.enter("a", user("x"))
	r.want("gw-flow", "a", user("x"))
	r.want("pass", "a", user("y"))
	entry.Exit(nil)
	r.want("pass pass", "a", user("x"))
}

func TestAppendGroups(t *testing.T) {
	r := newRig(t, core.Rules{APIGroups: []core.APIGroup{
		{Name: "news", Paths: []core.PathPattern{{Pattern: "/news/today"}, {Pattern: "/news/**", Match: core.MatchPrefix}}},
		{Name: "pay", Paths: []core.PathPattern{{Pattern: `/\w+/\d+/pay`, Match: core.MatchRegex}}},
		{Name: "off", Paths: []core.PathPattern{{Pattern: "/", Match: core.MatchPrefix}}, Mode: core.Off},
		{Name: "shadow", Paths: []core.PathPattern{{Pattern: "/", Match: core.MatchPrefix}}, Mode: core.Shadow},
	}})
	for path, want := range map[string]string{"/news/today": "news", "/news/7/pay": "news pay", "/order/7/pay/x": ""} {
		equal(t, path, strings.Join(r.AppendGroups(nil, path), " "), want)
	}
}

func TestJavaWebEntranceStandsForEveryRequest(t *testing.T) {
	const spring = "sentinel_spring_web_context"
	r := newRig(t, core.Rules{Flow: []core.FlowRule{
		{Resource: "/b", Strategy: core.Chain, RefResource: spring, Count: 1},
		{Resource: "query", Strategy: core.Chain, RefResource: spring, Count: 2},
		{Resource: "disk", Strategy: core.Chain, RefResource: "/b"},
	}})
	request := core.WithRequest(userHeader("ann"))
	a, b := r.enter("/a", request).Context(), r.enter("/b", request).Context()
	r.want("flow", "/b", request)
	for i, ctx := range []context.Context{a, b} {
		query, err := r.Enter(ctx, "query")
		equal(t, "query's error", err, nil)
		_, err = r.Enter(query.Context(), "disk")
		equal(t, "refused by the rule for /b", err != nil, i == 1)
	}
	_, err := r.Enter(a, "query")
	equal(t, "third query refused", err != nil, true)
	r.want("pass", "query")
}

func chain(entrance string, count float64, mode core.Mode) core.FlowRule {
	return core.FlowRule{Resource: "db", Strategy: core.Chain, RefResource: entrance, Count: count, Mode: mode}
}

func TestNoOtherChainRuleLiftsOneForEveryRequest(t *testing.T) {
	for _, entrance := range []string{"/checkout", "sentinel_web_servlet_context"} {
		for _, mode := range []core.Mode{core.Enforce, core.Shadow} {
			r := newRig(t, flows(chain("sentinel_spring_web_context", 2, core.Enforce), chain(entrance, 50, mode)))
			r.want("pass pass flow", "db", core.WithRequest(userHeader("ann")), core.WithEntrance("/checkout"))
			for route, stats := range r.Routes() {
				equal(t, route.Entrance+": calls in flight", stats.InFlight, 0)
			}
		}
	}
}

func TestJavasNamesForEveryRequestShareOneCount(t *testing.T) {
	const servlet = "sentinel_web_servlet_context"
	spring, request := chain("sentinel_spring_web_context", 2, core.Enforce), core.WithRequest(userHeader("ann"))
	r := newRig(t, flows(spring))
	r.want("pass pass flow", "db", request)
	r.load(flows(spring, chain(servlet, 50, core.Enforce)))
	r.want("flow", "db", request)
	r.want("flow", "db", request, core.WithEntrance(servlet))
}

func TestNoCallSlipsBetweenTwoChainRules(t *testing.T) {
	either := []core.Rules{flows(chain("sentinel_spring_web_context", 0, core.Enforce)), flows(chain("/checkout", 0, core.Enforce))}
	r := newRig(t, either[0])
	passed := stampede(500, func(i int) bool {
		if i%8 == 0 {
			equal(t, "load", r.Load("test", either[i/8%2]), nil)
		}
		_, err := r.Enter(t.Context(), "db", core.WithRequest(userHeader("ann")), core.WithEntrance("/checkout"))
		return err == nil
	})
	equal(t, "passed", passed, 0)
}
