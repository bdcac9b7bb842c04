package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// These tests are about rules that meet: beside each other, in a queue, and across an edit.

// realEngine returns an engine on the real clock, for use inside a synctest bubble.
func realEngine(t *testing.T, rules core.Rules, options ...core.Option) *core.Engine {
	t.Helper()
	engine := core.New(append(options, core.WithLogger(slog.New(slog.DiscardHandler)))...)
	t.Cleanup(func() { _ = engine.Close() })
	require.NoError(t, engine.Load("test", rules))
	return engine
}

func TestEveryLimitHoldsBesideAQueue(t *testing.T) {
	slow := core.FlowRule{Resource: "a", Count: 100, Behavior: core.Queue, MaxQueueingTime: time.Second}
	for name, rules := range map[string]core.Rules{
		"in flight":     flows(core.FlowRule{Resource: "a", Grade: core.InFlight, Count: 2}),
		"rate":          flows(core.FlowRule{Resource: "a", Count: 2}),
		"maxThread":     systems(core.SystemRule{MaxThread: new(int64(1))}),
		"hot in flight": params(core.ParamFlowRule{Resource: "a", Grade: core.InFlight, Count: 2}),
		"hot rate":      params(core.ParamFlowRule{Resource: "a", Count: 2}),
		"quota":         quotas(quota(2, core.PerHour)),
	} {
		synctest.Test(t, func(t *testing.T) {
			rules.Flow = append(rules.Flow, slow)
			engine := realEngine(t, rules)
			equal(t, name, stampede(50, func(int) bool {
				_, err := engine.Enter(t.Context(), "a", core.Inbound(), core.WithArg(1))
				return err == nil
			}), 2)
		})
	}
}

func TestCallersThatLeaveGiveUpTheirPlaces(t *testing.T) {
	for _, rules := range []core.Rules{
		flows(core.FlowRule{Resource: "a", Count: 25, Behavior: core.Queue, MaxQueueingTime: 5 * time.Second}),
		params(core.ParamFlowRule{Resource: "a", Count: 25, Behavior: core.Queue, MaxQueueingTime: 5 * time.Second}),
	} {
		synctest.Test(t, func(t *testing.T) {
			engine, served := realEngine(t, rules), make(chan time.Time, 1000)
			var wg sync.WaitGroup
			for range cap(served) { // 100 a second, each leaving after 405 ms
				wg.Go(func() {
					ctx, cancel := context.WithCancel(t.Context())
					defer time.AfterFunc(405*time.Millisecond, cancel).Stop()
					if _, err := engine.Enter(ctx, "a", core.WithArg(1)); err == nil {
						served <- time.Now()
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			wg.Wait()
			equal(t, "served in 10.4 s", len(served), 260)
			for last := <-served; len(served) > 0; {
				next := <-served
				equal(t, "gap", next.Sub(last), 40*time.Millisecond)
				last = next
			}
		})
	}
}

func TestAnEndedContextTakesNoPlace(t *testing.T) {
	r := newRig(t, flows(queue("a", 10)))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Enter(ctx, "a")
	equal(t, "error", err, context.Canceled)
	r.want("pass 100ms", "a")
}

func TestHigherPrioritiesOvertakeInAQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, results := realEngine(t, flows(core.FlowRule{Resource: "a", Count: 10, Behavior: core.Queue, MaxQueueingTime: 350 * time.Millisecond})), make(chan string, 5)
		start := time.Now()
		for _, p := range []core.Priority{core.PriorityNormal, core.PriorityBulk, core.PriorityLow, core.PriorityNormal, core.PriorityCritical} {
			go func() {
				_, err := engine.Enter(core.ContextWithPriority(t.Context(), p), "a")
				results <- fmt.Sprint(p, " ", err == nil, " ", time.Since(start))
			}()
			synctest.Wait()
		}
		for _, want := range []string{"normal true 0s", "critical true 100ms", "normal true 200ms", "low true 300ms", "bulk false 350ms"} {
			equal(t, "next", <-results, want)
		}
	})
}

func TestARefusedCallSpendsNothing(t *testing.T) {
	var j jar
	j.tokens.Store(3)
	rules := core.Rules{
		GatewayFlow: []core.GatewayFlowRule{{Resource: "a", Count: 3, Interval: time.Hour}},
		ParamFlow:   []core.ParamFlowRule{{Resource: "a", Count: 3}, {Resource: "a", Count: 3, Grade: core.InFlight}},
		Flow: []core.FlowRule{
			shared("a", 1), {Resource: "a", Count: 3, StatInterval: time.Hour}, queue("a", 2000),
			{Resource: "group", LimitApp: "banned"},
		},
		System: []core.SystemRule{{QPS: new(3.0)}},
	}
	r := newRig(t, rules, core.WithCluster(&j))
	options := []core.CallOption{core.Inbound(), core.WithArg(1), core.Also("group")}
	r.want("flow flow flow flow flow", "a", append(options, core.WithOrigin("banned"))...)
	r.want("pass 500µs 1ms system", "a", options...)

	for resource, want := range map[string][4]int64{"a": {3, 6, 0, 0}, "group": {3, 6, 3, 6}} {
		s := r.stats(resource)
		equal(t, resource+": passed, blocked, and joined", [4]int64{s.Passed, s.Blocked(), s.Joined.Passed, s.Joined.Blocked}, want)
	}
	equal(t, "inbound calls", r.InboundStats().Passed+r.InboundStats().Blocked(), 9)
}

func TestKindsAreCheckedInOrderAcrossResources(t *testing.T) {
	rules := flows(core.FlowRule{Resource: "a"})
	rules.Authority = []core.AuthorityRule{{Resource: "group", LimitApp: "x"}}
	newRig(t, rules).want("authority", "a", core.Also("group"), core.Also("a"), core.Also("group"))
}

func TestEssentialCallsAreNotShed(t *testing.T) {
	rules := systems(core.SystemRule{QPS: new(0.0)})
	rules.Flow = []core.FlowRule{{Resource: "/healthz", Count: 2}}
	r := newRig(t, rules)
	r.want("system", "/healthz", core.Inbound())
	r.want("pass pass flow", "/healthz", core.Inbound(), core.Essential())
}

func TestResourcesThatLimitEachOtherAreExact(t *testing.T) {
	for range 20 {
		r := newRig(t, flows(
			core.FlowRule{Resource: "read", Grade: core.InFlight, Count: 1, Strategy: core.Related, RefResource: "write"},
			core.FlowRule{Resource: "write", Grade: core.InFlight, Count: 1, Strategy: core.Related, RefResource: "read"},
		))
		r.want("pass", "read")
		r.want("pass", "write")
		stampede(64, func(i int) bool {
			_, err := r.Enter(t.Context(), []string{"read", "write"}[i%2])
			return err == nil
		})
		equal(t, "the side that lost", min(r.stats("read").InFlight, r.stats("write").InFlight), 0)
	}
}

func TestALongWindowOnARelatedResourceCountsThatResource(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "read", Count: 2, StatInterval: time.Minute, Strategy: core.Related, RefResource: "write"}))
	r.want("pass", "write")
	r.at(10_000).want("pass pass pass", "read")
	r.want("pass pass", "write")
	r.at(59_000).want("flow", "read")
	r.at(60_000).want("pass", "read")
}

func TestAnEditChangesTheLimitAndNotWhatWasSpent(t *testing.T) {
	user := core.WithArg("u")
	hourly := core.ParamFlowRule{Resource: "a", Count: 3, Duration: time.Hour}
	burst := core.ParamFlowRule{Resource: "a", Count: 100}
	r := newRig(t, params(burst, hourly))
	r.want("pass pass pass param-flow", "a", user)

	hourly.Exceptions, burst.Count = []core.ParamException{{Value: core.ValueOf("banned")}}, 99
	r.at(2000).load(params(hourly, burst))
	r.want("param-flow", "a", user)

	hourly.Duration, hourly.Count = 2*time.Hour, 4
	r.load(params(hourly))
	r.want("pass param-flow", "a", user)

	hourly.Exceptions = []core.ParamException{{Value: core.ValueOf("u"), Count: 5}}
	r.load(params(hourly))
	r.want("pass param-flow", "a", user)

	hourly.Mode = core.Off
	r.load(params(hourly))
	hourly.Mode = core.Enforce
	r.load(params(hourly))
	equal(t, "after it was off", r.passes(9, "a", user), 5)
}

func TestALoweredLimitLocksOutForOnlyOnePeriod(t *testing.T) {
	rule := core.ParamFlowRule{Resource: "a", Count: 1000}
	r := newRig(t, params(rule))
	r.passes(1000, "a", core.WithArg(1))
	rule.Count = 2
	r.load(params(rule))
	r.at(1001).want("pass pass param-flow", "a", core.WithArg(1))
}

func TestAWindowKeepsItsCountUnderANewPeriod(t *testing.T) {
	rule := core.FlowRule{Resource: "a", Count: 2, StatInterval: 5 * time.Second, LimitApp: core.OtherCallers}
	r := newRig(t, flows(rule))
	r.want("pass pass flow", "a", core.WithOrigin("x"))
	rule.StatInterval = time.Hour
	r.at(3000).load(flows(rule))
	r.at(600_000).want("flow", "a", core.WithOrigin("x"))
}

func TestAnEditedBreakerStaysOpenFromItsOpening(t *testing.T) {
	for _, regex := range []bool{false, true} {
		rule := touchy("a")
		rule.Regex = regex
		r := newRig(t, breakers(rule))
		r.enter("a").Exit(errWork)
		rule.OpenFor = time.Minute
		r.at(5000).load(breakers(rule))
		r.at(59_999).want("degrade", "a")
		r.at(60_000).want("pass pass", "a")
	}
}

func TestAWarmResourceStaysWarm(t *testing.T) {
	rule := core.FlowRule{Resource: "a", Count: 30, Behavior: core.WarmUp, WarmUpPeriod: 2 * time.Second}
	r := newRig(t, flows(rule))
	for second := range 10 {
		r.at(second*1000).passes(40, "a")
	}
	rule.Count = 40
	r.load(flows(rule))
	equal(t, "passes", r.at(10_000).passes(50, "a"), 40)
}

func TestAnEditedQueueKeepsItsWaiters(t *testing.T) {
	r := newRig(t, flows(queue("a", 10)))
	r.want("pass 100ms 200ms", "a")
	r.load(flows(queue("a", 20)))
	r.want("250ms", "a")
}

func TestASlowProbeStillClosesTheBreaker(t *testing.T) {
	r := newRig(t, breakers(touchy("a")))
	r.enter("a").Exit(errWork)
	first := r.at(10_000).enter("a")
	r.at(21_000).enter("a")
	r.at(25_000)
	first.Exit(nil)
	r.want("pass pass", "a")
}

func TestOutcomesThatSayNothingLeaveTheProbeOpen(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, end := range map[string]func(core.Entry){
		"abandoned":      core.Entry.Abandon,
		"nested refusal": func(e core.Entry) { e.Exit(fmt.Errorf("inside: %w", core.ErrBlocked)) },
		"cancelled":      func(e core.Entry) { e.Exit(context.Canceled) },
	} {
		r := newRig(t, breakers(touchy("a")))
		failing, _ := r.Enter(cancelled, "a")
		failing.Exit(errWork) // its own error, whatever has become of the context
		probe, err := r.at(10_000).Enter(cancelled, "a")
		require.NoError(t, err, name)
		end(probe)
		r.enter("a")
		r.want("degrade", "a")
	}
}

func TestResponseTimeEndsAtTheFirstReply(t *testing.T) {
	rules := breakers(core.DegradeRule{Resource: "a", Count: 100, MinRequests: 1, OpenFor: time.Second})
	rules.System = []core.SystemRule{{AvgRT: new(100 * time.Millisecond)}}
	r := newRig(t, rules)
	stream, upload := r.enter("a", core.Inbound()), r.enter("a", core.Inbound())
	r.at(20)
	stream.Replied()
	r.at(9000)
	stream.Replied()
	upload.Exclude(8960 * time.Millisecond)
	equal(t, "in flight", r.stats("a").InFlight, 2)
	stream.Exit(nil)
	upload.Exit(nil)
	equal(t, "time", r.stats("a").ResponseTime, 60*time.Millisecond)
	equal(t, "histogram", fmt.Sprint(r.ResponseTimes().Counts[3:7]), "[0 1 1 0]")
	r.want("pass", "a", core.Inbound())
}

func TestAPanickingListenerLeaksNoCall(t *testing.T) {
	panics := false
	r := newRig(t, breakers(touchy("a")), core.WithBreakerListener(func(core.BreakerChange) {
		if panics {
			panic("asked to")
		}
	}))
	entry := r.enter("a")
	panics = true
	assert.Panics(t, func() { entry.Exit(errWork) })
	assert.Panics(t, func() { r.at(10_000).enter("a") })
	panics = false
	equal(t, "in flight", r.stats("a").InFlight, 0)
	r.want("pass pass", "a")
}

func TestRefusalListenerHearsShadowRulesToo(t *testing.T) {
	var heard []string
	r := newRig(t, flows(core.FlowRule{Resource: "a", Mode: core.Shadow}, core.FlowRule{Resource: "b"}),
		core.WithRefusalListener(func(_ context.Context, r core.Refusal) {
			heard = append(heard, fmt.Sprint(r.Resource, " ", r.Origin, " ", r.Kind, " ", r.Shadow))
		}))
	r.want("pass", "a", core.WithOrigin("x"))
	r.want("flow", "b")
	equal(t, "heard", strings.Join(heard, "; "), "a x flow true; b  flow false")
	equal(t, "shadow", r.Rules()[0].Blocked, 1)
}

func TestRetryAfterIsTheTrueWait(t *testing.T) {
	const day = 24 * time.Hour
	for name, rules := range map[string]core.Rules{
		"rate":     flows(core.FlowRule{Resource: "a", Count: 5}),
		"sliding":  flows(core.FlowRule{Resource: "a", Count: 5, StatInterval: 5 * time.Second}),
		"fixed":    flows(core.FlowRule{Resource: "a", Count: 5, StatInterval: day}),
		"queue":    flows(core.FlowRule{Resource: "a", Count: 60, StatInterval: time.Hour, Behavior: core.Queue}),
		"bucket":   params(core.ParamFlowRule{Resource: "a", Count: 1, Burst: 5, Duration: time.Minute}),
		"hot wait": params(core.ParamFlowRule{Resource: "a", Count: 2, Behavior: core.Queue}),
		"quota":    quotas(quota(5, core.PerMinute)),
		"system":   systems(core.SystemRule{QPS: new(5.0)}),
	} {
		random := rand.New(rand.NewPCG(1, 2))
		r, refusals := newRig(t, rules), 0
		for now := 0; refusals < 30; now += random.IntN(300) {
			options := []core.CallOption{core.WithArg(1), core.Inbound(), core.WithCount(1 + random.IntN(3))}
			_, err := r.at(now).Enter(t.Context(), "a", options...)
			if refusal, ok := errors.AsType[*core.BlockError](err); ok {
				refusals++
				now += int(refusal.RetryAfter().Milliseconds())
				if r.at(now-1).try("a", options...) == "pass" || r.at(now).try("a", options...) != "pass" {
					t.Fatalf("%s: %v is not the wait", name, refusal.RetryAfter())
				}
			}
		}
	}

	r := newRig(t, core.Rules{
		Flow:      []core.FlowRule{{Resource: "batch", Count: 10}},
		ParamFlow: []core.ParamFlowRule{{Resource: "sms", Count: 5, Exceptions: []core.ParamException{{Value: core.ValueOf("banned")}}}},
	})
	equal(t, "for a weight that can never pass", r.refusal("batch", core.WithCount(11)).RetryAfter(), 0)
	equal(t, "for a value with count 0", r.refusal("sms", core.WithArg("banned")).RetryAfter(), 0)
}

func TestVerdictsGiveTheTightestAllowance(t *testing.T) {
	rules := flows(core.FlowRule{Resource: "a", Count: 10})
	rules.ParamFlow = []core.ParamFlowRule{{Resource: "a", Count: 2, Duration: time.Minute}}
	rules.Authority = []core.AuthorityRule{{Resource: "b", LimitApp: "x"}}
	r := newRig(t, rules)
	describe := func(a core.Allowance, ok bool) string {
		if !ok {
			return "none"
		}
		return fmt.Sprint(a.Rule.Kind(), " ", a.Remaining, "/", a.Limit, " in ", a.Period, ", more in ", a.Reset)
	}
	equal(t, "plain", describe(r.at(100).enter("a").Allowance()), "flow 9/10 in 1s, more in 900ms")
	equal(t, "hot", describe(r.enter("a", core.WithArg(1)).Allowance()), "param-flow 1/2 in 1m0s, more in 1m0.001s")
	equal(t, "refused", describe(r.refusal("a", core.WithArg(1), core.WithCount(2)).Allowance()), "param-flow 1/2 in 1m0s, more in 1m0.001s")
	equal(t, "no limit", describe(r.enter("c").Allowance()), "none")
	equal(t, "no count", describe(r.refusal("b").Allowance()), "none")
}

func TestIPv6ClientsCountByTheirSubscriber(t *testing.T) {
	ip := func(address string) core.CallOption { return field(core.ClientIP, "", address) }
	rule := func(count float64, pattern string, match core.Match) core.Rules {
		return core.Rules{GatewayFlow: []core.GatewayFlowRule{{
			Resource: "a", Count: count, Param: core.GatewayParam{Part: core.ClientIP, Pattern: pattern, Match: match},
		}}}
	}
	r := newRig(t, rule(1, "", core.MatchEqual))
	r.want("pass", "a", ip("2001:db8:1:2::1"))
	r.want("gw-flow", "a", ip("2001:db8:1:2::14"))
	r.want("pass", "a", ip("2001:db8:1:3::1"))

	for pattern, match := range map[string]core.Match{
		"2001:DB8:0:0:0:0:0:1": core.MatchEqual, "2001:db8::1": core.MatchEqual, "2001:db8:0:0:": core.MatchPrefix, `2001:DB8::\d`: core.MatchRegex,
	} {
		r.load(rule(0, pattern, match))
		r.want("gw-flow", "a", ip("2001:db8::1"))
		r.want("pass", "a", ip("2001:db8:1::1"))
	}
}

func TestBlocksAreSummedForEachResource(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: ".*", Regex: true}))
	r.passes(1, "first")
	r.passes(50, "second")
	require.NoError(t, r.Close())
	sums := map[string]int64{}
	for _, b := range r.RecentBlocks() {
		sums[b.Resource] += b.Count
	}
	assert.Equal(t, map[string]int64{"first": 1, "second": 50}, sums)
}

func TestATypedNilClusterIsNoCluster(t *testing.T) {
	newRig(t, flows(shared("a", 1)), core.WithCluster((*jar)(nil))).want("pass flow", "a")
}
