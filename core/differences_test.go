package core_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// These are the points at which Sluice departs from Sentinel for Java on
// purpose. docs/rules.md lists them.

func TestD1CheckAndCountAreOneStep(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 7, Grade: core.InFlight}))
	equal(t, "in flight", stampede(200, func(int) bool {
		_, err := r.Enter(t.Context(), "a")
		return err == nil
	}), 7)
}

func TestD2OnlyTheProbeDecides(t *testing.T) {
	r := newRig(t, breakers(touchy("a")))
	straggler := r.enter("a")
	r.enter("a").Exit(errWork)
	probe := r.at(10_000).enter("a")
	straggler.Exit(nil)
	r.want("degrade", "a")
	probe.Exit(nil)
	r.want("pass pass", "a")
}

func TestD3TheFirstProbeToEndDecides(t *testing.T) {
	r := newRig(t, breakers(touchy("a")))
	r.enter("a").Exit(errWork)
	lost := r.at(10_000).enter("a")
	r.at(20_000).want("degrade", "a")
	second := r.at(20_001).enter("a")
	r.want("degrade", "a")
	lost.Exit(nil)
	r.want("pass", "a")
	second.Abandon()
	r.want("pass", "a")

	r = newRig(t, breakers(core.DegradeRule{Resource: "a", Count: 5000, SlowRatioThreshold: 1, MinRequests: 1, OpenFor: time.Second}))
	slow := r.enter("a")
	r.at(6000)
	slow.Exit(nil)
	r.at(7000).enter("a")
	r.at(12_000).want("degrade", "a")
	r.at(12_001).want("pass", "a")
}

func TestD4UnchangedRulesKeepTheirState(t *testing.T) {
	pattern := touchy("b.*")
	pattern.Regex = true
	rules := func(other float64) core.Rules {
		return core.Rules{
			Flow:      []core.FlowRule{{Resource: "other", Count: other}, queue("a", 10), {Resource: "a", Count: 100 * other}},
			Degrade:   []core.DegradeRule{pattern, {Resource: "b1", Count: other, OpenFor: time.Second}},
			ParamFlow: []core.ParamFlowRule{{Resource: "c", ParamIdx: -1, Count: 1}, {Resource: "other", Count: other}},
		}
	}
	r := newRig(t, rules(1))
	r.want("pass 100ms", "a")
	r.enter("b1").Exit(errWork)
	r.want("pass", "c", core.WithArg("x"))
	r.load(rules(2))
	r.want("200ms", "a")
	r.want("degrade", "b1")
	r.want("param-flow", "c", core.WithArg("x"))
}

func TestLimitAppTellsBreakersAndHotRulesApart(t *testing.T) {
	rules := func(limitApp string) core.Rules {
		breaker := touchy("a")
		breaker.LimitApp = limitApp
		return core.Rules{
			Degrade:   []core.DegradeRule{breaker},
			ParamFlow: []core.ParamFlowRule{{Resource: "b", Count: 1, LimitApp: limitApp}},
		}
	}
	r := newRig(t, rules(""))
	r.enter("a").Exit(errWork)
	r.want("pass", "b", core.WithArg("x"))

	r.load(rules(core.AllCallers))
	r.want("degrade", "a")
	r.want("param-flow", "b", core.WithArg("x"))

	r.load(rules("web"))
	r.enter("a").Exit(errWork)
	r.want("degrade", "a", core.WithOrigin("app"))
	r.want("pass param-flow", "b", core.WithArg("x"), core.WithOrigin("app"))
}

func TestD5RepeatsCountOnce(t *testing.T) {
	r := newRig(t, breakers(touchy("a"), touchy("a")))
	r.load(breakers(touchy("a"), touchy("b"), touchy("a")))
	r.enter("a").Exit(errWork)
	r.at(10_000).want("pass pass", "a")
	equal(t, "rules", len(r.Rules()), 2)
}

func TestD6RulesAreCheckedInListOrder(t *testing.T) {
	byUser, byItem := core.ParamFlowRule{Resource: "a"}, core.ParamFlowRule{Resource: "a", ParamIdx: 1}
	for first, rules := range []core.Rules{params(byUser, byItem), params(byItem, byUser)} {
		refusal := newRig(t, rules).refusal("a", core.WithArg("user"), core.WithArg("item"))
		equal(t, "the argument of the rule that refused", refusal.Rule.(core.ParamFlowRule).ParamIdx, first)
	}
}

func TestD7RatesBelowOne(t *testing.T) {
	r := newRig(t, core.Rules{
		Flow:      []core.FlowRule{{Resource: "reject", Count: 0.25}, queue("queue", 0.25)},
		ParamFlow: []core.ParamFlowRule{{Resource: "hot", Count: 0.5, Duration: 2 * time.Second}},
	})
	arg := core.WithArg("x")
	r.want("pass flow", "reject")
	r.want("pass flow", "queue")
	r.want("pass param-flow", "hot", arg)
	r.at(3999).want("flow", "reject")
	r.want("param-flow", "hot", arg)
	r.want("1ms", "queue")
	r.at(4000).want("pass flow", "reject")
	r.want("pass param-flow", "hot", arg)
}

func TestD8WarmUpNeverFallsBelowOne(t *testing.T) {
	r := newRig(t, flows(
		core.FlowRule{Resource: "two", Count: 2, Behavior: core.WarmUp},
		core.FlowRule{Resource: "one", Count: 1, Behavior: core.WarmUp, WarmUpPeriod: time.Second},
		core.FlowRule{Resource: "half", Count: 0.5, Behavior: core.WarmUp},
	))
	r.want("pass flow", "two")
	r.want("pass flow", "one")
	r.want("pass flow", "half")
	r.at(1999).want("flow", "half")
	r.at(2000).want("pass", "half")
	for second := 3; second < 20; second++ {
		r.at(second*1000).passes(3, "two")
	}
	r.at(20_000).want("pass pass flow", "two")
}

func TestD9CountZeroRefusesEverything(t *testing.T) {
	for _, behavior := range []core.Behavior{core.Reject, core.WarmUp, core.Queue, core.WarmUpQueue} {
		rule := queue("a", 0)
		rule.Behavior = behavior
		newRig(t, flows(rule)).want("flow flow", "a")
	}
}

func TestD10CostsBelowAMillisecond(t *testing.T) {
	warm := queue("warm", 30_000)
	warm.Behavior = core.WarmUpQueue
	r := newRig(t, core.Rules{
		Flow:      []core.FlowRule{warm},
		ParamFlow: []core.ParamFlowRule{{Resource: "hot", Count: 5000, Behavior: core.Queue, MaxQueueingTime: time.Second}},
	})
	r.want("pass 100µs 200µs", "warm")
	r.want("pass 200µs 400µs", "hot", core.WithArg(1))
}

func TestD11NegativeIndexFollowsEachCall(t *testing.T) {
	r := newRig(t, params(core.ParamFlowRule{Resource: "a", ParamIdx: -1, Count: 1}))
	r.want("pass", "a", core.WithArg("x"))
	r.want("param-flow", "a", core.WithArg("y"), core.WithArg("x"))
	r.want("pass", "a", core.WithArg("x"), core.WithArg("y"))
	r.want("pass pass", "a")
}

func TestD12OtherLooksAtTheCalledResource(t *testing.T) {
	r := newRig(t, flows(
		core.FlowRule{Resource: "a.*", Regex: true, LimitApp: core.OtherCallers, Count: 1},
		core.FlowRule{Resource: "a1", LimitApp: "vip", Count: 3},
	))
	r.want("pass pass pass flow", "a1", core.WithOrigin("vip"))
	r.want("pass flow", "a2", core.WithOrigin("vip"))
}

func TestD13ValuesMatchWhateverTheirWidth(t *testing.T) {
	type userID uint16
	r := newRig(t, params(core.ParamFlowRule{Resource: "a", Count: 100, Exceptions: []core.ParamException{
		{Value: core.ValueOf(int64(7))}, {Value: core.ValueOf(0.1)},
	}}))
	for _, arg := range []core.CallOption{core.WithArg(7), core.WithArg(int8(7)), core.WithArg(userID(7)), core.WithArg(float32(0.1))} {
		r.want("param-flow", "a", arg)
	}
	r.want("pass", "a", core.WithArg("7"))
	r.want("pass", "a", core.WithArg(7.0))
}

func TestD14HeldValuesDoNotDrift(t *testing.T) {
	arg := core.WithArg("x")
	r := newRig(t, core.Rules{})
	uncounted := r.enter("a", arg)
	r.load(params(core.ParamFlowRule{Resource: "a", Grade: core.InFlight, Count: 1}))
	counted := r.enter("a", arg)
	uncounted.Exit(nil)
	r.want("param-flow", "a", arg)
	r.load(params(core.ParamFlowRule{Resource: "a", Grade: core.InFlight, Count: 2}))
	r.enter("a", arg)
	r.want("param-flow", "a", arg)
	counted.Exit(nil)
	counted.Exit(nil)
	r.enter("a", arg)
	r.want("param-flow", "a", arg)
}

func TestD15ErrorRatioOfOneOpens(t *testing.T) {
	r := newRig(t, breakers(core.DegradeRule{Resource: "a", Grade: core.ErrorRatio, Count: 1, OpenFor: time.Second}))
	for range 5 {
		r.enter("a").Exit(errWork)
	}
	r.want("degrade", "a")
}

func TestD16AnInvalidRuleRefusesTheList(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a"}))
	for _, bad := range []core.FlowRule{{Resource: "b", Count: -1}, {Resource: "b(?=c)", Regex: true}} {
		if r.Load("test", flows(core.FlowRule{Resource: "a", Count: 5}, bad)) == nil {
			t.Errorf("%+v was loaded", bad)
		}
		r.want("flow", "a")
	}
}

func TestD17SpacesAroundNamesAreIgnored(t *testing.T) {
	r := newRig(t, callers(core.AuthorityRule{Resource: "a", LimitApp: "x, y ", Deny: true}))
	r.want("authority", "a", core.WithOrigin("y"))
	r.want("pass", "a", core.WithOrigin("z"))
}

func TestD18AnEmptySystemRuleHasNoEffect(t *testing.T) {
	newRig(t, systems(core.SystemRule{QPS: new(1.0)}, core.SystemRule{})).want("pass system", "a", core.Inbound())
}

func TestD19ManyNamesBypassNothing(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "late", Count: 1, Strategy: core.Chain, RefResource: "web"}))
	for i := range 10_000 {
		r.try(strconv.Itoa(i), core.WithEntrance(strconv.Itoa(i)))
	}
	r.want("pass flow", "late", core.WithEntrance("web"))
}

func TestD20NoOriginFailsAnAllowList(t *testing.T) {
	r := newRig(t, callers(
		core.AuthorityRule{Resource: "allow", LimitApp: "x,"},
		core.AuthorityRule{Resource: "deny", LimitApp: "x,", Deny: true},
	))
	r.want("authority", "allow")
	r.want("pass", "deny")
}

func TestD21AllAuthorityRulesApply(t *testing.T) {
	r := newRig(t, callers(
		core.AuthorityRule{Resource: "a", LimitApp: "x", Deny: true},
		core.AuthorityRule{Resource: "a", LimitApp: "y", Deny: true},
	))
	r.want("authority", "a", core.WithOrigin("x"))
	r.want("authority", "a", core.WithOrigin("y"))
}
