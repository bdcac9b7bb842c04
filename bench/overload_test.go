package bench

import (
	"context"
	"flag"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	limitscore "github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/overloadsim"
)

var overloadSeed = flag.Uint64("overload.seed", 0, "play the overload scenarios with this seed and the next two")

// TestOverloadScenarios prints the table in docs/overload.md. It is in virtual
// time, so its figures do not depend on the machine.
func TestOverloadScenarios(t *testing.T) {
	if *overloadSeed == 0 {
		t.Skip("it takes a minute or two; give -overload.seed to run it")
	}
	for _, scenario := range overloadsim.Benchmark() {
		t.Run(scenario.Title(), func(t *testing.T) {
			report := func(name string, play func(seed uint64) overloadsim.Result) overloadsim.Result {
				result := overloadsim.Median([]overloadsim.Result{play(*overloadSeed), play(*overloadSeed + 1), play(*overloadSeed + 2)})
				t.Logf("%-12s %v", name, result)
				return result
			}
			skews := map[string]time.Duration{"sluice": 0}
			if scenario.Instances > 1 {
				skews["1 s of skew"] = time.Second
			}
			for name, skew := range skews {
				result := report(name, func(seed uint64) overloadsim.Result {
					return overloadsim.Sluice(scenario, seed, overloadsim.Adaptive, skew)
				})
				if !result.Meets(scenario.Target) {
					t.Errorf("%-12s %v", "the target", scenario.Target)
				}
			}
			report("failsafe-go", func(seed uint64) overloadsim.Result { return playPeer(t, scenario, seed, newFailsafeLimiter) })
			report("gradient2", func(seed uint64) overloadsim.Result { return playPeer(t, scenario, seed, newGradient2Limiter) })
		})
	}
}

// A peerLimiter returns the function that ends a call, or nil to refuse it.
type peerLimiter func() (end func(timedOut bool))

func newFailsafeLimiter(testing.TB) peerLimiter {
	l := adaptivelimiter.NewWithDefaults[any]()
	return func() func(bool) {
		permit, ok := l.TryAcquirePermit()
		if !ok {
			return nil
		}
		return func(bool) { permit.Record() } // Drop would hide a timeout's latency from it
	}
}

func newGradient2Limiter(t testing.TB) peerLimiter {
	const second, minRTT, windowSize = int64(time.Second), int64(100 * time.Microsecond), 100 // its defaults
	logger, registry := limit.NoopLimitLogger{}, limitscore.EmptyMetricRegistryInstance
	l, err := limiter.NewDefaultLimiter(limit.NewDefaultGradient2Limit("bench", logger, registry),
		second, second, minRTT, windowSize, strategy.NewSimpleStrategy(20), logger, registry)
	if err != nil {
		t.Fatal(err)
	}
	return func() func(bool) {
		listener, ok := l.Acquire(context.Background())
		if !ok {
			return nil
		}
		return func(timedOut bool) {
			if timedOut {
				listener.OnDropped()
			} else {
				listener.OnSuccess()
			}
		}
	}
}

// playPeer runs in a synctest bubble, since the peers read the real clock.
func playPeer(t *testing.T, scenario overloadsim.Scenario, seed uint64, newLimiter func(testing.TB) peerLimiter) (result overloadsim.Result) {
	synctest.Test(t, func(t *testing.T) {
		result = overloadsim.Run(scenario, seed, func(sim *overloadsim.Sim, _ int) overloadsim.Guard {
			return peerGuard{sim, time.Now(), newLimiter(t)}
		})
	})
	return result
}

type peerGuard struct {
	sim     *overloadsim.Sim
	start   time.Time
	acquire peerLimiter
}

func (g peerGuard) catchUp() { time.Sleep(g.sim.Now() - time.Since(g.start)) }

func (g peerGuard) Arrive(call *overloadsim.Call) {
	g.catchUp()
	if end := g.acquire(); end == nil {
		call.Refuse()
	} else {
		call.Ticket = end
		call.Admit()
	}
}

func (g peerGuard) End(call *overloadsim.Call, timedOut bool) {
	g.catchUp()
	end, _ := call.Ticket.(func(bool))
	end(timedOut)
}

func BenchmarkAdaptive(b *testing.B) {
	engine := engineWith(b, overloadsim.Adaptive)
	timeVerdicts(b, "pass/sluice", true, func(int) bool { return guarded(engine, overloadsim.Resource) })
	system := engineWith(b, core.Rules{System: []core.SystemRule{{Adaptive: true}}})
	timeVerdicts(b, "system/sluice", true, func(int) bool { return guarded(system, overloadsim.Resource, core.Inbound()) })
	fixed := rate.NewLimiter(plenty, plenty)
	timeVerdicts(b, "pass/x-time", true, func(int) bool { return fixed.Allow() })
	for name, acquire := range map[string]peerLimiter{"failsafe-go": newFailsafeLimiter(b), "gradient2": newGradient2Limiter(b)} {
		timeVerdicts(b, "pass/"+name, true, func(int) bool {
			end := acquire()
			if end != nil {
				end(false)
			}
			return end != nil
		})
	}
}
