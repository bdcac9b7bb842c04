package core_test

import (
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// stampede makes n calls from 64 goroutines, and returns how many passed.
func stampede(n int, call func(i int) bool) int {
	var next, passed atomic.Int64
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				if call(int(i)) {
					passed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(passed.Load())
}

func (r *rig) caller(resource string, options ...core.CallOption) func(int) bool {
	return func(int) bool {
		entry, err := r.Enter(r.t.Context(), resource, options...)
		entry.Exit(nil)
		return err == nil
	}
}

// swapping loads rules(0), rules(1) and so on until the test ends.
func (r *rig) swapping(rules func(i int) core.Rules) {
	var wg sync.WaitGroup
	wg.Go(func() {
		for i := 0; r.t.Context().Err() == nil; i++ {
			if err := r.Load("test", rules(i)); err != nil {
				r.t.Error(err)
			}
			runtime.Gosched()
		}
	})
	r.t.Cleanup(wg.Wait)
}

func TestLimitsAreExactDuringSwaps(t *testing.T) {
	const limit = 3000
	for name, tightest := range map[string]core.Rules{
		"rate":     flows(core.FlowRule{Resource: "a", Count: limit}),
		"pattern":  flows(core.FlowRule{Resource: "a+", Regex: true, Count: limit}),
		"caller":   flows(core.FlowRule{Resource: "a", LimitApp: core.OtherCallers, Count: limit / 3}),
		"entrance": flows(core.FlowRule{Resource: "a", Strategy: core.Chain, RefResource: "web", Count: limit}),
		"interval": flows(core.FlowRule{Resource: "a", Count: limit, StatInterval: 2 * time.Second}),
		"hot":      params(core.ParamFlowRule{Resource: "a", Count: limit / 3}),
		"system":   systems(core.SystemRule{QPS: new(float64(limit))}),
	} {
		t.Run(name, func(t *testing.T) {
			rules := func(i int) core.Rules {
				rules := tightest
				rules.Degrade = []core.DegradeRule{touchy("a")}
				rules.Flow = append([]core.FlowRule{
					{Resource: "a", Count: limit + 1 + float64(i%5)},
					{Resource: "a", Count: 100 + float64(i%2), Grade: core.InFlight},
					{Resource: "a", Count: 1e6, Strategy: core.Related, RefResource: "b"},
					{Resource: "b", Count: 1e6, Strategy: core.Related, RefResource: "a"},
				}, tightest.Flow...)
				return rules
			}
			r := newRig(t, rules(0))
			r.swapping(rules)
			for round := range 2 {
				r.at(round * 2500)
				equal(t, "passes", stampede(3*limit, func(i int) bool {
					r.caller("b")(i)
					who := strconv.Itoa(i % 3)
					return r.caller("a", core.WithOrigin(who), core.WithArg(who), core.WithEntrance("web"), core.Inbound())(i)
				}), limit)
			}
			stats := r.stats("a")
			equal(t, "passed, blocked, in flight", [3]int64{stats.Passed, stats.Blocked(), stats.InFlight}, [3]int64{2 * limit, 4 * limit, 0})
		})
	}
}

func TestPlainLimitIsExactInEveryWindow(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 20_000}))
	for half, c := range [][2]int{{15_000, 15_000}, {15_000, 5000}, {30_000, 15_000}, {30_000, 5000}} {
		r.at(half * 500)
		equal(t, "passes", stampede(c[0], r.caller("a")), c[1])
	}
}

func TestCallsInFlightNeverExceedTheLimit(t *testing.T) {
	const limit = 40
	for name, rules := range map[string]core.Rules{
		"flow":   flows(core.FlowRule{Resource: "a", Grade: core.InFlight, Count: limit}),
		"hot":    params(core.ParamFlowRule{Resource: "a", Grade: core.InFlight, Count: limit}),
		"system": systems(core.SystemRule{MaxThread: new(int64(limit - 1))}),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rules)
			var inside atomic.Int64
			call := func(i int) bool {
				entry, err := r.Enter(t.Context(), "a", core.WithArg("x"), core.Inbound())
				if err != nil || i > 20_000 {
					return err == nil
				}
				if inside.Add(1) > limit {
					t.Error("too many calls are in flight")
				}
				if i/1000%2 == 0 {
					runtime.Gosched()
				}
				inside.Add(-1)
				entry.Exit(nil)
				return true
			}
			stampede(20_000, call)
			equal(t, "places left", stampede(500, func(int) bool { return call(1 << 30) }), limit)
		})
	}
}

// Each document refuses the call, by a different kind. A mix would let it pass.
func TestNoCallSeesHalfASwap(t *testing.T) {
	documents := []core.Rules{
		flows(core.FlowRule{Resource: "a"}),
		callers(core.AuthorityRule{Resource: "a", LimitApp: "x"}),
		systems(core.SystemRule{QPS: new(0.0)}),
		params(core.ParamFlowRule{Resource: "a.*", Regex: true}),
	}
	r := newRig(t, documents[0])
	r.swapping(func(i int) core.Rules { return documents[i%len(documents)] })
	equal(t, "passes", stampede(100_000, r.caller("a", core.Inbound(), core.WithArg(1))), 0)
}

func TestOneProbeAtATime(t *testing.T) {
	r := newRig(t, breakers(touchy("a")))
	r.enter("a").Exit(errWork)
	r.at(10_000)
	equal(t, "probes", stampede(1000, func(int) bool {
		_, err := r.Enter(t.Context(), "a")
		return err == nil
	}), 1)
}

func TestBreakerCountsEveryGoodExit(t *testing.T) {
	r := newRig(t, breakers(core.DegradeRule{Resource: "a", Grade: core.ErrorRatio, Count: 0.5, OpenFor: time.Second}))
	stampede(10_000, r.caller("a"))
	for range 10_001 {
		r.enter("a").Exit(errWork)
	}
	r.want("degrade", "a")
}
