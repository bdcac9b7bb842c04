package core_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// stressRules returns rules of every sort that has state. Only the limit of 3 calls in flight
// on "a" and the quotas are the same each time.
func stressRules(random *rand.Rand) core.Rules {
	mode := func() core.Mode { return oneOf(random, core.Enforce, core.Enforce, core.Shadow, core.Off) }
	period := func() time.Duration { return oneOf(random, 50*time.Millisecond, time.Second, 2*time.Second) }
	count := func() float64 { return oneOf(random, 0.5, 2000, 1e9, 1e9, 1e9) }
	fleet := shared("group", 1e9)
	fleet.ClusterMode = oneOf(random, true, false)
	return core.Rules{
		Flow: []core.FlowRule{
			fleet, {Resource: "a", Grade: core.InFlight, Count: 3},
			{Resource: "a", Count: 5000, Behavior: core.Queue, MaxQueueingTime: 5 * time.Millisecond, Mode: mode()},
			{Resource: "group", Count: 20_000, Behavior: core.Queue, MaxQueueingTime: 5 * time.Millisecond, Mode: mode()},
			{Resource: `\d+`, Regex: true, Strategy: core.Related, RefResource: "1", Count: count(), StatInterval: period(), Mode: mode()},
			{Resource: ".*", Regex: true, LimitApp: core.OtherCallers, Count: count(), StatInterval: period(), Mode: mode()},
			{Resource: "b", Strategy: core.Related, RefResource: "a", Count: count(), StatInterval: period(), Mode: mode()},
			{Resource: "b", Strategy: core.Chain, RefResource: "1", Count: count(), Mode: mode()},
		},
		ParamFlow: []core.ParamFlowRule{
			{Resource: ".*", Regex: true, Count: count(), Duration: period(), Mode: mode()},
			{Resource: "group", Grade: core.InFlight, Count: 2, Mode: mode()},
			{Resource: "b", Count: 1000, Behavior: core.Queue, MaxQueueingTime: 3 * time.Millisecond, Mode: mode()},
		},
		Degrade: []core.DegradeRule{
			{Resource: ".*", Regex: true, Grade: core.ErrorCount, Count: 3, OpenFor: time.Millisecond, StatInterval: period(), Mode: mode()},
		},
		Quota: []core.QuotaRule{quota(1<<40, core.PerSecond, "arg:0"), quota(1<<40, core.PerDay)},
	}
}

// The engine has so little room that it evicts all the time, while rules are edited
// and every call is ended by two goroutines at once.
func TestEvictionsAndEditsLoseNoCall(t *testing.T) {
	var j jar
	j.tokens.Store(1 << 40)
	engine := realEngine(t, core.Rules{}, core.WithCluster(&j), core.WithRoom(16))
	var (
		wg     sync.WaitGroup
		inside atomic.Int64
	)
	for worker := range uint64(16) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, worker))
			number := func() string { return oneOf(random, "1", strconv.Itoa(random.IntN(5000))) }
			for i := range 400 {
				if i%50 == 0 {
					assert.NoError(t, engine.Load("test", stressRules(random)))
				}
				first, second := oneOf(random, "a", "b", number()), oneOf(random, "a", "group", number())
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(8000))*time.Microsecond)
				entry, err := engine.Enter(ctx, first, core.Also(second),
					core.WithOrigin(oneOf(random, "", number())), core.WithEntrance(oneOf(random, "", number())),
					core.WithValue(core.ListOf(core.ValueOf(number()), core.ValueOf(number()))))
				if err == nil && (first == "a" || second == "a") {
					assert.LessOrEqual(t, inside.Add(1), int64(3))
					assert.Len(t, slices.Collect(entry.Quotas()), 2)
					inside.Add(-1)
				}
				wg.Go(func() {
					entry.Charge(1)
					entry.Exit(errWork)
				})
				entry.Exit(nil)
				cancel()
			}
		})
	}
	wg.Wait()
	for name, stats := range engine.Resources() {
		equal(t, name+": in flight, and completed", [2]int64{stats.InFlight, stats.Completed}, [2]int64{0, stats.Passed})
	}
	for route, stats := range engine.Routes() {
		equal(t, route.Resource+" through "+route.Entrance, stats.InFlight, 0)
	}
}
