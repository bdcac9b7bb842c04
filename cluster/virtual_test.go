package cluster

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/cluster/internal/terms"
	"github.com/sluice/sluice/core"
)

func burst(t *testing.T, b *Budget, calls int, values ...core.Value) (passed int) {
	for range calls {
		if b.Take(t.Context(), 1, values).OK {
			passed++
		}
	}
	return passed
}

// together makes calls all at once, and counts those that pass.
func together(t *testing.T, b *Budget, calls int, valuesOf func(call int) []core.Value) int64 {
	var passed atomic.Int64
	var callers sync.WaitGroup
	for call := range calls {
		callers.Go(func() { passed.Add(int64(burst(t, b, 1, valuesOf(call)...))) })
	}
	callers.Wait()
	return passed.Load()
}

func TestWindowOfARule(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		count   float64
		window  time.Duration
		samples int
		want    ledger.Window
	}{
		{100, time.Second, 10, ledger.Window{Width: 100 * ms, Buckets: 10, Limit: 100}},
		{2.9, time.Second, 1, ledger.Window{Width: time.Second, Buckets: 1, Limit: 2}},
		{100, 200 * ms, 4, ledger.Window{Width: 50 * ms, Buckets: 4, Limit: 20}},
		{0.29, 100 * time.Second, 10, ledger.Window{Width: 10 * time.Second, Buckets: 10, Limit: 29}},
		{0, time.Second, 10, ledger.Window{Width: 100 * ms, Buckets: 10}},
		{0.2, time.Second, 10, ledger.Window{Width: 500 * ms, Buckets: 10, Limit: 1}},
		{1e-300, time.Second, 1, ledger.Window{Width: 3650 * 24 * time.Hour, Buckets: 1, Limit: 1}},
		{1e300, time.Second, 10, ledger.Window{Width: 100 * ms, Buckets: 10, Limit: maxTokens}},
		{1, time.Hour, 3600, ledger.Window{Width: 36 * time.Second, Buckets: 101, Limit: 3600}},
	} {
		config := core.ClusterConfig{Global: true, Window: c.window, SampleCount: c.samples}
		assert.Equal(t, c.want, terms.New(core.SharedLimit{Period: time.Second, Config: config}).Window(c.count, 8), "%+v", c)
	}
}

func TestBurstOnAnIdleInstanceGetsTheWholeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 2, nearby)
		for i := range 32 {
			limit := []int{7, 101, 1000, 5000}[i%4]
			rule := globalRule(float64(limit))
			rule.Cluster.FlowID = int64(i + 1)
			time.Sleep(7 * time.Millisecond)
			assert.Equal(t, limit, burst(t, w.clusters[0].Flow(rule), 2*limit))
		}
	})
}

func TestRulesShareRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 1, nearby)
		load := w.load(100, 3*time.Second)
		var before int64
		var drivers sync.WaitGroup
		for i := range 50 {
			rule := globalRule(1000)
			rule.Cluster.FlowID = int64(i + 1)
			drivers.Go(func() { w.drive(load, rule) })
		}
		time.Sleep(load.Start + time.Second - w.clock())
		before = w.roundTrips()
		drivers.Wait()
		assert.Less(t, w.roundTrips()-before, int64(2*20), "in two seconds, for 50 busy rules")

		time.Sleep(2 * time.Second)
		before = w.roundTrips()
		time.Sleep(time.Minute)
		assert.InDelta(t, 120, w.roundTrips()-before, 1, "an idle instance sends only heartbeats")
	})
}

func TestRenewalsDoNotHoldUpAWaitingCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 1, nearby)
		w.change(func() { w.cost = 120 * time.Microsecond })
		rule := core.ParamFlowRule{Count: 1e6, Cluster: core.ClusterConfig{FlowID: 1, Global: true}}
		b := w.clusters[0].Param(rule)

		var drivers sync.WaitGroup
		load := w.load(40, 1500*time.Millisecond)
		for i := range 400 {
			load := load
			load.Seed, load.Start = uint64(i), load.Start+time.Duration(i)*2*time.Millisecond
			drivers.Go(func() { load.Drive(t.Context(), 0, w.clock, b, core.ValueOf(i)) })
		}
		time.Sleep(load.Start + time.Second - w.clock())
		for rare := 1000; w.clock() < load.End; rare++ {
			began := time.Now()
			assert.Equal(t, 1, burst(t, b, 1, core.ValueOf(rare)))
			assert.Less(t, time.Since(began), defaultTimeout/2)
			time.Sleep(time.Millisecond)
		}
		drivers.Wait()
		assert.Zero(t, w.clusters[0].Health().Fallbacks)
	})
}

func TestAFloodOfHotValuesIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 1, nearby)
		w.change(func() { w.cost = 30 * time.Microsecond })
		c := w.clusters[0]
		flow, hot := c.Flow(globalRule(5)), c.Param(core.ParamFlowRule{Count: 5, Cluster: core.ClusterConfig{FlowID: 1, Global: true, PassWhenDown: true}})
		fresh := func(each int) func(call int) []core.Value {
			return func(call int) (values []core.Value) {
				for i := range each {
					values = append(values, core.ValueOf(fmt.Sprint(each, call, i)))
				}
				return values
			}
		}
		assert.Equal(t, int64(400), together(t, hot, 400, fresh(1)))
		assert.Zero(t, c.Health().Fallbacks, "Redis can answer these in time")

		var flood sync.WaitGroup
		flood.Go(func() { assert.Equal(t, int64(20), together(t, hot, 20, fresh(500))) })
		time.Sleep(time.Millisecond)
		flood.Go(func() {
			assert.Equal(t, int64(5), together(t, hot, 50, func(int) []core.Value { return []core.Value{core.ValueOf("hot")} }))
		})
		began := time.Now()
		assert.Equal(t, core.Grant{OK: true, Remaining: 4}, Verdict(flow.Take(t.Context(), 1, nil)))
		assert.Less(t, time.Since(began), defaultTimeout/2)
		flood.Wait()
		assert.True(t, c.Health().Since.Before(began), "there was no outage")
	})
}

func TestBurstsOfHotValuesPassOnADistantRedis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newWorld(t, *seed, 1, conditions{rtt: 25 * time.Millisecond}).clusters[0]
		hot := c.Param(core.ParamFlowRule{Count: 1e6, Cluster: core.ClusterConfig{FlowID: 1, Global: true}})
		assert.Equal(t, int64(1000), together(t, hot, 1000, func(int) []core.Value { return []core.Value{core.ValueOf("one")} }))
		assert.Zero(t, c.Health().Fallbacks, "calls for one value share their requests")
		assert.Equal(t, int64(1000), together(t, hot, 1000, func(call int) []core.Value { return []core.Value{core.ValueOf(call)} }))
	})
}

func TestLimitsOfLongWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 1, nearby)
		c := w.clusters[0]
		byMinute := globalRule(100)
		byMinute.StatInterval = time.Minute
		assert.Equal(t, 100, burst(t, c.Flow(byMinute), 200))

		hot := core.ParamFlowRule{Count: 1.9, Cluster: core.ClusterConfig{FlowID: 1, Global: true, Window: time.Minute}}
		assert.Equal(t, 114, burst(t, c.Param(hot), 200, core.ValueOf("a")))

		byHour := globalRule(2)
		byHour.Cluster.FlowID, byHour.Cluster.Window = 2, time.Hour
		b := c.Flow(byHour)
		assert.Equal(t, 5, burst(t, b, 5))
		w.setNetwork(conditions{silent: true})
		assert.Equal(t, 7195, burst(t, b, 8000), "in an outage, what the hour has left")
	})
}

func TestLocalVerdictsDoNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newWorld(t, *seed, 1, nearby).clusters[0]
		hot := core.ParamFlowRule{Count: 1e9, Cluster: core.ClusterConfig{FlowID: 1, Global: true}}
		spent := globalRule(200)
		spent.Cluster.FlowID = 2
		for name, call := range map[string]struct {
			budget *Budget
			values []core.Value
		}{
			"pass":       {c.Flow(globalRule(1e9)), nil},
			"refusal":    {c.Flow(spent), nil},
			"one value":  {c.Param(hot), []core.Value{core.ValueOf(7)}},
			"two values": {c.Param(hot), []core.Value{core.ValueOf("a"), core.ValueOf(1.5)}},
		} {
			burst(t, call.budget, 5000, call.values...)
			assert.Zero(t, testing.AllocsPerRun(1000, func() { call.budget.Take(t.Context(), 1, call.values) }), name)
		}
	})
}

func TestOutageAsOneInstanceSeesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		w := newWorld(t, *seed, 3, nearby)
		c := w.add(nearby, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		global, average, lenient := globalRule(100), globalRule(100), globalRule(100)
		average.Cluster.FlowID, lenient.Cluster.FlowID = 2, 3
		average.Cluster.Global, lenient.Cluster.PassWhenDown = false, true
		b := c.Flow(global)

		w.setNetwork(conditions{silent: true})
		began := time.Now()
		assert.Equal(t, core.Grant{OK: true, Fallback: true, Remaining: 24}, Verdict(b.Take(t.Context(), 1, nil)))
		assert.Equal(t, defaultTimeout, time.Since(began))

		assert.Equal(t, 24, burst(t, b, 500), "the rest of a quarter")
		assert.Equal(t, 100, burst(t, c.Flow(average), 500))
		assert.Equal(t, 500, burst(t, c.Flow(lenient), 500))
		hot := c.Param(core.ParamFlowRule{Count: 40, Cluster: global.Cluster, Capacity: 10})
		assert.Equal(t, 10, burst(t, hot, 20, core.ValueOf("a"), core.ValueOf("b")))
		for i := range 479 {
			burst(t, hot, 1, core.ValueOf(i))
			if i%8 == 0 {
				_, decided := hot.TryTake(1, nil)
				require.True(t, decided)
				require.False(t, hot.Take(t.Context(), 1, []core.Value{core.ValueOf("a")}).OK, "a flood must not reset a hot value")
			}
		}
		assert.LessOrEqual(t, hot.values.recent.Load().Size()+hot.values.older.Load().Size(), 20)
		assert.Equal(t, defaultTimeout, time.Since(began), "only the first call waits")

		health := c.Health()
		assert.False(t, health.Connected)
		assert.EqualError(t, health.Err, "no answer within 40ms")
		assert.Equal(t, 4, health.FleetSize)
		assert.Equal(t, int64(2060), health.Fallbacks)
		assert.Equal(t, began.Add(defaultTimeout), health.Since)

		time.Sleep(time.Minute)
		w.setNetwork(nearby)
		time.Sleep(time.Second)
		assert.Equal(t, core.Grant{OK: true, Remaining: 99}, Verdict(b.Take(t.Context(), 1, nil)))
		require.NoError(t, c.Close())
		assert.True(t, b.Take(t.Context(), 1, nil).Fallback, "a budget answers after Close")
		assert.Equal(t, 1, strings.Count(log.String(), "Redis is unreachable"))
		assert.Equal(t, 1, strings.Count(log.String(), "Redis is back"))
	})
}

func TestCrashedInstanceLeavesTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 3, nearby)
		w.change(func() { w.paths[2].silent = true })
		time.Sleep(memberTTL + heartbeat + time.Millisecond)
		assert.Equal(t, 2, w.clusters[0].Health().FleetSize)
	})
}

func TestShareAfterAnInstanceHasGone(t *testing.T) {
	crash := func(w *world) { w.change(func() { w.paths[2].silent = true }) }
	for name, c := range map[string]struct {
		event func(*world)
		share int
	}{
		"closed":           {func(w *world) { assert.NoError(t, w.clusters[2].Close()) }, 60},
		"crashed":          {crash, 40},
		"crashed long ago": {func(w *world) { crash(w); time.Sleep(memberMemory) }, 60},
		"restarted":        {func(w *world) { crash(w); time.Sleep(2 * memberTTL); w.add(nearby, Options{}) }, 40},
	} {
		simulate(t, name, func(t *testing.T) {
			w := newWorld(t, *seed, 3, nearby)
			c.event(w)
			time.Sleep(2 * memberTTL)
			w.setNetwork(conditions{silent: true})
			assert.Equal(t, c.share, burst(t, w.clusters[0].Flow(globalRule(120)), 200))
		})
	}
}
