package core_test

import (
	"flag"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

var floodSize = flag.Int("flood", 30_000, "distinct names in each flood")

// room is that of the engines that are flooded, so that small floods fill them.
const room = 5000

func heapMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

func TestFloodsLeaveMemoryBoundedAndRulesEnforced(t *testing.T) {
	pattern := touchy("item/.*")
	pattern.Regex = true
	before := heapMB()
	r := newRig(t, core.Rules{
		Flow: []core.FlowRule{
			{Resource: "named", Count: 1},
			{Resource: "item/.*", Regex: true, Count: 2},
			{Resource: "busy/.*", Regex: true, Count: 1, Grade: core.InFlight},
			{Resource: "api", LimitApp: "vip", Count: 1},
			{Resource: "api", LimitApp: core.OtherCallers, Count: 1},
		},
		ParamFlow: []core.ParamFlowRule{{Resource: "hot", Count: 1}},
		Degrade:   []core.DegradeRule{pattern},
	}, core.WithRoom(room))
	r.enter("named").Exit(nil)
	r.enter("api", core.WithOrigin("vip")).Exit(nil)
	r.enter("busy/1")
	r.enter("item/broken").Exit(errWork)

	flood := func(what string, size int, call func(name string)) {
		for i := range size {
			call(strconv.Itoa(i))
		}
		held := heapMB() - before
		if t.Logf("after %d %s: %.1f MB", size, what, held); held > 24 {
			t.Errorf("%s leave %.0f MB held", what, held)
		}
		r.want("flow", "named")
		r.want("flow", "api", core.WithOrigin("vip"))
		r.want("flow", "busy/1")
		r.want("degrade", "item/broken")
	}
	flood("names without rules", *floodSize, func(name string) { r.try(name, core.WithOrigin(name), core.WithEntrance(name)) })
	flood("pattern matches", *floodSize, func(name string) { r.want("pass pass flow", "item/"+name) })
	flood("origins", *floodSize, func(name string) { r.want("pass flow", "api", core.WithOrigin(name)) })
	flood("values", *floodSize, func(name string) { r.want("pass param-flow", "hot", core.WithArg(name)) })
	long := strings.Repeat("x", 16<<10)
	flood("long names", 2000, func(name string) { r.try(long+name, core.WithOrigin(long+name)) })
}

func TestNamesOfRemovedRulesAreForgotten(t *testing.T) {
	r := newRig(t, core.Rules{})
	for i := range 30_000 {
		name := strconv.Itoa(i)
		r.load(flows(core.FlowRule{Resource: name}))
		r.want("flow", name)
	}
	remembered := 0
	for range r.Resources() {
		remembered++
	}
	if remembered > 16_384 {
		t.Errorf("%d names are remembered", remembered)
	}
}

func TestEvictionLosesNoCallInFlight(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: ".*", Regex: true, Grade: core.InFlight, Count: 1}), core.WithRoom(1))
	inside := make([]atomic.Int32, 2000)
	stampede(20_000, func(i int) bool {
		n := i * i % len(inside)
		entry, err := r.Enter(t.Context(), strconv.Itoa(n), core.WithOrigin(strconv.Itoa(i)))
		if err == nil {
			if inside[n].Add(1) > 1 {
				t.Error("a call in flight was forgotten")
			}
			runtime.Gosched()
			inside[n].Add(-1)
		}
		entry.Exit(nil)
		return true
	})
}

func TestBusyResourcesOutliveAFloodThatRepeatsItself(t *testing.T) {
	rule := touchy(".*")
	rule.Regex = true
	r := newRig(t, breakers(rule), core.WithRoom(room))
	for i := range 20 {
		r.enter("busy" + strconv.Itoa(i)).Exit(errWork)
	}
	for i := range *floodSize {
		r.want("pass pass", strconv.Itoa(i))
		if i%50 == 0 {
			r.want("degrade", "busy"+strconv.Itoa(i/50%20))
		}
	}
}

func TestBreakersWithManyBucketsStaySmall(t *testing.T) {
	before := heapMB()
	engine := core.New() // on the real clock, where breakers set timers
	defer engine.Close()
	rule := touchy(".*")
	rule.Regex, rule.StatInterval, rule.StatBuckets = true, 1000*time.Hour, 1000
	if err := engine.Load("test", breakers(rule)); err != nil {
		t.Fatal(err)
	}
	for i := range 6000 {
		entry, _ := engine.Enter(t.Context(), strconv.Itoa(i))
		entry.Exit(nil)
	}
	if held := heapMB() - before; held > 32 {
		t.Errorf("%.0f MB held", held)
	}
}

func TestRemovedRulesFreeTheirValues(t *testing.T) {
	before := heapMB()
	r := newRig(t, params(
		core.ParamFlowRule{Resource: "a", Count: 1, Capacity: 1 << 20},
		core.ParamFlowRule{Resource: "b+", Regex: true, Count: 1, Capacity: 1 << 20},
	))
	for i := range 50_000 {
		r.try("a", core.WithArg(i))
		r.try("b", core.WithArg(i))
	}
	r.load(core.Rules{})
	if held := heapMB() - before; held > 1 {
		t.Errorf("%.1f MB held", held)
	}
}

func TestAFloodRefillsNoSpentLimit(t *testing.T) {
	slowQueue := core.ParamFlowRule{Resource: "a", Count: 1, Duration: time.Hour, Behavior: core.Queue}
	byArg := func(name string) (string, core.CallOption) { return "a", core.WithArg(name) }
	byOrigin := func(name string) (string, core.CallOption) { return "a", core.WithOrigin(name) }
	byName := func(name string) (string, core.CallOption) { return name, core.WithCount(1) }
	for name, c := range map[string]struct {
		rules core.Rules
		limit int
		call  func(name string) (string, core.CallOption)
	}{
		"values":         {params(core.ParamFlowRule{Resource: "a", Count: 5, Duration: time.Hour}), 5, byArg},
		"values of one":  {params(core.ParamFlowRule{Resource: "a", Count: 1}), 1, byArg},
		"queues":         {params(slowQueue), 1, byArg},
		"quota":          {quotas(quota(5, core.PerDay, "arg:0")), 5, byArg},
		"callers":        {flows(core.FlowRule{Resource: "a", LimitApp: core.OtherCallers, Count: 5}), 5, byOrigin},
		"hourly callers": {flows(core.FlowRule{Resource: "a", LimitApp: core.OtherCallers, Count: 5, StatInterval: time.Hour}), 5, byOrigin},
		"names":          {flows(core.FlowRule{Resource: ".*", Regex: true, Count: 5}), 5, byName},
		"hourly names":   {flows(core.FlowRule{Resource: ".*", Regex: true, Count: 1, StatInterval: time.Hour}), 1, byName},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.rules, core.WithRoom(500))
			passes := func(n int, name string) int {
				resource, option := c.call(name)
				return r.passes(n, resource, option)
			}
			equal(t, "before", passes(c.limit, "before"), c.limit)
			for i := range 10_000 {
				if passes(1, strconv.Itoa(i)); i == 5000 {
					equal(t, "during", passes(c.limit+1, "during"), c.limit)
				}
			}
			equal(t, "refilled", passes(1, "before")+passes(1, "during"), 0)
			equal(t, "live counts were dropped, and a figure says so", r.Evictions() > 5000, true)
		})
	}
}

func TestExpiredValuesMakeRoomWithoutEvictions(t *testing.T) {
	r := newRig(t, params(core.ParamFlowRule{Resource: "a", Count: 5}), core.WithRoom(2000))
	for i := range 20_000 {
		r.at(i).want("pass", "a", core.WithArg(i))
	}
	equal(t, "evictions", r.Evictions(), 0)
}

func TestTheDefaultRoomHoldsEveryoneToTheLimit(t *testing.T) {
	if raceDetector || testing.Short() {
		t.Skip("measures memory at full size, which takes minutes under the race detector")
	}
	pattern := touchy("/item/.*")
	pattern.Regex = true
	for _, period := range []time.Duration{time.Second, time.Hour} {
		for _, byCaller := range []bool{true, false} {
			before := heapMB()
			r := newRig(t, core.Rules{Degrade: []core.DegradeRule{pattern}, Flow: []core.FlowRule{
				{Resource: "api", LimitApp: core.OtherCallers, Count: 2, StatInterval: period},
				{Resource: "/item/.*", Regex: true, Count: 2, StatInterval: period},
			}})
			passed := 0
			for i := range 3 * core.DefaultRoom {
				if name := "/item/" + strconv.Itoa(i%core.DefaultRoom); byCaller {
					passed += r.passes(1, "api", core.WithOrigin(name))
				} else {
					passed += r.passes(1, name)
				}
			}
			held := heapMB() - before
			t.Logf("period %v, by caller %v: %.0f MB", period, byCaller, held)
			if passed != 2*core.DefaultRoom || held > 128 || r.Evictions() > 0 {
				t.Errorf("%d passed in %.0f MB, with %d evictions", passed, held, r.Evictions())
			}
		}
	}
}

func TestLongNamesStayApartAndSmall(t *testing.T) {
	rule := touchy(".*")
	rule.Regex = true
	r, long := newRig(t, breakers(rule)), strings.Repeat("x", 60_000)
	r.enter(long + "broken").Exit(errWork)
	for i := range 20 {
		r.want("pass", long+strconv.Itoa(i))
	}
	r.want("degrade", long+"broken")
	for name := range r.Resources() {
		equal(t, "short", len(name) <= 256, true)
	}
}

func TestPatternsHaveABudget(t *testing.T) {
	patterns := func(n int, suffix string) (rules core.Rules) {
		for i := range n {
			rules.Flow = append(rules.Flow, core.FlowRule{Resource: "/t" + strconv.Itoa(i) + suffix, Regex: true})
		}
		return rules
	}
	before := heapMB()
	r := newRig(t, patterns(500, `/[\p{L}\p{N}_-]{1,64}`))
	r.want("flow", "/t499/naïve")
	if held := heapMB() - before; held > 24 {
		t.Errorf("500 patterns hold %.0f MB", held)
	}

	assert.ErrorContains(t, patterns(1, strings.Repeat(`(?:ab{1,20}){1,50}`, 200)).Validate(), "a simpler pattern")
	assert.ErrorContains(t, patterns(3000, `/\p{L}{1,1000}`).Validate(), "the patterns so far need over 192 MiB")
	for depth := 995; depth <= 1000; depth++ {
		deep := patterns(1, strings.Repeat("(", depth)+"a"+strings.Repeat(")", depth))
		equal(t, "check and load agree", deep.Validate() == nil, r.Load("deep", deep) == nil)
	}
}
