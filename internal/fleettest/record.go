package fleettest

import (
	"slices"
	"time"
)

// A Count sums up calls that began and ended between two bucket boundaries.
type Count struct {
	From, To                         time.Duration
	Calls, Passed, Fallbacks, Waited int64
	PassedAlone                      int64 // of Passed, those that were fallbacks
	LongestWait                      time.Duration
}

// Refused returns the part of the calls that did not pass.
func (c Count) Refused() float64 { return float64(c.Calls-c.Passed) / float64(c.Calls) }

// A Record is what became of the calls of an instance or a fleet.
type Record struct {
	Counts []Count
	Stall  time.Duration // the longest that the machine held up the load
}

// Merge returns the record of a fleet.
func Merge(records []Record) (fleet Record) {
	for _, r := range records {
		fleet.Counts = append(fleet.Counts, r.Counts...)
		fleet.Stall = max(fleet.Stall, r.Stall)
	}
	return fleet
}

// Shared returns the record as if no call had passed by a fallback.
func (r Record) Shared() Record {
	r.Counts = slices.Clone(r.Counts)
	for i := range r.Counts {
		r.Counts[i].Passed -= r.Counts[i].PassedAlone
	}
	return r
}

// Begun sums the calls that began in the buckets from one time to another.
func (r Record) Begun(from, to time.Duration) Count {
	return r.sum(func(c Count) bool { return from <= c.From && c.From < to })
}

// Fullest returns the most calls passed in any window of whole buckets between
// two times. A call counts in the windows that hold it from beginning to end:
// its verdict was given somewhere in between.
func (r Record) Fullest(from, to, window, bucket time.Duration) (passed int64) {
	for start := from; start+window <= to; start += bucket {
		passed = max(passed, r.sum(func(c Count) bool { return start <= c.From && c.To <= start+window }).Passed)
	}
	return passed
}

func (r Record) sum(include func(Count) bool) (sum Count) {
	for _, c := range r.Counts {
		if include(c) {
			sum.Calls += c.Calls
			sum.Passed += c.Passed
			sum.Fallbacks += c.Fallbacks
			sum.Waited += c.Waited
			sum.LongestWait = max(sum.LongestWait, c.LongestWait)
		}
	}
	return sum
}
