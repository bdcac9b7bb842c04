package core_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestOffRulesDoNothing(t *testing.T) {
	r := newRig(t, flows(
		core.FlowRule{Resource: "a", LimitApp: "x", Mode: core.Off},
		core.FlowRule{Resource: "a", LimitApp: core.OtherCallers, Count: 1},
	))
	r.want("pass flow", "a", core.WithOrigin("x"))
}

func TestShadowRulesReportWhatTheyWouldRefuse(t *testing.T) {
	for name, rules := range map[string]func(core.Mode) core.Rules{
		"rate":     func(m core.Mode) core.Rules { return flows(core.FlowRule{Resource: "a", Count: 10, Mode: m}) },
		"fraction": func(m core.Mode) core.Rules { return flows(core.FlowRule{Resource: "a", Count: 0.5, Mode: m}) },
		"hot":      func(m core.Mode) core.Rules { return params(core.ParamFlowRule{Resource: "a", Count: 10, Mode: m}) },
		"caller": func(m core.Mode) core.Rules {
			return callers(core.AuthorityRule{Resource: "a", LimitApp: "x", Mode: m})
		},
		"system": func(m core.Mode) core.Rules { return systems(core.SystemRule{QPS: new(10.0), Mode: m}) },
		"queue": func(m core.Mode) core.Rules {
			rule := queue("a", 10)
			rule.Mode = m
			return flows(rule)
		},
	} {
		t.Run(name, func(t *testing.T) {
			enforced, shadow := newRig(t, rules(core.Enforce)), newRig(t, rules(core.Shadow))
			for millis := 0; millis < 5000; millis += 25 {
				enforced.at(millis).try("a", core.WithArg(1), core.Inbound())
				shadow.at(millis).want("pass", "a", core.WithArg(1), core.Inbound())
			}
			if want := enforced.stats("a").Blocked(); want == 0 || shadow.Rules()[0].Blocked != want {
				t.Errorf("reported %d, but enforcing refuses %d", shadow.Rules()[0].Blocked, want)
			}
		})
	}
}

func TestShadowRulesChangeNoVerdict(t *testing.T) {
	breaker := touchy("b")
	breaker.Mode, breaker.Timeout = core.Shadow, time.Second
	r := newRig(t, core.Rules{Degrade: []core.DegradeRule{breaker}, Flow: []core.FlowRule{
		{Resource: "a", LimitApp: "x", Count: 100, Mode: core.Shadow},
		{Resource: "a", LimitApp: core.OtherCallers, Count: 1},
	}})
	r.want("pass flow", "a", core.WithOrigin("x"))
	entry := r.enter("b")
	equal(t, "timeout", entry.Timeout(), 0)
	entry.Exit(errWork)
	r.want("pass pass", "b")
	equal(t, "would have refused", r.Rules()[2].Blocked, 2)
}

func TestStatInterval(t *testing.T) {
	rule := func(count float64, interval time.Duration) core.Rules {
		return flows(core.FlowRule{Resource: "a", Count: count, StatInterval: interval})
	}
	r := newRig(t, rule(2, 10*time.Second))
	r.at(4000).want("pass", "a")
	r.at(9000).want("pass flow", "a")
	r.at(13_999).want("flow", "a")
	r.at(14_000).want("pass flow", "a")
	r.load(rule(3, 10*time.Second))
	r.at(16_000).want("pass flow", "a") // the swap kept the counts

	r = newRig(t, rule(1, 100*time.Millisecond))
	r.want("pass flow", "a")
	r.at(100).want("pass flow", "a")

	r = newRig(t, rule(1, time.Minute))
	r.want("pass", "a")
	r.at(59_999).want("flow", "a")
	r.at(60_000).want("pass", "a")

	paced := queue("a", 100)
	paced.StatInterval = 10 * time.Second
	newRig(t, flows(paced)).want("pass 100ms", "a")
}

func TestQueueWithoutWaiting(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 10, Behavior: core.Queue}))
	r.want("pass flow", "a")
	r.at(100).want("pass flow", "a")
}

func TestColdFactor(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 100, Behavior: core.WarmUp, ColdFactor: 5}))
	equal(t, "cold passes", r.passes(100, "a"), 20)
}

func TestMemoryLimit(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Memory: core.MemoryLimit{
		LowUsageCount: 100, HighUsageCount: 20, LowWaterMark: 1000, HighWaterMark: 2000,
	}}))
	for i, c := range [][2]int{{-1, 100}, {1000, 100}, {1500, 60}, {9000, 20}} {
		r.host.Memory = int64(c[0])
		equal(t, "passes", r.at(i*1000).passes(200, "a"), c[1])
	}
}

func TestBreakerOpensAtThreshold(t *testing.T) {
	for at, want := range map[bool]string{false: "pass", true: "degrade"} {
		rule := touchy("a")
		rule.Count, rule.OpensAtThreshold = 1, at
		r := newRig(t, breakers(rule))
		r.enter("a").Exit(errWork)
		r.want(want, "a")
	}
}

func TestBreakerBucketsSlide(t *testing.T) {
	for buckets, want := range map[int]string{1: "pass", 3: "pass", 10: "degrade"} {
		rule := touchy("a")
		rule.Count, rule.StatBuckets = 1, buckets
		r := newRig(t, breakers(rule))
		r.at(900).enter("a").Exit(errWork)
		r.at(1100).enter("a").Exit(errWork)
		r.want(want, "a")
	}
}

func TestBreakerNeedsSeveralProbes(t *testing.T) {
	rule := touchy("a")
	rule.Probes = 2
	r := newRig(t, breakers(rule))
	r.enter("a").Exit(errWork)
	r.at(10_000).want("pass", "a")
	r.enter("a").Exit(errWork)
	r.at(20_000).want("pass", "a")
	second := r.enter("a")
	r.want("degrade", "a")
	second.Exit(nil)
	r.enter("a")
	r.want("pass", "a")
}

func TestShortestTimeoutWins(t *testing.T) {
	long, short := touchy("a"), touchy("a")
	long.Timeout, short.Timeout = time.Minute, time.Second
	equal(t, "timeout", newRig(t, breakers(long, touchy("a"), short)).enter("a").Timeout(), time.Second)
}

func TestNamedArgumentComesFirst(t *testing.T) {
	r := newRig(t, params(core.ParamFlowRule{Resource: "a", ParamKey: "user", Count: 1}))
	r.want("pass param-flow", "a", core.WithNamedArg("user", "x"), core.WithArg("y"))
	r.want("pass param-flow", "a", core.WithNamedArg("shop", "x"), core.WithArg("y"))
}

func TestShedding(t *testing.T) {
	cpu, load := core.SystemRule{CPU: new(0.5)}, core.SystemRule{Load: new(0.5)}
	for _, c := range []struct {
		rule     core.SystemRule
		shedding core.Shedding
		want     string
	}{
		{cpu, core.ShedAsJava, "system"}, {cpu, core.ShedBacklog, "pass"},
		{load, core.ShedAsJava, "pass"}, {load, core.ShedAll, "system"},
	} {
		c.rule.Shedding = c.shedding
		r := newRig(t, systems(c.rule))
		r.want("pass", "a", core.Inbound())
		r.host = core.HostReadings{Load: 1, CPU: 1}
		r.want(c.want, "a", core.Inbound())
		r.host = core.HostReadings{}
		r.enter("a", core.Inbound())
		r.enter("a", core.Inbound())
		r.host = core.HostReadings{Load: 1, CPU: 1}
		r.want("system", "a", core.Inbound())
	}
}

func TestShadowRulesCountOnlyCallsThatGoAhead(t *testing.T) {
	r := newRig(t, flows(
		core.FlowRule{Resource: "a", LimitApp: "x", Count: 10, Mode: core.Shadow},
		core.FlowRule{Resource: "a", Count: 5},
	))
	equal(t, "passed", r.passes(100, "a", core.WithOrigin("x")), 5)
	equal(t, "reported", r.Rules()[0].Blocked, 0)
}

func TestNoWarmUpBelowACallASecond(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 30, StatInterval: time.Minute, Behavior: core.WarmUp}))
	equal(t, "passed", r.passes(100, "a"), 30)
}

func TestWeightlessCalls(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "closed"}, core.FlowRule{Resource: "rare", Count: 0.1}))
	r.want("flow", "closed", core.WithCount(0))
	r.want("pass", "rare", core.WithCount(0))
	r.want("pass flow", "rare")
}
