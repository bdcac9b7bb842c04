package overloadsim

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// quick has the workers of Main at a fifth of its calls a second, which keeps these tests short.
var quick = Shape{Name: "quick", Workers: 40, Mean: 200 * time.Millisecond, Deadline: 5 * time.Second}

func TestTheModelCollapsesWithoutALimitAndNotUnderTheRightOne(t *testing.T) {
	step := Story(quick, "step", Result{})
	assert.Less(t, Sluice(step, 1, core.Rules{}, 0).Goodput, 20.0)

	fixed := Sluice(step, 1, core.Rules{Flow: []core.FlowRule{{Resource: Resource, Grade: core.InFlight, Count: 44}}}, 0)
	assert.InDelta(t, 100, fixed.Goodput, 1.5)
	assert.InDelta(t, 1.02, fixed.P99, 0.05)
}

func TestAnAdaptiveLimitMeetsItsTargets(t *testing.T) {
	pair := Shape{Name: "pair", Workers: 40, Mean: 200 * time.Millisecond, Deadline: 5 * time.Second, Instances: 2}
	trio := Shape{Name: "trio", Workers: 8, Mean: 50 * time.Millisecond, Deadline: time.Second, Instances: 3}
	for _, scenario := range []Scenario{
		Story(quick, "step", Result{Goodput: 98, P99: 1.3, False: 0.1}),
		Story(quick, "slowed", Result{Goodput: 92, P99: 1.5, False: 1}),
		Story(quick, "cold", Result{Goodput: 97, P99: 1.7}),
		Story(quick, "bimodal", Result{False: 0.05}),
		Story(quick, "shift", Result{False: 0.1}),
		Story(quick, "priority", Result{Goodput: 99.5, P99: 1.35}),
		Story(quick, "calm", Result{False: 0.5}),
		Story(quick, "late", Result{Goodput: 97, P99: 1.3}),
		Story(quick, "late-patient", Result{Goodput: 97, P99: 1.3}),
		Story(quick, "constant-calm", Result{False: 0.01}),
		Story(trio, "closed", Result{Goodput: 97, P99: 4}), // its p99 is the mean, and calls wait as long again
		Story(trio, "closed-late", Result{Goodput: 97, P99: 2.2}),
		Story(pair, "step", Result{Goodput: 98, P99: 1.4, False: 0.5}),
		Story(Sparse, "step", Result{Goodput: 94, P99: 2.3, False: 1}),
	} {
		t.Run(scenario.Title(), func(t *testing.T) {
			result := Sluice(scenario, 1, Adaptive, time.Second)
			assert.True(t, result.Meets(scenario.Target), "got  %v\nwant %v", result, scenario.Target)
		})
	}
}

func TestASystemRuleFindsTheSameLimit(t *testing.T) {
	step := Story(quick, "priority", Result{})
	assert.Equal(t, Sluice(step, 2, Adaptive, 0), Sluice(step, 2, core.Rules{System: []core.SystemRule{{Adaptive: true}}}, 0))
}

func TestAFleetHoldsItsTargetWithClocksASecondApart(t *testing.T) {
	if os.Getenv("CI") == "" {
		t.Skip("it plays a million calls; set CI to run it")
	}
	scenario := Story(Fleet, "long", Result{Goodput: 99, P99: 1.5})
	result := Sluice(scenario, 1, Adaptive, time.Second)
	assert.True(t, result.Meets(scenario.Target), "got %v", result)
}
