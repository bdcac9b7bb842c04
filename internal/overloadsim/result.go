package overloadsim

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// A tally is the fate of some calls.
type tally struct {
	arrived, refused, timely int
	latencies                []float64 // of those admitted, in units of the unloaded p99
}

// A second is the calls that arrived in it.
type second struct{ normal, critical tally }

func (c *Call) tally() *tally {
	second := &c.sim.seconds[c.arrived/time.Second]
	if c.Critical {
		return &second.critical
	}
	return &second.normal
}

func (t *tally) add(other *tally) {
	t.arrived, t.refused, t.timely = t.arrived+other.arrived, t.refused+other.refused, t.timely+other.timely
	t.latencies = append(t.latencies, other.latencies...)
}

func (t *tally) p99() float64 {
	if len(t.latencies) == 0 {
		return math.Inf(1)
	}
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)*99/100]
}

// A Result is how a guard fared in a scenario's measured seconds, or how it must.
type Result struct {
	// Goodput is the calls answered in time, in percent of what the service could have
	// answered. If some calls are critical, it and P99 are for those alone.
	Goodput float64
	// P99 is for admitted calls, waiting included, in units of the service time's own p99.
	P99 float64
	// Recovery is the seconds until five in a row each have 90% goodput and a P99 of at most 2.
	Recovery float64
	// False is the percentage of calls refused in the seconds without overload.
	False float64
}

func (r Result) String() string {
	return fmt.Sprintf("goodput %5.1f%%  p99 %4.2f  recovery %3.0f s  false %5.2f%%", r.Goodput, r.P99, r.Recovery, r.False)
}

// Meets reports whether r is as good as target, in each figure that target does not leave at 0.
func (r Result) Meets(target Result) bool {
	within := func(got, most float64) bool { return most == 0 || got <= most }
	return r.Goodput >= target.Goodput && within(r.P99, target.P99) && within(r.Recovery, target.Recovery) && within(r.False, target.False)
}

// Median returns the median of each figure.
func Median(results []Result) Result {
	median := func(figure func(Result) float64) float64 {
		var values []float64
		for _, r := range results {
			values = append(values, figure(r))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return Result{
		median(func(r Result) float64 { return r.Goodput }), median(func(r Result) float64 { return r.P99 }),
		median(func(r Result) float64 { return r.Recovery }), median(func(r Result) float64 { return r.False }),
	}
}

func (s *Sim) result() Result {
	measured := s.scenario.Measured
	result := Result{Recovery: math.Inf(1)}
	result.Goodput, result.P99 = s.measure(measured)
	for i, good := measured.From, 0; i < measured.To; i++ {
		if goodput, p99 := s.measure(Span{i, i + 1}); goodput < 90 || p99 > 2 {
			good = 0
		} else if good++; good == 5 {
			result.Recovery = float64(i - 4 - measured.From)
			break
		}
	}
	var calm tally
	for _, second := range s.seconds[s.scenario.Calm.From:s.scenario.Calm.To] {
		calm.add(&second.normal)
		calm.add(&second.critical)
	}
	result.False = 100 * float64(calm.refused) / float64(max(1, calm.arrived))
	return result
}

func (s *Sim) measure(span Span) (goodput, p99 float64) {
	var (
		all      tally
		possible float64
	)
	for i := span.From; i < span.To; i++ {
		t, now := &s.seconds[i].normal, s.scenario.At(float64(i))
		if s.scenario.Critical > 0 {
			t = &s.seconds[i].critical
		}
		all.add(t)
		possible += min(float64(t.arrived), s.scenario.capacity()*now.Workers/now.Slowness)
	}
	return 100 * float64(all.timely) / possible, all.p99()
}
