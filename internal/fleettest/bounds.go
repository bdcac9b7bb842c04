package fleettest

import (
	"errors"
	"fmt"
	"time"
)

// The promised bounds, for a rule with a window of one second.
const (
	longestWait = 50 * time.Millisecond
	recovery    = 3 * time.Second
)

// A Pattern is a shape of traffic, relative to a limit.
type Pattern struct {
	Name   string
	Demand float64 // as a multiple of the limit
	Moving bool    // nine tenths of it is on one instance, and moves
}

// Patterns are those that the bounds are stated for.
var Patterns = []Pattern{
	{Name: "twice the limit", Demand: 2},
	{Name: "twice the limit, moving", Demand: 2, Moving: true},
	{Name: "below the limit", Demand: 0.8},
}

// Shape returns the load with the pattern's traffic.
func (p Pattern) Shape(load Load, limit int64) Load {
	load.Rate = p.Demand * float64(limit)
	load.Poisson = limit >= 1000 // with ten calls a second, chance alone would decide
	if p.Moving {
		load.Shares, load.Move = Skewed(load.Instances), 1370*time.Millisecond
	}
	return load
}

// A Run is a load on a limit of so many calls a second, and each instance's record.
type Run struct {
	Load
	Limit   int64
	Records []Record
}

// Fleet returns the record of the whole fleet.
func (r Run) Fleet() Record { return Merge(r.Records) }

// Steady sums the fleet's calls after the first second, in which a window fills.
func (r Run) Steady() Count { return r.Fleet().Begun(r.Start+time.Second, r.End) }

// Use returns the part of the limit that was used after the first second.
func (r Run) Use() float64 {
	return float64(r.Steady().Passed) / float64(r.Limit) / (r.End - r.Start - time.Second).Seconds()
}

// Fullest returns the most that any window between two times admitted.
func (r Run) Fullest(from, to time.Duration) int64 {
	return r.Fleet().Fullest(from, to, time.Second, r.Bucket)
}

// CheckLimit reports a window between two times that admitted more than a
// multiple of the limit.
func (r Run) CheckLimit(from, to time.Duration, multiple float64) error {
	if fullest := r.Fullest(from, to); float64(fullest) > multiple*float64(r.Limit) {
		return fmt.Errorf("between %v and %v a window admitted %d, over %g times the limit of %d",
			from-r.Start, to-r.Start, fullest, multiple, r.Limit)
	}
	return nil
}

// CheckService reports a limit that went unused, calls refused for no reason,
// and instances that starved.
func (r Run) CheckService() error {
	if r.Rate < float64(r.Limit) {
		if refused := r.Steady().Refused(); r.Limit >= 1000 && refused >= 0.001 {
			return fmt.Errorf("%.2f%% of calls were refused below the limit", 100*refused)
		}
		return nil
	}

	var errs []error
	leastUse, leastLuck := 0.98, 0.5
	if r.Limit <= 10 {
		leastUse, leastLuck = 0.95, 0
	}
	if r.Use() < leastUse {
		errs = append(errs, fmt.Errorf("only %.1f%% of the limit was used", 100*r.Use()))
	}
	for i := range r.Records {
		if passed, fair := r.Fairness(i); fair >= 3 && passed <= leastLuck*fair {
			errs = append(errs, fmt.Errorf("instance %d starved: %.0f calls passed, where an even chance gives %.0f", i, passed, fair))
		}
	}
	return errors.Join(errs...)
}

// Fairness returns how many of an instance's calls passed, and how many would
// have if all the calls of a bucket had the same chance.
func (r Run) Fairness(instance int) (passed, fair float64) {
	fleet := r.Fleet()
	for at := r.Start; at < r.End; at += r.Bucket {
		if own := r.Records[instance].Begun(at, at+r.Bucket); own.Calls > 0 {
			passed += float64(own.Passed)
			fair += float64(own.Calls) * (1 - fleet.Begun(at, at+r.Bucket).Refused())
		}
	}
	return passed, fair
}

// An Outage is when Redis became unreachable and when it was back, on bucket boundaries.
// For a flush the two are the same.
type Outage struct{ From, To time.Duration }

// CheckOutageLimits reports windows that admitted too much around an outage.
func (r Run) CheckOutageLimits(o Outage) error {
	return errors.Join(
		r.CheckLimit(r.Start, r.End, 2),
		r.CheckLimit(o.From+3*r.Bucket, o.To, 1.1), // by then every lease has expired
	)
}

// CheckOutageService reports calls that waited too long or too late in an
// outage, a share that went unused, and a slow recovery.
func (r Run) CheckOutageService(o Outage) error {
	var errs []error
	fleet := r.Fleet()
	if wait := fleet.Begun(r.Start, r.End).LongestWait; wait > longestWait+fleet.Stall {
		errs = append(errs, fmt.Errorf("a call waited %v", wait))
	}
	for i, record := range r.Records {
		// From the bucket after an instance's first fallback, nothing may wait.
		known := o.From
		for known < o.To && record.Begun(o.From, known).Fallbacks == 0 {
			known += r.Bucket
		}
		if late := record.Begun(known+r.Bucket, o.To).Waited; late > 0 {
			errs = append(errs, fmt.Errorf("%d calls on instance %d waited after the first timeout", late, i))
		}
	}
	if length := o.To - o.From; length >= 2*time.Second && r.Limit >= 1000 {
		if use := float64(fleet.Begun(o.From, o.To).Passed) / float64(r.Limit) / length.Seconds(); use < 0.8 {
			errs = append(errs, fmt.Errorf("only %.0f%% of the limit was used in the outage", 100*use))
		}
	}
	if after := fleet.Begun(o.To+recovery, r.End); after.Calls == 0 || after.Fallbacks > 0 {
		errs = append(errs, fmt.Errorf("%d of %d calls fell back over %v after Redis returned", after.Fallbacks, after.Calls, recovery))
	}
	return errors.Join(append(errs, r.CheckLimit(o.To+recovery-time.Second/2, r.End, 1))...)
}

// Resumed returns how long after an outage the last fallback came, in whole buckets.
func (r Run) Resumed(o Outage) time.Duration {
	at, fleet := o.To, r.Fleet()
	for fleet.Begun(at, r.End).Fallbacks > 0 {
		at += r.Bucket
	}
	return at - o.To
}
