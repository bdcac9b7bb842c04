package core_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// Calls read the clock before they take a lock, so they may be decided out of order.
func TestACallFromThePeriodBeforeFindsItSpent(t *testing.T) {
	const day = 24 * 60 * 60 * 1000
	for kind, rules := range map[string]core.Rules{
		"quota": quotas(quota(2, core.PerDay)),
		"flow":  flows(core.FlowRule{Resource: "a", Count: 2, StatInterval: time.Hour}),
	} {
		r := newRig(t, rules)
		r.want("pass pass "+kind, "a")
		r.at(day).want(kind, "a", core.WithCount(3))
		r.at(0).want(kind, "a")
		r.at(day).want("pass pass "+kind, "a")
	}
}

func TestARateBelowOneOnABusyRelatedResourceStaysSmall(t *testing.T) {
	r := newRig(t, flows(core.FlowRule{Resource: "a", Strategy: core.Related, RefResource: "b", Count: 0.001}))
	before := heapMB()
	for i := range 100_000 {
		r.at(i).try("b")
	}
	if held := heapMB() - before; held > 1 {
		t.Errorf("%.1f MB held", held)
	}
	equal(t, "wait", r.refusal("a").RetryAfter(), 1000*time.Second)
}

func TestExcludingMoreThanACallTookAgesNoBreaker(t *testing.T) {
	rule := touchy(".*")
	rule.Regex, rule.Count = true, 1
	r := newRig(t, breakers(rule))
	r.enter("failing").Exit(errWork)
	for i := range 1000 { // new names make the table drop what has expired
		entry := r.enter(strconv.Itoa(i))
		entry.Exclude(365 * 24 * time.Hour)
		entry.Exit(nil)
	}
	r.enter("failing").Exit(errWork)
	r.want("degrade", "failing")
}

func TestExcludeLeavesOutOnlyTimeBeforeTheReply(t *testing.T) {
	r := newRig(t, core.Rules{})
	stream, upload := r.enter("stream"), r.enter("upload")
	r.at(100)
	stream.Replied()
	r.at(9000)
	stream.Exclude(5 * time.Second)
	upload.Exclude(math.MaxInt64)
	r.at(9020)
	stream.Exit(nil)
	upload.Exit(nil)
	equal(t, "stream", r.stats("stream").ResponseTime, 100*time.Millisecond)
	equal(t, "upload", r.stats("upload").ResponseTime, 20*time.Millisecond)
}

func TestALongerPeriodBringsNoOldFailuresBack(t *testing.T) {
	rule := core.DegradeRule{Resource: "a", Grade: core.ErrorRatio, Count: 0.5, MinRequests: 5, OpenFor: time.Second}
	r := newRig(t, breakers(rule))
	for range 4 {
		r.enter("a").Exit(errWork)
	}
	r.at(5000).passes(4, "a")
	rule.StatInterval = time.Hour
	r.load(breakers(rule))
	r.want("pass pass pass", "a")
}
