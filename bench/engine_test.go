package bench

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/sony/gobreaker/v2"
	zerobreaker "github.com/zeromicro/go-zero/core/breaker"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/core"
)

// plenty is a limit that no benchmark reaches.
const plenty = 1e9

func engineWith(b testing.TB, rules core.Rules) *core.Engine {
	b.Helper()
	engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
	b.Cleanup(func() { _ = engine.Close() })
	if err := engine.Load("bench", rules); err != nil {
		b.Fatal(err)
	}
	return engine
}

// timeVerdicts runs decide on every core with a counter that starts anywhere,
// and fails if most verdicts are not the one expected.
func timeVerdicts(b *testing.B, name string, want bool, decide func(i int) bool) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			wrong := 0
			for i := rand.IntN(1 << 30); pb.Next(); i++ {
				if decide(i) != want {
					wrong++
				}
			}
			if wrong > 100+b.N/10 {
				b.Errorf("%d of %d verdicts were not %v", wrong, b.N, want)
			}
		})
	})
}

func guarded(engine *core.Engine, resource string, options ...core.CallOption) bool {
	entry, err := engine.Enter(context.Background(), resource, options...)
	entry.Exit(nil)
	return err == nil
}

func rateRules(count float64, resources ...string) core.Rules {
	var rules core.Rules
	for _, resource := range resources {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: resource, Count: count})
	}
	return rules
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func BenchmarkRate(b *testing.B) {
	for _, c := range []struct {
		name  string
		limit float64
		pass  bool
	}{{"pass", plenty, true}, {"refuse", 10, false}} {
		engine := engineWith(b, rateRules(c.limit, "createOrder"))
		timeVerdicts(b, c.name+"/sluice", c.pass, func(int) bool { return guarded(engine, "createOrder") })
		limiter := rate.NewLimiter(rate.Limit(c.limit), int(c.limit))
		timeVerdicts(b, c.name+"/x-time", c.pass, func(int) bool { return limiter.Allow() })
		bursty := ratelimiter.NewBursty[bool](uint(c.limit), time.Second)
		timeVerdicts(b, c.name+"/failsafe-go", c.pass, func(int) bool { return bursty.TryAcquirePermit() })
	}
}

// BenchmarkService times calls as a service makes them: one that it serves for a caller,
// and one that it makes inside such a request. Both take turns among a few names.
func BenchmarkService(b *testing.B) {
	routes, callers, queries := numbered("/api/v2/orders/", 8), numbered("checkout-", 4), numbered("db.query", 4)
	rules := rateRules(plenty, append(routes, queries...)...)
	rules.System = []core.SystemRule{{QPS: new(plenty)}}
	for _, query := range queries {
		rules.Degrade = append(rules.Degrade, core.DegradeRule{Resource: query, Count: 1000, SlowRatioThreshold: 0.5, OpenFor: time.Second})
	}
	engine, limiter := engineWith(b, rules), rate.NewLimiter(plenty, plenty)

	timeVerdicts(b, "inbound/sluice", true, func(i int) bool {
		entry, err := engine.Enter(context.Background(), routes[i&7], core.Inbound(), core.WithOrigin(callers[i>>3&3]))
		entry.Exit(nil)
		return err == nil
	})
	timeVerdicts(b, "inbound/x-time", true, func(int) bool { return limiter.Allow() })

	request, _ := engine.Enter(context.Background(), routes[0], core.Inbound(), core.WithOrigin(callers[0]))
	defer request.Exit(nil)
	ctx := request.Context()
	timeVerdicts(b, "nested/sluice", true, func(i int) bool {
		entry, err := engine.Enter(ctx, queries[i&3])
		entry.Exit(nil)
		return err == nil
	})
	timeVerdicts(b, "nested/x-time", true, func(int) bool { return limiter.Allow() })
}

func BenchmarkRateAndBreaker(b *testing.B) {
	rules := rateRules(plenty, "createOrder")
	rules.Degrade = []core.DegradeRule{{Resource: "createOrder", Grade: core.ErrorRatio, Count: 0.5, OpenFor: time.Second}}
	engine := engineWith(b, rules)
	timeVerdicts(b, "pass/sluice", true, func(int) bool { return guarded(engine, "createOrder") })

	limiter := rate.NewLimiter(plenty, plenty)
	breaker := gobreaker.NewCircuitBreaker[bool](gobreaker.Settings{Interval: time.Second})
	timeVerdicts(b, "pass/x-time+gobreaker", true, func(int) bool {
		if !limiter.Allow() {
			return false
		}
		ok, _ := breaker.Execute(func() (bool, error) { return true, nil })
		return ok
	})

	// failsafe-go's policies are at their fastest when used alone, with no executor.
	bursty := ratelimiter.NewBursty[bool](plenty, time.Second)
	circuit := circuitbreaker.NewBuilder[bool]().WithFailureRateThreshold(0.5, 5, time.Second).Build()
	timeVerdicts(b, "pass/failsafe-go", true, func(int) bool {
		ok := bursty.TryAcquirePermit() && circuit.TryAcquirePermit()
		circuit.RecordSuccess()
		return ok
	})

	// go-zero's own limiters need Redis; without it they fall back on x/time.
	adaptive := zerobreaker.NewBreaker()
	timeVerdicts(b, "pass/x-time+go-zero", true, func(int) bool {
		return limiter.Allow() && adaptive.Do(func() error { return nil }) == nil
	})
}

func BenchmarkHotParameter(b *testing.B) {
	rules := core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: "showProduct", Count: plenty}}}
	users := numbered("user-", 1<<20)
	skewed := make([]string, 1<<16)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(len(users)-1))
	for i := range skewed {
		skewed[i] = users[zipf.Uint64()]
	}
	for _, c := range []struct {
		name string
		keys []string
	}{{"1024-keys", users[:1024]}, {"skewed", skewed}, {"all-distinct", users}} {
		engine := engineWith(b, rules)
		timeVerdicts(b, c.name+"/sluice", true, func(i int) bool {
			return guarded(engine, "showProduct", core.WithArg(c.keys[i&(len(c.keys)-1)]))
		})
		limiter := rate.NewLimiter(plenty, plenty) // one limit for all keys: a yardstick, not a rival
		timeVerdicts(b, c.name+"/bare-x-time", true, func(int) bool { return limiter.Allow() })
	}
}

// BenchmarkRuleCount calls one resource, and then every resource, among many rules.
func BenchmarkRuleCount(b *testing.B) {
	for _, n := range []int{10, 1000, 10_000, 50_000} {
		names := numbered("GET:/api/v2/orders/", n)
		engine := engineWith(b, rateRules(plenty, names...))
		timeVerdicts(b, fmt.Sprintf("%d-one/sluice", n), true, func(int) bool { return guarded(engine, names[n/2]) })
		for _, name := range names {
			guarded(engine, name)
		}
		timeVerdicts(b, fmt.Sprintf("%d-all/sluice", n), true, func(i int) bool { return guarded(engine, names[i*7919%n]) })

		limiters := make(map[string]*rate.Limiter, n)
		for _, name := range names {
			limiters[name] = rate.NewLimiter(plenty, plenty)
		}
		timeVerdicts(b, fmt.Sprintf("%d-all/x-time", n), true, func(i int) bool { return limiters[names[i*7919%n]].Allow() })
	}
}

func BenchmarkNames(b *testing.B) {
	for _, c := range [][2]string{{"long", strings.Repeat("/warehouse/shelf", 64)}, {"non-ascii", "订单服务:/创建/заказ"}} {
		engine := engineWith(b, rateRules(plenty, c[1]))
		timeVerdicts(b, c[0]+"/sluice", true, func(int) bool { return guarded(engine, c[1]) })
	}

	var patterns core.Rules
	for _, prefix := range numbered("/shop", 1000) {
		patterns.Flow = append(patterns.Flow, core.FlowRule{Resource: prefix + `/items/\d+`, Regex: true, Count: plenty})
	}
	engine, names := engineWith(b, patterns), numbered("/shop500/items/", 1<<20)
	timeVerdicts(b, "1000-patterns-seen/sluice", true, func(i int) bool { return guarded(engine, names[i&255]) })
	timeVerdicts(b, "1000-patterns-new/sluice", true, func(i int) bool { return guarded(engine, names[i&(len(names)-1)]) })
}

func BenchmarkKinds(b *testing.B) {
	const name = "createOrder"
	flow := func(r core.FlowRule) core.Rules {
		r.Resource, r.Count = name, plenty
		return core.Rules{Flow: []core.FlowRule{r}}
	}
	origin := []core.CallOption{core.WithOrigin("checkout")}
	for _, c := range []struct {
		name    string
		rules   core.Rules
		options []core.CallOption
	}{
		{"no-rule", core.Rules{}, nil},
		{"in-flight", flow(core.FlowRule{Grade: core.InFlight}), nil},
		{"warm-up", flow(core.FlowRule{Behavior: core.WarmUp}), nil},
		{"queue", flow(core.FlowRule{Behavior: core.Queue, MaxQueueingTime: time.Second}), nil},
		{"ten-seconds", flow(core.FlowRule{StatInterval: 10 * time.Second}), nil},
		{"shadow", flow(core.FlowRule{Mode: core.Shadow}), nil},
		{"caller", flow(core.FlowRule{LimitApp: core.OtherCallers}), origin},
		{"related", flow(core.FlowRule{Strategy: core.Related, RefResource: "writeOrder"}), nil},
		{"chain", flow(core.FlowRule{Strategy: core.Chain, RefResource: "web"}), []core.CallOption{core.WithEntrance("web")}},
		{"authority", core.Rules{Authority: []core.AuthorityRule{{Resource: name, LimitApp: "checkout,audit"}}}, origin},
		{"system", core.Rules{System: []core.SystemRule{{QPS: new(plenty), AvgRT: new(time.Second), CPU: new(1.0)}}}, []core.CallOption{core.Inbound()}},
		{"inbound", flow(core.FlowRule{}), []core.CallOption{core.Inbound()}},
		{"slow-breaker", core.Rules{Degrade: []core.DegradeRule{{Resource: name, Count: 1000, SlowRatioThreshold: 1, OpenFor: time.Second}}}, nil},
		{"hot-in-flight", core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: name, Grade: core.InFlight, Count: plenty}}}, []core.CallOption{core.WithArg(7)}},
		{"hot-queue", core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: name, Behavior: core.Queue, MaxQueueingTime: time.Second, Count: plenty}}}, []core.CallOption{core.WithArg(7)}},
		{"gateway", core.Rules{GatewayFlow: []core.GatewayFlowRule{{Resource: name, Count: plenty}}}, nil},
		{"regex-breaker", core.Rules{Degrade: []core.DegradeRule{{Resource: "create.*", Regex: true, Grade: core.ErrorRatio, Count: 0.5, OpenFor: time.Second}}}, nil},
		{"quota-minute", core.Rules{Quota: []core.QuotaRule{{Resource: name, Limit: 1e12, Per: core.PerMinute, By: []core.Selector{"origin"}}}}, origin},
		{"quota-day", core.Rules{Quota: []core.QuotaRule{{Resource: name, Limit: 1e12, Per: core.PerDay, By: []core.Selector{"origin"}}}}, origin},
		{"adaptive", flow(core.FlowRule{Grade: core.InFlight, Adaptive: true}), nil},
		{"two-resources", rateRules(plenty, name, "writeOrder"), []core.CallOption{core.Also("writeOrder")}},
	} {
		engine := engineWith(b, c.rules)
		guarded(engine, "writeOrder")
		timeVerdicts(b, c.name+"/sluice", true, func(int) bool { return guarded(engine, name, c.options...) })
		limiter := rate.NewLimiter(plenty, plenty)
		timeVerdicts(b, c.name+"/x-time", true, func(int) bool { return limiter.Allow() })
	}
}

func BenchmarkThousandGoroutines(b *testing.B) {
	engine, limiter := engineWith(b, rateRules(plenty, "createOrder")), rate.NewLimiter(plenty, plenty)
	run := func(name string, decide func() bool) {
		b.Run(name, func(b *testing.B) {
			b.SetParallelism(1000 / runtime.GOMAXPROCS(0))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					decide()
				}
			})
		})
	}
	run("pass/sluice", func() bool { return guarded(engine, "createOrder") })
	run("pass/x-time", limiter.Allow)
}
