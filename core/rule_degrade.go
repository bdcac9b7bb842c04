package core

import (
	"cmp"
	"time"
)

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
