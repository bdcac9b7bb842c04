package core_test

import (
	"flag"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
