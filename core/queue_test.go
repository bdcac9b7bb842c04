package core_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// A crowd makes calls that may wait, inside a synctest bubble, and counts those that pass.
type crowd struct {
	wg     sync.WaitGroup
	passed atomic.Int64
}

// call returns once the call has been decided or is waiting.
func (c *crowd) call(t *testing.T, engine *core.Engine, options ...core.CallOption) {
	t.Helper()
	c.wg.Go(func() {
		if entry, err := engine.Enter(t.Context(), "a", options...); err == nil {
			c.passed.Add(1)
			entry.Exit(nil)
		}
	})
	synctest.Wait()
}

func (c *crowd) wait() int64 {
	c.wg.Wait()
	return c.passed.Load()
}

func TestCallsThatWillBeRefusedTakeNoPlaceInAQueue(t *testing.T) {
	pattern := touchy("b+")
	pattern.Regex = true
	for name, rules := range map[string]core.Rules{
		"banned":          flows(core.FlowRule{Resource: "b"}),
		"hourly rate":     flows(core.FlowRule{Resource: "b", Count: 1, StatInterval: time.Hour}),
		"hot value":       params(core.ParamFlowRule{Resource: "b", Count: 1, Duration: time.Hour}),
		"quota":           quotas(core.QuotaRule{Resource: "b", Limit: 1, Per: core.PerHour}),
		"breaker":         breakers(touchy("b")),
		"pattern breaker": breakers(pattern),
	} {
		synctest.Test(t, func(t *testing.T) {
			rules.GatewayFlow = []core.GatewayFlowRule{{Resource: "a", Count: 10, Behavior: core.Queue, MaxQueueingTime: 500 * time.Millisecond}}
			engine := realEngine(t, rules)
			entry, _ := engine.Enter(t.Context(), "b", core.WithArg(1))
			entry.Exit(errWork)

			var good, throttled crowd
			for range 4 {
				good.call(t, engine)
				for range 10 {
					throttled.call(t, engine, core.Also("b"), core.WithArg(1))
				}
			}
			equal(t, name, [2]int64{good.wait(), throttled.wait()}, [2]int64{4, 0})
		})
	}
}

func TestACallWaitsIfALaterLimitWillHaveRoomAtItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := realEngine(t, flows(queue("a", 10), core.FlowRule{Resource: "a", Count: 1, StatInterval: 100 * time.Millisecond}))
		var calls crowd
		for range 4 {
			calls.call(t, engine)
		}
		equal(t, "passed", calls.wait(), 4)
	})
}

func TestAQueueThatBecomesAShadowServesItsWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := queue("a", 10)
		engine := realEngine(t, flows(rule))
		var waiters, later crowd
		for range 4 {
			waiters.call(t, engine)
		}
		rule.Mode = core.Shadow
		require.NoError(t, engine.Load("test", flows(rule)))
		for range 50 {
			later.call(t, engine)
			time.Sleep(10 * time.Millisecond)
		}
		equal(t, "passed", [2]int64{waiters.wait(), later.wait()}, [2]int64{4, 50})
	})
}

func TestAFloodThatWaitsInAQueueRefillsNoSpentLimit(t *testing.T) {
	rules := params(core.ParamFlowRule{Resource: "a", Count: 1, Duration: time.Hour})
	rules.Flow = []core.FlowRule{{Resource: "a", Count: 1000, Behavior: core.Queue, MaxQueueingTime: time.Hour}}
	r := newRig(t, rules, core.WithRoom(500))
	r.want("pass", "a", core.WithArg("spent"))
	for i := range 10_000 {
		r.try("a", core.WithArg(i))
	}
	r.want("param-flow", "a", core.WithArg("spent"))
}
