package bench

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	zerolimit "github.com/zeromicro/go-zero/core/limit"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/fleettest"
	"github.com/sluice/sluice/internal/testserver"
)

// clusterCallers is enough goroutines for a limiter that waits on every call
// to keep Redis busy.
const clusterCallers = 64

var globalConfig = core.ClusterConfig{FlowID: 1, Global: true}

// joinFleet has a long timeout, so that no verdict comes from the fallback.
func joinFleet(b *testing.B, server *testserver.Server, namespace string) *cluster.Cluster {
	b.Helper()
	c, err := cluster.OpenWith(b.Context(), "redis://"+server.Addr, namespace, cluster.Options{Timeout: 5 * time.Second, NoState: true})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if n := c.Health().Fallbacks; n > 0 {
			b.Errorf("%d verdicts were given without Redis", n)
		}
		_ = c.Close()
	})
	return c
}

// timeSharedVerdicts is timeVerdicts with many goroutines. A limit that is to
// refuse is used up first.
func timeSharedVerdicts(b *testing.B, name string, want bool, decide func(i int) bool) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		for i := 0; !want && decide(i); {
			i++
		}
		b.SetParallelism(max(1, clusterCallers/runtime.GOMAXPROCS(0)))
		var wrong atomic.Int64
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for i := rand.IntN(1 << 30); pb.Next(); i++ {
				if decide(i) != want {
					wrong.Add(1)
				}
			}
		})
		if wrong.Load() > int64(1000+b.N/10) {
			b.Errorf("%d of %d verdicts were not %v", wrong.Load(), b.N, want)
		}
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
	})
}

// BenchmarkCluster times whole guarded calls under a limit held in Redis.
func BenchmarkCluster(b *testing.B) {
	server, ctx := testserver.Redis(b), context.Background()
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: clusterCallers})
	defer client.Close()
	perCall := redis_rate.NewLimiter(client)
	zeroClient := zeroredis.MustNewRedis(zeroredis.RedisConf{Host: server.Addr, Type: zeroredis.NodeType, PingTimeout: 5 * time.Second})

	engineOn := func(b *testing.B, fleet *cluster.Cluster, rules core.Rules) *core.Engine {
		engine := core.New(core.WithCluster(fleet), core.WithLogger(slog.New(slog.DiscardHandler)))
		b.Cleanup(func() { _ = engine.Close() })
		if err := engine.Load("bench", rules); err != nil {
			b.Fatal(err)
		}
		return engine
	}
	allowed := func(key string, limit int) bool {
		result, err := perCall.Allow(ctx, key, redis_rate.PerSecond(limit))
		return err == nil && result.Allowed > 0
	}

	for _, c := range []struct {
		name  string
		limit int
		want  bool
	}{{"pass", plenty, true}, {"refuse", 1000, false}} {
		b.Run(c.name, func(b *testing.B) {
			engine := engineOn(b, joinFleet(b, server, b.Name()), core.Rules{Flow: []core.FlowRule{{Resource: "r", Count: float64(c.limit), ClusterMode: true, Cluster: globalConfig}}})
			timeSharedVerdicts(b, "sluice", c.want, func(int) bool { return guarded(engine, "r") })
			timeSharedVerdicts(b, "redis_rate", c.want, func(int) bool { return allowed(c.name, c.limit) })
			zero := zerolimit.NewTokenLimiter(c.limit, c.limit, zeroClient, c.name)
			timeSharedVerdicts(b, "go-zero", c.want, func(int) bool { return zero.Allow() })
		})
	}

	// Busy values are leased. Each rare one comes back after 20,000 other calls, when
	// Redis has its counter but the instance has forgotten it. New ones never repeat.
	hot := core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: "r", Count: plenty, ClusterMode: true, Cluster: globalConfig}}}
	quota := core.Rules{Quota: []core.QuotaRule{{Resource: "r", Limit: 1 << 40, Per: core.PerDay, By: []core.Selector{"arg:0"}}}}
	busy, rare := numbered("user", 100), numbered("user", 20_000)
	var serial atomic.Int64
	for _, c := range []struct {
		name string
		user func(i int) string
	}{
		{"100 values", func(i int) string { return busy[i%len(busy)] }},
		{"rare values", func(int) string { return rare[serial.Add(1)%int64(len(rare))] }},
		{"new values", func(int) string { return strconv.FormatInt(serial.Add(1), 10) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for name, rules := range map[string]core.Rules{"sluice": hot, "sluice-quota": quota} {
				fleet := joinFleet(b, server, b.Name())
				engine := engineOn(b, fleet, rules)
				timeSharedVerdicts(b, name, true, func(i int) bool { return guarded(engine, "r", core.WithArg(c.user(i))) })
				_ = fleet.Close() // or it would put its counters back
				client.FlushAll(ctx)
			}
			timeSharedVerdicts(b, "redis_rate", true, func(i int) bool { return allowed(c.user(i), plenty) })
		})
	}

	b.Run("in flight", func(b *testing.B) {
		for name, limit := range map[string]float64{"sluice-ample": 10_000, "sluice-tight": 100} {
			engine := engineOn(b, joinFleet(b, server, name), core.Rules{Flow: []core.FlowRule{{Resource: "r", Grade: core.InFlight, Count: limit, ClusterMode: true, Cluster: globalConfig}}})
			timeSharedVerdicts(b, name, true, func(int) bool { return guarded(engine, "r") })
		}
	})
}

// BenchmarkClusterBudget times a local verdict without the engine.
func BenchmarkClusterBudget(b *testing.B) {
	server, ctx := testserver.Redis(b), context.Background()
	for name, limit := range map[string]float64{"pass": plenty, "refuse": 1000} {
		b.Run(name, func(b *testing.B) {
			budget := joinFleet(b, server, name).Flow(core.FlowRule{Count: limit, Cluster: globalConfig})
			for limit < plenty && budget.Take(ctx, 1, nil).OK {
				continue
			}
			timeVerdicts(b, "sluice", limit == plenty, func(int) bool { return budget.Take(ctx, 1, nil).OK })
		})
	}
}

// BenchmarkClusterRoundTrips has 8 instances make 100,000 calls a second
// between them. The peers make one decision in each round trip.
func BenchmarkClusterRoundTrips(b *testing.B) {
	server := testserver.Redis(b)
	clock := func() time.Duration { return time.Duration(time.Now().UnixNano()) }
	for name, limit := range map[string]float64{"all pass": 125_000, "half refused": 50_000, "nearly all refused": 1000} {
		b.Run(name, func(b *testing.B) {
			fleet := make([]*cluster.Cluster, 8)
			for i := range fleet {
				fleet[i] = joinFleet(b, server, name)
			}
			var calls, roundTrips int64
			for b.Loop() {
				load := fleettest.Load{Start: clock(), End: clock() + 3*time.Second, Instances: len(fleet), Rate: 100_000, Poisson: true, Bucket: time.Second}
				records := make([]fleettest.Record, len(fleet))
				var drivers sync.WaitGroup
				for i, c := range fleet {
					drivers.Go(func() {
						budget := c.Flow(core.FlowRule{Count: limit, Cluster: globalConfig})
						defer budget.Release()
						records[i] = load.Drive(b.Context(), i, clock, budget)
					})
				}
				drivers.Wait()
				calls += fleettest.Merge(records).Begun(0, clock()).Calls
			}
			for _, c := range fleet {
				roundTrips += c.Health().RoundTrips
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(calls)/float64(roundTrips), "decisions/round-trip")
		})
	}
}
