package adaptertest

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// Loopback is the network of the tests' clients.
var Loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// Gateway tests a limit on each part of a request. serve must guard /orders/1 as
// the resource given.
func Gateway(t *testing.T, resource string, serve func(engine *Engine, trusted []netip.Prefix) *Client) {
	type request struct {
		status        int
		query, header string
	}
	for name, test := range map[string]struct {
		param    core.GatewayParam
		trusted  []netip.Prefix
		requests []request
	}{
		"whole": {requests: []request{{ok, "", ""}, {refused, "?a", ""}}},
		"peer": {param: core.GatewayParam{Part: core.ClientIP}, requests: []request{
			{ok, "", ""}, {refused, "", "X-Forwarded-For: 192.0.2.1"}, {refused, "", "X-Real-Ip: 192.0.2.1"},
		}},
		"forwarded": {core.GatewayParam{Part: core.ClientIP}, Loopback, []request{
			{ok, "", "X-Forwarded-For: 192.0.2.1"}, {ok, "", "X-Forwarded-For: 192.0.2.2"},
			{refused, "", "X-Forwarded-For: 192.0.2.3, 192.0.2.1, 127.0.0.2"},
		}},
		"IPv6 subscriber": {core.GatewayParam{Part: core.ClientIP}, Loopback, []request{
			{ok, "", "X-Forwarded-For: 2001:db8:1:2::1"}, {refused, "", "X-Forwarded-For: 2001:db8:1:2::14"},
			{ok, "", "X-Forwarded-For: 2001:db8:1:3::1"},
		}},
		"IPv6 as Java spells it": {core.GatewayParam{Part: core.ClientIP, Pattern: "2001:db8:0:0:0:0:0:1"}, Loopback, []request{
			{ok, "", "X-Forwarded-For: 2001:db8::1"}, {refused, "", "X-Forwarded-For: 2001:DB8::1"}, {ok, "", "X-Forwarded-For: 2001:db8::2"},
		}},
		"host": {param: core.GatewayParam{Part: core.HostHeader}, requests: []request{
			{ok, "", "Host: a.test"}, {ok, "", "Host: b.test"}, {refused, "", "Host: A.Test"},
		}},
		"host pattern": {param: core.GatewayParam{Part: core.HostHeader, Pattern: "A.Test"}, requests: []request{
			{ok, "", "Host: A.Test"}, {refused, "", "Host: a.test"}, {ok, "", "Host: b.test"}, {ok, "", "Host: b.test"},
		}},
		"host regex": {param: core.GatewayParam{Part: core.HostHeader, Pattern: `A\.\S+`, Match: core.MatchRegex}, requests: []request{
			{ok, "", "Host: A.Test"}, {refused, "", "Host: a.test"},
		}},
		"header": {core.GatewayParam{Part: core.Header, Field: "x-key"}, Loopback, []request{
			{ok, "", "X-Key: a"}, {ok, "", "X-Key: b"}, {refused, "", "X-KEY: a"}, {ok, "", ""}, {ok, "", ""},
		}},
		"query": {param: core.GatewayParam{Part: core.QueryParam, Field: "user"}, requests: []request{
			{ok, "?user=a", ""}, {ok, "?user=b", ""}, {refused, "?x&%75ser=%61&user=c", ""},
			{refused, "?x=1;user=a", ""}, {ok, "?user=9%", ""}, {refused, "?user=9%25", ""}, {refused, "?user=9%", ""},
			{refused, "?" + strings.Repeat("x&", 11_000) + "user=a", ""},
		}},
		"cookie": {param: core.GatewayParam{Part: core.Cookie, Field: "id"}, requests: []request{
			{ok, "", "Cookie: id=a"}, {ok, "", "Cookie: id=b"}, {refused, "", `Cookie: x=1; id="a"`},
			{refused, "", "Cookie: " + strings.Repeat("x=1;", 4000) + "id=a"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			rules := core.Rules{GatewayFlow: []core.GatewayFlowRule{{Resource: resource, Count: 1, Param: test.param}}}
			client := serve(NewEngine(t, rules), test.trusted)
			for _, r := range test.requests {
				if r.header == "" {
					r.header = "Accept: */*"
				}
				client.Want(r.status, "/orders/1"+r.query, r.header)
			}
		})
	}
}

func (f Framework[C]) gateway(t *testing.T) {
	Gateway(t, orders, func(engine *Engine, trusted []netip.Prefix) *Client {
		return f.serve(t, engine, &adapter.Options[C]{TrustedProxies: trusted}, obey)
	})
}

func (f Framework[C]) groups(t *testing.T) {
	engine := NewEngine(t, core.Rules{
		APIGroups: []core.APIGroup{
			{Name: "secrets", Paths: []core.PathPattern{{Pattern: "/files/secret/**", Match: core.MatchPrefix}}},
			{Name: "files", Paths: []core.PathPattern{{Pattern: "/files/.*", Match: core.MatchRegex}}},
		},
		GatewayFlow: []core.GatewayFlowRule{{Resource: "secrets", Count: 1}},
	})
	client := f.serve(t, engine, nil, obey)
	client.Want(ok, "/files/secret/a")
	engine.Ended("secrets", 1, 0)
	Equal(t, "inbound calls for a request in two groups", engine.InboundStats().Passed, 1)
	for _, spelling := range []string{
		"/files/secret/b", "/files//secret/a", "/files/x/../secret/a", "/files/%73ecret/a",
		"/files/secret%2Fa", "/files/secret;v=1/a", "/files/secret/../a", "/files/secret/%2e%2e%2fa",
	} {
		client.Want(refused, spelling)
	}
	client.Want(ok, "/files/public")
	Eventually(t, "refused requests to hold nothing", func() bool {
		return engine.Stats("files").InFlight+engine.InboundStats().InFlight == 0
	})
}
