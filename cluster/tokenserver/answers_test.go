package tokenserver

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

// vectors were recorded from Java Sentinel 1.8.9. Flow rule 101 holds 2 tokens,
// and hot-parameter rule 202 holds 1 for each value. A row whose name has a note
// is where this server's reply differs on purpose.
var vectors = []struct{ name, request, reply string }{
	{"ping", "000d 00000000 00 00000004 64656d6f", "000a 00000000 00 00 00000001"},
	{"blank ping", "0005 00000000 00", "0006 00000000 00 ff"},
	{"unknown id", "0012 00000001 01 00000000000003e7 00000001 00", "000e 00000001 01 03 00000000 00000000"},
	{"first", "0012 00000002 01 0000000000000065 00000001 00", "000e 00000002 01 00 00000001 00000000"},
	{"second", "0012 00000003 01 0000000000000065 00000001 00", "000e 00000003 01 00 00000000 00000000"},
	{"third", "0012 00000004 01 0000000000000065 00000001 00", "000e 00000004 01 01 00000000 00000000"},
	{"prioritized", "0012 00000005 01 0000000000000065 00000001 01", "000e 00000005 01 01 00000000 00000000"},
	{"prioritized again (Java may lend)", "0012 00000006 01 0000000000000065 00000001 01", "000e 00000006 01 01 00000000 00000000"},
	{"no priority byte", "0011 00000006 01 0000000000000065 00000001", "000e 00000006 01 01 00000000 00000000"},
	{"count 0", "0012 00000001 01 0000000000000065 00000000 00", "000e 00000001 01 fc 00000000 00000000"},
	{"over the cap (there is none)", "0012 00000002 01 0000000000000068 00000001 00", "000e 00000002 01 00 00000001 00000000"},
	{"u1", "001c 00000007 02 00000000000000ca 00000001 00000001 07 00000002 7531", "000e 00000007 02 00 00000000 00000000"},
	{"u1 again", "001c 00000008 02 00000000000000ca 00000001 00000001 07 00000002 7531", "000e 00000008 02 01 00000000 00000000"},
	{
		"every tag", `003f 00000009 02 00000000000000ca 00000001 00000008 00 00000007 01 0000000000000007 02 07
		03 3ff8000000000000 04 3fc00000 05 0007 06 01 07 00000002 c3a9`, "000e 00000009 02 00 ffffffff 00000000",
	},
	{"no values (Java is silent)", "0015 0000000a 02 00000000000000ca 00000001 00000000", "000e 0000000a 02 fc 00000000 00000000"},
}

func TestVectors(t *testing.T) {
	t.Parallel()
	c := new(replica).start(t, core.Rules{
		Flow:      []core.FlowRule{holding(101, 2), holding(104, 2)},
		ParamFlow: []core.ParamFlowRule{holdingEach(202, 1)},
	}).dial()
	for _, v := range vectors {
		c.send(unhex(t, v.request))
		if got, err := c.readFrame(); err != nil || !bytes.Equal(got, unhex(t, v.reply)) {
			t.Errorf("%s: got %x, %v; want %s", v.name, got, err, v.reply)
		}
	}
}

func TestReplicasAndAnEngineShareOneLimit(t *testing.T) {
	t.Parallel()
	const limit, each = 1024, 2 * maxWaiting
	redis, rules := testserver.Redis(t).Addr, flows(holding(1, limit))
	engine := engineOn(t, redis, rules)
	replicas := []*replica{(&replica{redis: redis}).start(t, rules), (&replica{redis: redis}).start(t, rules)}

	var (
		granted atomic.Int64
		writers sync.WaitGroup
		clients []*client
	)
	for i := range 8 {
		c := replicas[i%2].dial()
		clients = append(clients, c)
		writers.Go(func() {
			for xid := range uint32(each) {
				_, _ = c.Write(flow(xid, 1, 1)) // a failure shows as a missing reply
			}
		})
	}
	writers.Go(func() {
		for range each {
			if passes(t, engine, "orders") {
				granted.Add(1)
			}
		}
	})
	for _, c := range clients {
		seen := make(map[uint32]bool)
		for range each {
			r := c.receive()
			if seen[r.xid] || r.xid >= each || r.status != statusOK && r.status != statusBlocked {
				t.Fatalf("unexpected reply %+v", r)
			}
			seen[r.xid] = true
			if r.status == statusOK {
				granted.Add(1)
			}
		}
	}
	writers.Wait()
	// Some tokens may lie in the lease of whoever finished first.
	if n := granted.Load(); n > limit || n < limit/2 {
		t.Errorf("granted %d of a limit of %d", n, limit)
	}
}

func engineOn(t *testing.T, redis string, rules core.Rules) *core.Engine {
	t.Helper()
	engine := core.New(core.WithCluster(join(t, redis, waitLimit)), core.WithLogger(silent))
	t.Cleanup(func() { _ = engine.Close() })
	if err := engine.Load("test", rules); err != nil {
		t.Fatal(err)
	}
	return engine
}

func passes(t *testing.T, engine *core.Engine, resource string, options ...core.CallOption) bool {
	entry, err := engine.Enter(t.Context(), resource, options...)
	entry.Exit(nil)
	return !errors.Is(err, core.ErrBlocked)
}

func TestHotValues(t *testing.T) {
	t.Parallel()
	rule := holdingEach(1, 1)
	rule.Exceptions = []core.ParamException{{Value: core.ValueOf(666), Count: 0}}
	rules := core.Rules{ParamFlow: []core.ParamFlowRule{rule}}
	r := new(replica).start(t, rules)
	c, engine := r.dial(), engineOn(t, r.redis, rules)

	c.expect(param(1, 1, 1, int16(7)), statusOK)
	if passes(t, engine, "users", core.WithArg(7)) || !passes(t, engine, "users", core.WithArg("7")) {
		t.Error(`the short 7 is not Go's 7, or is its "7"`)
	}
	c.expect(param(2, 1, 1, "7"), statusBlocked)
	c.expect(param(3, 1, 1, 7.0), statusOK)
	c.expect(param(4, 1, 1, int64(666)), statusBlocked)
	c.expect(param(5, 1, 1, "fresh", "7"), statusBlocked)
	await(t, "the refused request's other value", func() bool { return c.ask(param(6, 1, 1, "fresh")).status == statusOK })
	c.expect(param(7, 1, 1, strings.Repeat("x", 2000)), statusOK) // more than Java's server takes
	c.expect(flow(8, 1, 1), statusNoRule)
}

func TestClientsAreMembersAcrossReplicas(t *testing.T) {
	t.Parallel()
	rule := holding(1, 1)
	rule.Cluster.Global = false
	first := new(replica).start(t, flows(rule))
	second := (&replica{redis: first.redis}).start(t, flows(rule))
	engine := engineOn(t, first.redis, flows(rule))
	fleetIs := func(size int) {
		t.Helper()
		await(t, "the size of the fleet", func() bool {
			health, _ := engine.ClusterHealth()
			return health.FleetSize == size && first.tokens.Health().FleetSize == size && second.tokens.Health().FleetSize == size
		})
	}

	a, b, stranger := first.dial(), second.dial(), first.dial()
	first.dial() // never pings
	a.expect(ping("demo"), statusOK)
	b.expect(ping("demo"), statusOK)
	stranger.expect(ping("dmeo\n"), statusOK)
	fleetIs(3)
	if got := a.ask(ping("demo")).number; got != 3 {
		t.Errorf("a second ping counts %d members, want 3", got)
	}
	if first.log.count(`client="dmeo\n" server=demo`) != 1 {
		t.Error("the log does not name the two namespaces")
	}
	a.expect(flow(1, 1, 4), statusBlocked)
	b.expect(flow(1, 1, 3), statusOK)

	_ = a.Close()
	fleetIs(2)
	second.stop()
	fleetIs(1)
}

func TestSeveralNamespaces(t *testing.T) {
	t.Parallel()
	r := new(replica).start(t, flows(holding(1, 1)))
	billing := r.AddNamespace(joinAs(t, r.redis, "billing", waitLimit))
	if err := billing.Load("test", flows(holding(1, 5), holding(2, 1))); err != nil {
		t.Fatal(err)
	}
	first, second := r.dial(), r.dial()
	first.expect(ping("demo"), statusOK)
	if got := second.ask(ping("billing")).number; got != 1 {
		t.Errorf("billing has %d members, want 1", got)
	}

	first.expect(flow(1, 1, 1), statusOK)
	first.expect(flow(1, 1, 1), statusBlocked)
	second.expect(flow(1, 1, 5), statusOK) // its own rule under the same ID
	first.expect(flow(1, 2, 1), statusOK)  // as in Java, any client may use any ID
	second.expect(flow(1, 2, 1), statusBlocked)
	err := testutil.CollectAndCompare(r.Collector(), strings.NewReader(`
# HELP sluice_token_server_members Open connections that named the server's namespace.
# TYPE sluice_token_server_members gauge
sluice_token_server_members{namespace="billing"} 1
sluice_token_server_members{namespace="demo"} 1
`), "sluice_token_server_members")
	if err != nil {
		t.Error(err)
	}
}

func TestRulesMeanWhatTheySay(t *testing.T) {
	t.Parallel()
	crawler := holding(1, 0)
	crawler.LimitApp = "crawler"
	daily := core.ParamFlowRule{
		Resource: "sms", Count: 10, Burst: 2, Duration: 24 * time.Hour, Exceptions: []core.ParamException{{Value: core.ValueOf("trial"), Count: 3}},
		ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 1, Global: true},
	}
	r := new(replica).start(t, core.Rules{Flow: []core.FlowRule{crawler}, ParamFlow: []core.ParamFlowRule{daily}})
	c := r.dial()

	c.expect(flow(1, 1, 1), statusNoRule) // the client then checks the caller itself
	if r.Rules()[0].Idle == "" || r.log.count("do not name the caller") != 1 {
		t.Error("the rule for one caller is not reported")
	}
	for value, limit := range map[string]int32{"anyone": 12, "trial": 5} {
		c.expect(param(1, 1, limit, value), statusOK)
		c.expect(param(1, 1, 1, value), statusBlocked)
	}
}

func TestRulesChangeUnderAConnection(t *testing.T) {
	t.Parallel()
	local, inFlight, shadow, off := holding(2, 9), holding(3, 9), holding(4, 0), holding(5, 9)
	local.ClusterMode, inFlight.Grade, shadow.Mode, off.Mode = false, core.InFlight, core.Shadow, core.Off
	r := new(replica).start(t, flows(holding(1, 1)))
	r.load("other", flows(local, inFlight, shadow, off))
	c := r.dial()

	c.expect(flow(1, 1, 1), statusOK)
	r.load("test", flows(holding(1, 2))) // keeps the count
	c.expect(flow(1, 1, 1), statusOK)
	c.expect(flow(1, 1, 1), statusBlocked)
	for flowID, want := range map[int64]status{2: statusNoRule, 3: statusNoRule, 4: statusOK, 5: statusNoRule} {
		c.expect(flow(1, flowID, 1), want)
	}
	if err := r.Load("third", flows(holding(1, 50))); err == nil {
		t.Error("a different rule with the same flow ID was accepted")
	}
	c.expect(flow(1, 1, 1), statusBlocked)

	var blocked []int64
	for _, status := range r.Rules() {
		if status.Matched {
			blocked = append(blocked, status.Blocked)
		}
	}
	if !slices.Equal(blocked, []int64{1, 2}) {
		t.Errorf("the matched rules blocked %v, want 1 for the shadow rule and 2 for the other", blocked)
	}

	r.load("other", core.Rules{})
	c.expect(flow(1, 4, 1), statusNoRule)
	err := testutil.CollectAndCompare(r.Collector(), strings.NewReader(`
# HELP sluice_token_server_requests_total Requests for tokens, by rule and answer.
# TYPE sluice_token_server_requests_total counter
sluice_token_server_requests_total{answer="ok",flow_id="1",kind="flow",resource="orders"} 2
sluice_token_server_requests_total{answer="blocked",flow_id="1",kind="flow",resource="orders"} 2
sluice_token_server_requests_total{answer="fail",flow_id="1",kind="flow",resource="orders"} 0
`), "sluice_token_server_requests_total")
	if err != nil {
		t.Error(err)
	}
}

func TestAnEditNeverHidesARule(t *testing.T) {
	t.Parallel()
	r := new(replica).start(t, flows(holding(1, 1e6)))
	c := r.dial()
	var editor sync.WaitGroup
	defer editor.Wait()
	editor.Go(func() {
		for i := range 300 {
			if err := r.Load("test", flows(holding(1, float64(1e6+128*i)))); err != nil {
				t.Error(err)
			}
		}
	})
	for range 300 {
		c.expect(flow(1, 1, 1), statusOK)
	}
}

func TestFailsWhileRedisIsUnreachable(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string][2]func(*testserver.Server){
		"killed": {(*testserver.Server).Kill, (*testserver.Server).Start},
		"frozen": {(*testserver.Server).Freeze, (*testserver.Server).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, open := testserver.Redis(t), holding(2, 128)
			open.Cluster.PassWhenDown = true
			c := (&replica{redis: redis.Addr, timeout: 200 * time.Millisecond}).start(t, core.Rules{
				Flow: []core.FlowRule{holding(1, 128), open}, ParamFlow: []core.ParamFlowRule{holdingEach(1, 128)},
			}).dial()

			fault[0](redis)
			c.expect(flow(1, 1, 1), statusFail)
			// The reply to a later ping would overtake any that waited for Redis.
			for range 100 {
				c.send(flow(1, 1, 1), flow(2, 2, 1), param(3, 1, 1, "u"), ping("demo"))
				for range 3 {
					if r := c.receive(); r.status != statusFail {
						t.Fatalf("got %+v, want FAIL at once", r)
					}
				}
				c.receive()
			}

			fault[1](redis)
			await(t, "sharing to resume", func() bool { return c.ask(flow(1, 1, 1)).status != statusFail })
		})
	}
}
