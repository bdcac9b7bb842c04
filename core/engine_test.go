package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

func TestSourcesOwnTheirRules(t *testing.T) {
	r := newRig(t, breakers(touchy("a")))
	if err := r.Load("second", breakers(touchy("a"), touchy("b"))); err != nil {
		t.Fatal(err)
	}
	equal(t, "sources", strings.Join(r.Rules()[0].Sources, " "), "second test")
	r.enter("a").Exit(errWork)
	r.load(core.Rules{})
	r.want("degrade", "a")
	if err := r.Load("second", core.Rules{}); err != nil {
		t.Fatal(err)
	}
	r.load(breakers(touchy("a")))
	r.want("pass", "a") // it was gone, so it starts afresh
}

func TestLoadKeepsNothingOfItsArgument(t *testing.T) {
	rules := core.Rules{
		ParamFlow: []core.ParamFlowRule{{Resource: "a", Count: 5, Exceptions: []core.ParamException{{Value: core.ValueOf(1)}}}},
		System:    []core.SystemRule{{QPS: new(1.0)}},
	}
	r := newRig(t, rules)
	rules.ParamFlow[0].Exceptions[0].Count, *rules.System[0].QPS = 1, 2
	r.want("param-flow", "a", core.WithArg(1))
	r.want("pass system", "b", core.Inbound())
	r.load(rules)
	r.want("pass param-flow", "a", core.WithArg(1))
	r.want("pass system", "b", core.Inbound())
}

func TestExitTwiceAndOnABlockedEntry(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 1, Grade: core.InFlight}))
	first := r.enter("a")
	copied := first
	first.Exit(nil)
	r.enter("a")
	blocked, _ := r.Enter(t.Context(), "a")
	for _, entry := range []core.Entry{first, copied, blocked, {}} {
		entry.Exit(errWork)
		entry.Exit(context.Canceled)
		entry.Abandon()
	}
	r.want("flow", "a")
	stats := r.stats("a")
	equal(t, "passed, completed, failed, in flight, blocked",
		[5]int64{stats.Passed, stats.Completed, stats.Failed, stats.InFlight, stats.Blocked()}, [5]int64{2, 1, 0, 1, 2})
	equal(t, "context of a blocked entry", blocked.Context(), t.Context())
}

func TestBlockErrorGivesRuleAndRetry(t *testing.T) {
	r := newRig(t, core.Rules{
		Flow:    []core.FlowRule{{Resource: "rate", Count: 1}, {Resource: "never"}},
		Degrade: []core.DegradeRule{touchy("broken")},
	})
	r.enter("rate")
	r.enter("broken").Exit(errWork)
	r.at(400)
	for resource, want := range map[string]time.Duration{"rate": 600 * time.Millisecond, "never": 0, "broken": 9600 * time.Millisecond} {
		_, err := r.Enter(t.Context(), resource)
		blocked, ok := errors.AsType[*core.BlockError](err)
		if !ok || !errors.Is(err, core.ErrBlocked) || !strings.Contains(blocked.Rule.String(), resource) {
			t.Fatalf("%s: got %v", resource, err)
		}
		equal(t, resource, blocked.RetryAfter(), want)
	}
}

func TestBadCountIsNoBlock(t *testing.T) {
	r := newRig(t, flows(queue("a", 1)))
	if _, err := r.Enter(t.Context(), "a", core.WithCount(-1)); err == nil || errors.Is(err, core.ErrBlocked) {
		t.Errorf("got %v", err)
	}
	r.want("pass pass", "a", core.WithCount(0))
}

func TestNestedCallsInheritOriginAndEntrance(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "db", LimitApp: "x", Strategy: core.Chain, RefResource: "web"}))
	for outer, wantBlocked := range map[string]bool{"web": true, "cron": false} {
		service, err := r.Enter(r.enter(outer, core.WithOrigin("x")).Context(), "service")
		if err != nil {
			t.Fatal(err)
		}
		_, err = r.Enter(service.Context(), "db")
		equal(t, "blocked under "+outer, errors.Is(err, core.ErrBlocked), wantBlocked)
	}
	routes := maps.Collect(r.Routes())
	equal(t, "routes", len(routes), 6)
	equal(t, "blocked through web", routes[core.Route{Entrance: "web", Resource: "db"}].Blocked(), 1)
}

func TestDefaultEntranceIsCountedApart(t *testing.T) {
	r := newRig(t, core.Rules{})
	early := r.enter("a")
	r.enter("a", core.WithEntrance("web"))
	r.load(flows(core.FlowRule{Resource: "a", Count: 2, Grade: core.InFlight, Strategy: core.Chain, RefResource: core.DefaultEntrance}))
	r.enter("a", core.WithEntrance(core.DefaultEntrance))
	r.want("flow", "a")
	r.want("pass", "a", core.WithEntrance("web"))
	early.Exit(nil)
	r.want("pass", "a")
}

func TestBreakerIgnoresRefusalsAndAbandonedCalls(t *testing.T) {
	var changes []string
	r := newRig(t, breakers(touchy("a")), core.WithBreakerListener(func(c core.BreakerChange) {
		changes = append(changes, c.Resource+":"+c.To.String())
	}))
	r.enter("a").Exit(core.ErrBlocked)
	r.enter("a").Exit(errWork)
	equal(t, "retry at", slices.Collect(r.Breakers())[0].RetryAt.Sub(epoch), 10*time.Second)
	r.at(10_000).enter("a").Abandon()
	r.want("pass", "a")
	equal(t, "changes", strings.Join(changes, " "), "a:open a:half-open a:open a:half-open a:closed")
}

func TestWaitingCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := core.New()
		defer engine.Close()
		if err := engine.Load("test", flows(queue("a", 5))); err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		_, _ = engine.Enter(t.Context(), "a")
		_, err := engine.Enter(t.Context(), "a")
		equal(t, "error", err, nil)
		equal(t, "wait", time.Since(start), 200*time.Millisecond)

		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err = engine.Enter(ctx, "a")
		equal(t, "error", err, context.DeadlineExceeded)
		equal(t, "wait", time.Since(start), 250*time.Millisecond)

		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(50*time.Millisecond, cancel)
		_, err = engine.Enter(ctx, "a")
		equal(t, "error", err, context.Canceled)
		equal(t, "wait", time.Since(start), 300*time.Millisecond)
		equal(t, "in flight", maps.Collect(engine.Resources())["a"].InFlight, 2)
	})
}

func TestBlocksAreLoggedOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		engine := core.New(core.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		var rules core.Rules
		for i := range 50 {
			rules.Flow = append(rules.Flow, core.FlowRule{Resource: "a\n" + strconv.Itoa(i)})
		}
		if err := engine.Load("test", rules); err != nil {
			t.Fatal(err)
		}
		for i := range 1001 {
			_, _ = engine.Enter(t.Context(), rules.Flow[i%50].Resource, core.WithOrigin(strings.Repeat("x", 10_000)))
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		recent := engine.RecentBlocks()
		equal(t, "sums", len(recent), 50)
		equal(t, "the largest", recent[0].Count, 21)

		_, _ = engine.Enter(t.Context(), "a\n0")
		_ = engine.Close()
		equal(t, "lines", strings.Count(log.String(), "\n"), 22)
		if log.Len() > 20_000 || !strings.Contains(log.String(), "rules=30 count=600") {
			t.Error(log.String())
		}
	})
}

func TestClosedEngineStillEnforces(t *testing.T) {
	engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
	// The system rule starts the sampler, which the leak check must not find.
	if err := engine.Load("test", core.Rules{Flow: []core.FlowRule{{Resource: "a"}}, System: []core.SystemRule{{CPU: new(0.9)}}}); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(engine.Close(), engine.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := engine.Enter(t.Context(), "a"); !errors.Is(err, core.ErrBlocked) {
		t.Errorf("got %v", err)
	}
	if engine.Load("test", core.Rules{}) == nil {
		t.Error("a closed engine loaded rules")
	}
}

func TestCallsAllocateNothing(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector makes pools drop what they are given")
	}
	breaker := touchy("a")
	r := newRig(t, core.Rules{
		Flow:      []core.FlowRule{{Resource: "a", Count: 1e9}, {Resource: "a", Count: 1e9, LimitApp: core.OtherCallers}},
		ParamFlow: []core.ParamFlowRule{{Resource: "a", Count: 1e9}, {Resource: "a", ParamIdx: 1, Count: 1e9}},
		Degrade:   []core.DegradeRule{breaker},
		System:    []core.SystemRule{{QPS: new(1e9), Adaptive: true}},
		Quota:     []core.QuotaRule{quota(1e9, core.PerDay, "origin", "arg:1")},
	})
	name, id := strings.Repeat("u", 40), 123_456
	equal(t, "allocations", testing.AllocsPerRun(1000, func() {
		entry, _ := r.Enter(t.Context(), "a", core.WithOrigin(name), core.WithEntrance("web"), core.WithArg(name), core.WithArg(id), core.Inbound(), core.Also("b"))
		_, _ = entry.Allowance()
		entry.Exit(nil)
	}), 0)
	equal(t, "passed", r.stats("a").Passed, 1001)
}

// On the real clock a busy resource times only some calls.
func TestSamplingKeepsTheMeanAndTheBreakersPeriods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
		defer engine.Close()
		rule := core.DegradeRule{Resource: "a", Grade: core.ErrorRatio, Count: 0.5, OpenFor: time.Second}
		if err := engine.Load("test", breakers(rule)); err != nil {
			t.Fatal(err)
		}
		enter := func() core.Entry {
			entry, err := engine.Enter(t.Context(), "a")
			if err != nil {
				t.Fatal(err)
			}
			return entry
		}
		for range 20_000 {
			entry := enter()
			time.Sleep(37 * time.Microsecond)
			entry.Exit(nil)
		}
		stats := maps.Collect(engine.Resources())["a"]
		equal(t, "mean", stats.ResponseTime/time.Duration(stats.Timed), 37*time.Microsecond)
		equal(t, "calls timed, to a tenth", (stats.Timed+1000)/2000, 10)

		// Calls that end in the next period count there, timed or not.
		var late []core.Entry
		for range 10 {
			late = append(late, enter())
		}
		time.Sleep(300 * time.Millisecond)
		for _, entry := range late {
			entry.Exit(nil)
		}
		for range 11 {
			enter().Exit(errWork)
		}
		if _, err := engine.Enter(t.Context(), "a"); err == nil {
			t.Error("11 errors in 21 calls left the breaker closed")
		}
	})
}

type brokenHost struct{}

func (brokenHost) Read() core.HostReadings { panic("broken") }

func TestAPanicInUsersCodeLeavesNothingLocked(t *testing.T) {
	r := newRig(t, systems(core.SystemRule{CPU: new(0.5)}), core.WithHost(brokenHost{}))
	func() {
		defer func() { equal(t, "panic", fmt.Sprint(recover()), "broken") }()
		r.try("a", core.Inbound())
	}()
	r.want("pass", "a")
}

func TestRulesSayWhetherTheyHaveMatched(t *testing.T) {
	r := newRig(t, core.Rules{
		Flow: []core.FlowRule{
			{Resource: "a", Count: 9}, {Resource: "typo", Count: 9}, {Resource: "a", Count: 9, LimitApp: "x"},
			{Resource: "a", Count: 9, LimitApp: "y"}, {Resource: "a", Count: 9, Strategy: core.Chain, RefResource: "web"},
		},
		ParamFlow: []core.ParamFlowRule{{Resource: "a", Count: 9}},
		Degrade:   []core.DegradeRule{touchy("a")},
	})
	r.want("pass", "a", core.WithOrigin("x"))
	var matched []bool
	for _, status := range r.Rules() {
		matched = append(matched, status.Matched)
	}
	equal(t, "matched", fmt.Sprint(matched), "[false true false true false false true]")
}

func TestOtherSkipsCallersNamedLikeARule(t *testing.T) {
	other := core.FlowRule{Resource: "a", LimitApp: core.OtherCallers}
	r := newRig(t, flows(other))
	r.want("pass", "a", core.WithOrigin("other"))
	r.want("flow", "a", core.WithOrigin("default"))
	r.load(flows(other, core.FlowRule{Resource: "a", Count: 9}))
	r.want("pass", "a", core.WithOrigin("default"))
}

func TestExtremeLimitsDoNotOverflow(t *testing.T) {
	for _, behavior := range []core.Behavior{core.Reject, core.WarmUp, core.Queue, core.WarmUpQueue} {
		rule := queue("a", math.MaxFloat64)
		rule.Behavior = behavior
		newRig(t, flows(rule)).want("pass pass", "a")
	}
	slow := queue("a", 1)
	slow.StatInterval = math.MaxInt32 * time.Second
	newRig(t, flows(slow)).want("pass flow", "a", core.WithCount(5_000_000))
}

func TestNilLoggerIsTheDefault(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a"}), core.WithLogger(nil))
	r.want("flow", "a")
	equal(t, "Close, which logs the block", r.Close(), nil)
}
