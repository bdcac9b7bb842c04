package core

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"time"
)

// KindDegrade is the kind of a [DegradeRule].
const KindDegrade Kind = "degrade"

// Trigger is what a circuit breaker watches.
type Trigger uint8

// The triggers of a circuit breaker.
const (
	SlowRatio  Trigger = iota // the share of calls slower than Count milliseconds
	ErrorRatio                // the share of calls that fail, against Count
	ErrorCount                // the number of calls that fail, against Count
)

// A DegradeRule is a circuit breaker. It opens when its measure is above the
// threshold, refuses calls for OpenFor, and then lets one probe decide.
type DegradeRule struct {
	Resource string
	Regex    bool // Resource is a pattern for whole names; each match has its own breaker
	Grade    Trigger
	Count    float64 // milliseconds, a ratio or a number, as Grade says

	SlowRatioThreshold float64       // for SlowRatio; at 0, one slow call is enough
	OpensAtThreshold   bool          // open at the threshold, not only above it
	MinRequests        int           // fewer calls in an interval never open it; default 5
	StatInterval       time.Duration // the counting period; default 1 s
	StatBuckets        int           // steps by which the period slides; 1 unless it divides StatInterval's milliseconds

	OpenFor time.Duration // required
	Probes  int           // good probes in a row that close it; default 1
	Timeout time.Duration // deadline for calls that Sluice runs itself; 0 is none

	LimitApp string // as in Java, it only tells rules apart: each applies to all callers
	Mode     Mode
	Extra    string
}

// WithDefaults returns the rule with each unset field at its default.
func (r DegradeRule) WithDefaults() DegradeRule {
	r.LimitApp = cmp.Or(r.LimitApp, AllCallers)
	r.MinRequests = cmp.Or(r.MinRequests, 5)
	r.StatInterval = cmp.Or(r.StatInterval, time.Second)
	r.StatBuckets = cmp.Or(r.StatBuckets, 1)
	r.Probes = cmp.Or(r.Probes, 1)
	return r
}

// Kind returns [KindDegrade].
func (DegradeRule) Kind() Kind { return KindDegrade }

// String explains the rule in a plain sentence.
func (r DegradeRule) String() string {
	r = r.WithDefaults()
	beyond := "more than "
	if r.OpensAtThreshold {
		beyond = "at least "
	}
	share := func(ratio float64) string {
		if ratio == 1 {
			return "all"
		}
		return beyond + percent(ratio) + " of"
	}
	var condition string
	switch r.Grade {
	case SlowRatio:
		condition = share(r.SlowRatioThreshold) + " its calls take over " + decimal(math.Round(r.Count)) + " ms"
	case ErrorRatio:
		condition = share(r.Count) + " its calls fail"
	default:
		condition = beyond + decimal(r.Count) + " of its calls fail"
	}

	s := fmt.Sprintf("%s is cut off for %s when %s within %s (given %s or more)", describeResource(r.Resource, r.Regex),
		describeTime(r.OpenFor), condition, describeTime(r.StatInterval), countOf(float64(r.MinRequests), "call"))
	if r.Probes > 1 {
		s += fmt.Sprintf(", until %d probes in a row succeed", r.Probes)
	}
	if r.Timeout > 0 {
		s += ", and its calls time out after " + describeTime(r.Timeout)
	}
	return s + r.Mode.describe()
}

// Faults is like [FlowRule.Faults].
func (r DegradeRule) Faults() []Fault { return r.check().faults }

func (r DegradeRule) check() checker {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.known("Grade", r.Grade <= ErrorCount)
	if r.Grade == ErrorRatio {
		c.ratio("Count", r.Count)
	} else {
		c.amount("Count", r.Count)
	}
	if r.Grade == SlowRatio || math.IsNaN(r.SlowRatioThreshold) {
		c.ratio("SlowRatioThreshold", r.SlowRatioThreshold)
	}
	c.between("MinRequests", int64(r.MinRequests), 1, maxSetting)
	c.period("StatInterval", r.StatInterval)
	c.between("StatBuckets", int64(r.StatBuckets), 1, maxBuckets)
	c.period("OpenFor", r.OpenFor)
	c.between("Probes", int64(r.Probes), 1, maxSetting)
	c.wait("Timeout", r.Timeout)
	return c
}

func (r DegradeRule) normal() DegradeRule { return r.WithDefaults() }

func (r DegradeRule) clone() DegradeRule { return r }

func (r DegradeRule) header() header {
	return header{resource: r.Resource, regex: r.Regex, mode: r.Mode, period: r.StatInterval}
}

func (r DegradeRule) identity(seed maphash.Seed) uint64 {
	r.Extra = ""
	return maphash.Comparable(seed, r)
}

func (r DegradeRule) subject(seed maphash.Seed) uint64 {
	return maphash.Comparable(seed, DegradeRule{Resource: r.Resource, Regex: r.Regex, Grade: r.Grade, LimitApp: r.LimitApp})
}

func (r DegradeRule) trips(bad, total int64) bool {
	measure, threshold := float64(bad), r.Count
	if r.Grade == SlowRatio {
		threshold = r.SlowRatioThreshold
	}
	if r.Grade != ErrorCount {
		measure /= float64(total)
	}
	// A ratio cannot be above 1, so there reaching it is enough.
	return measure > threshold || measure == threshold && (r.OpensAtThreshold || r.Grade != ErrorCount && threshold == 1)
}
