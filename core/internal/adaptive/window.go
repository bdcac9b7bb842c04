package adaptive

import (
	"math"
	"time"
)

const (
	minWindow = int64(50 * time.Millisecond)

	// latencyFloor is the least that a mean latency is taken to be. Below it, changes
	// come from the scheduler and the garbage collector, and are not worth refusing a call for.
	latencyFloor = float64(2 * time.Millisecond)

	maxSpread = 4
)

// samples are sums over calls that have ended. Each call gives a pair: the calls that were
// in flight when it was admitted, and its latency.
type samples struct {
	n                   float64
	inFlight, inFlight2 float64 // the sum, and the sum of squares
	latency, latency2   float64
	product             float64
}

func (s *samples) add(inFlight, latency float64) {
	s.merge(&samples{1, inFlight, inFlight * inFlight, latency, latency * latency, inFlight * latency})
}

func (s *samples) merge(other *samples) {
	s.n += other.n
	s.inFlight += other.inFlight
	s.inFlight2 += other.inFlight2
	s.latency += other.latency
	s.latency2 += other.latency2
	s.product += other.product
}

func (s *samples) mean() point { return point{s.inFlight / s.n, max(latencyFloor, s.latency/s.n)} }

// spread returns the standard deviation of the latency as a share of its mean.
func (s *samples) spread() float64 {
	return min(maxSpread, relativeDeviation(s.n, s.latency, s.latency2)*min(1, s.latency/s.n/latencyFloor))
}

func relativeDeviation(n, sum, squares float64) float64 {
	return math.Sqrt(max(0, n*squares/(sum*sum)-1))
}

// slope returns by how many percent the latency was higher for each percent more calls in
// flight, and the standard error of that. It is about 1 if calls queue, and 0 if they do not.
func (s *samples) slope() (slope, stdErr float64) {
	variation := relativeDeviation(s.n, s.inFlight, s.inFlight2)
	if variation == 0 {
		return 0, math.Inf(1)
	}
	covariance := s.n*s.product/(s.inFlight*s.latency) - 1
	return covariance / (variation * variation), s.spread() / (variation * math.Sqrt(s.n))
}

// A point is a mean number of calls in flight, and the mean latency that came with it.
type point struct{ inFlight, latency float64 }

// throughput is in calls per nanosecond, by Little's law.
func (p point) throughput() float64 { return p.inFlight / p.latency }

// A window is what has happened since the controller's last decision.
type window struct {
	start                      int64
	arrivals, foundFull        int64
	succeeded, failed, overdue samples
	timeouts                   float64
}

func (w *window) noteArrival(room bool) {
	w.arrivals++
	if !room {
		w.foundFull++
	}
}

// A reading is a window as the controller sees it.
type reading struct {
	samples       // those that say something about load
	point   point // their mean

	now, inFlightNow int64
	elapsed          float64
	fullShare        float64 // of the arrivals, those that found no slot
	successes        float64
	timingOut        bool // many calls end because their callers stop waiting
}

// crowded reports whether the limit held back a good part of the calls.
func (r *reading) crowded() bool { return r.fullShare > 0.2 }

// read picks the samples that say something about load. Failures do if they are slow, as
// timeouts are: quick ones would make a broken service look idle. Overdue calls do if
// they are the majority: a few are hung, and would make a healthy service look slow.
func (w *window) read(now, inFlight int64, unloaded float64) reading {
	r := reading{
		samples: w.succeeded, now: now, inFlightNow: inFlight, elapsed: float64(now - w.start),
		fullShare: float64(w.foundFull) / float64(max(1, w.arrivals)), successes: w.succeeded.n,
	}
	if w.failed.n > 0 {
		usual := max(unloaded, latencyFloor)
		if r.n > 0 {
			usual = max(usual, r.mean().latency)
		}
		if w.failed.latency/w.failed.n > 0.8*usual {
			r.merge(&w.failed)
		}
	}
	if w.overdue.n > r.n {
		r.merge(&w.overdue)
	}
	if r.n > 0 {
		r.point = r.mean()
		r.timingOut = r.n > w.succeeded.n && w.timeouts > 0.4*(w.succeeded.n+w.failed.n+w.overdue.n)
	}
	return r
}
