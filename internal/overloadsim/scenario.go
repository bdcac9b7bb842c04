package overloadsim

import (
	"math"
	"time"
)

// A Shape is the size and speed of a service.
type Shape struct {
	Name      string
	Workers   int
	Mean      time.Duration // service time
	Deadline  time.Duration
	Instances int // that share the workers, each behind its own guard; default 1
}

// The shapes of the benchmark.
var (
	Main   = Shape{"main", 40, 40 * time.Millisecond, time.Second, 1}
	Small  = Shape{"small", 8, 20 * time.Millisecond, 500 * time.Millisecond, 1}
	Large  = Shape{"large", 300, 150 * time.Millisecond, 3 * time.Second, 1}
	Sparse = Shape{"sparse", 4, 200 * time.Millisecond, 5 * time.Second, 1}
	Fleet  = Shape{"fleet", 160, 160 * time.Millisecond, 4 * time.Second, 8}
)

// capacity is in calls a second.
func (s Shape) capacity() float64 { return float64(s.Workers) / s.Mean.Seconds() }

// Conditions are factors on a shape's capacity, workers and service time.
type Conditions struct{ Load, Workers, Slowness float64 }

// A Span is the seconds from From up to, and without, To.
type Span struct{ From, To int }

// A Scenario is a service, and what happens to it.
type Scenario struct {
	Shape
	Story   string
	Seconds int
	At      func(second float64) Conditions

	Critical float64 // the share of calls that are
	Bimodal  bool    // nine calls in ten take a fourth of the time, and the tenth 7.75 times
	Thrashes bool    // a queue slows the workers, by up to half

	Constant bool // every call takes the mean time
	// Clients, if not 0, is how many callers there are. Each has one call at a time,
	// so a backlog slows them down and stops growing.
	Clients   int
	Unguarded time.Duration // how long calls go past the guard at first

	Measured Span
	Calm     Span // where no call should be refused
	Target   Result
}

// Title names the scenario, as in "main/step".
func (s Scenario) Title() string { return s.Name + "/" + s.Story }

func (s Scenario) unloadedP99(second float64) float64 {
	p99 := math.Exp(0.5*2.326 - 0.125)
	if s.Constant {
		p99 = 1
	} else if s.Bimodal {
		p99 = 7.75 * math.Exp(0.5*1.282-0.125)
	}
	return p99 * s.Mean.Seconds() * s.At(second).Slowness
}

// during returns conditions that hold from second 60 until the second given, with a steady load around them.
func during(load float64, until float64, changed Conditions) func(float64) Conditions {
	return func(second float64) Conditions {
		if second >= 60 && second < until {
			return changed
		}
		return Conditions{load, 1, 1}
	}
}

func steady(load float64) func(float64) Conditions { return during(load, 0, Conditions{}) }

// Stories returns every scenario for a service of that shape. The targets are those for [Main].
func Stories(shape Shape) []Scenario {
	step := during(0.5, 120, Conditions{3, 1, 1})
	ramp := func(second float64) Conditions { return Conditions{0.7 + 0.5*second/300, 1, 1} }
	minute, after := Span{60, 120}, Span{121, 150}
	patient := shape
	patient.Deadline *= 2
	return []Scenario{
		{Shape: shape, Story: "step", Seconds: 150, At: step, Measured: minute, Calm: after, Target: Result{99, 1.2, 2, 0.1}},
		{Shape: shape, Story: "halved", Seconds: 150, At: during(0.8, 120, Conditions{0.8, 0.5, 1}), Measured: minute, Calm: after, Target: Result{98, 1.6, 3, 0.1}},
		{Shape: shape, Story: "slowed", Seconds: 150, At: during(0.8, 120, Conditions{0.8, 1, 2}), Measured: minute, Calm: after, Target: Result{98, 1.35, 3, 0.1}},
		{Shape: shape, Story: "cold", Seconds: 60, At: steady(3), Measured: Span{0, 60}, Target: Result{99, 1.2, 2, 0}},
		{Shape: patient, Story: "bimodal", Seconds: 120, At: steady(0.7), Bimodal: true, Measured: minute, Calm: minute, Target: Result{False: 0.05}},
		{Shape: shape, Story: "shift", Seconds: 120, At: during(0.7, 120, Conditions{0.7, 3, 3}), Measured: minute, Calm: minute, Target: Result{False: 0.1}},
		{Shape: shape, Story: "priority", Seconds: 120, At: step, Critical: 0.2, Measured: minute, Target: Result{Goodput: 99.9, P99: 1.25}},
		{Shape: shape, Story: "thrash", Seconds: 120, At: step, Thrashes: true, Measured: minute, Target: Result{93, 1.3, 3, 0}},
		{Shape: shape, Story: "long", Seconds: 660, At: during(0.5, 660, Conditions{1.5, 1, 1}), Measured: Span{600, 660}, Target: Result{Goodput: 99, P99: 1.2}},
		{Shape: shape, Story: "calm", Seconds: 30, At: steady(0.7), Measured: Span{0, 30}, Calm: Span{0, 30}, Target: Result{False: 0.5}},
		{Shape: shape, Story: "ramp", Seconds: 300, At: ramp, Measured: Span{180, 300}, Target: Result{Goodput: 98.5, P99: 1.6}},
	}
}

// Backlogs returns scenarios in which the guard never sees the service without a backlog.
func Backlogs(shape Shape) []Scenario {
	patient := shape
	patient.Deadline = time.Hour
	late, minute, clients := 5*time.Second, Span{60, 120}, 18*shape.Workers
	return []Scenario{
		{Shape: shape, Story: "late", Seconds: 120, At: steady(3), Unguarded: late, Measured: minute},
		{Shape: patient, Story: "late-patient", Seconds: 120, At: steady(1.5), Unguarded: late, Measured: minute},
		{Shape: patient, Story: "closed", Seconds: 120, At: steady(3), Clients: clients, Constant: true, Measured: minute},
		{Shape: patient, Story: "closed-late", Seconds: 120, At: steady(3), Clients: clients, Unguarded: late, Measured: minute},
		{Shape: shape, Story: "constant-calm", Seconds: 30, At: steady(0.7), Constant: true, Measured: Span{0, 30}, Calm: Span{0, 30}},
	}
}

// Story returns one of [Stories] or [Backlogs], with another target.
func Story(shape Shape, story string, target Result) Scenario {
	for _, s := range append(Stories(shape), Backlogs(shape)...) {
		if s.Story == story {
			s.Target = target
			return s
		}
	}
	panic("no story is called " + story)
}

// Benchmark returns the scenarios that have targets.
func Benchmark() []Scenario {
	return append(Stories(Main),
		Story(Small, "step", Result{Goodput: 98, P99: 1.35, False: 0.1}),
		Story(Large, "step", Result{Goodput: 98.5, P99: 1.2, False: 0.1}),
		Story(Sparse, "step", Result{Goodput: 94, P99: 2.3, False: 1}),
		Story(Fleet, "long", Result{Goodput: 99, P99: 1.5}),
	)
}
