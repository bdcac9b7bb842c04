package core

import (
	"cmp"
	"time"
)

// A ParamFlowRule limits each distinct value of one argument apart, so that a
// hot user or product cannot take a whole resource.
type ParamFlowRule struct {
	Resource string
	Regex    bool    // Resource is a pattern for whole names; each match is limited apart
	ParamIdx int     // the argument's position; -1 is the last
	ParamKey string  // a named argument, tried before ParamIdx
	Count    float64 // the limit for each value; above 1 its fraction is dropped
	Grade    Measure

	Duration        time.Duration // the period that Count applies to; default 1 s
	Burst           int64         // a value's bucket holds Count+Burst
	Behavior        Behavior
	MaxQueueingTime time.Duration

	Exceptions []ParamException // of two for one value, the later wins
	Capacity   int              // values remembered; 0 chooses by Duration

	ClusterMode bool
	Cluster     ClusterConfig

	LimitApp string // as in Java, it only tells rules apart: each applies to all callers
	Mode     Mode
	Extra    string
}

// A ParamException gives one value a limit of its own.
type ParamException struct {
	Value Value
	Count int64
	Extra string
}

// WithDefaults returns the rule with each unset field at its default.
func (r ParamFlowRule) WithDefaults() ParamFlowRule {
	r.LimitApp = cmp.Or(r.LimitApp, AllCallers)
	r.Duration = cmp.Or(r.Duration, time.Second)
	r.Cluster.setDefaults()
	return r
}
