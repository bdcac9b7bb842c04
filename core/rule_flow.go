package core

import (
	"cmp"
	"time"
)

// Measure is what a limit counts.
type Measure uint8

// The measures of flow, hot-parameter and gateway rules.
const (
	Rate     Measure = iota // calls admitted per period
	InFlight                // calls that have entered and not yet exited
)

// Behavior is how a rate limit treats the traffic that reaches it.
type Behavior uint8

// The behaviours. Hot-parameter and gateway rules treat all but Queue as Reject.
const (
	Reject      Behavior = iota // refuse what is over the limit
	WarmUp                      // start at a part of the limit and rise to it
	Queue                       // space calls evenly, making them wait
	WarmUpQueue                 // queue at the rate that warm-up allows
)

// Strategy is whose traffic a flow rule measures.
type Strategy uint8

// The strategies of a flow rule.
const (
	Direct  Strategy = iota // the resource's own
	Related                 // that of RefResource
	Chain                   // the resource's calls that came through the entrance RefResource
)

// Values of [FlowRule.LimitApp] that name no single caller.
const (
	AllCallers   = "default" // every call, counted together
	OtherCallers = "other"   // each caller that no flow rule of the resource names, counted apart
)

// DefaultEntrance is the entrance of a call that names none.
const DefaultEntrance = "sentinel_default_context"

// A FlowRule limits a resource's calls per second, or its calls in flight.
// Resource and Count are enough for a rate limit.
type FlowRule struct {
	Resource string
	Regex    bool    // Resource is a pattern for whole names; each match is limited apart
	Count    float64 // the limit; 0 refuses everything
	Grade    Measure
	LimitApp string // a caller's name, OtherCallers, or by default AllCallers

	Strategy    Strategy
	RefResource string // for Related and Chain

	Behavior        Behavior
	WarmUpPeriod    time.Duration // default 10 s
	ColdFactor      int           // a cold resource gets Count/ColdFactor; default 3
	MaxQueueingTime time.Duration // 0 paces calls without making any wait

	StatInterval time.Duration // the period that Count applies to; default 1 s
	Memory       MemoryLimit   // if not zero, replaces Count

	ClusterMode bool
	Cluster     ClusterConfig

	Mode  Mode
	Extra string
}

// A MemoryLimit slides a limit from LowUsageCount down to HighUsageCount as the
// process's resident memory grows from LowWaterMark to HighWaterMark bytes.
type MemoryLimit struct {
	LowUsageCount, HighUsageCount int64
	LowWaterMark, HighWaterMark   int64
}

// ClusterConfig says how a rule in cluster mode is shared.
type ClusterConfig struct {
	FlowID       int64         // names the shared counter; above 0
	Global       bool          // Count is the fleet's total, not an average per instance
	PassWhenDown bool          // in an outage let all through, instead of enforcing a share
	SampleCount  int           // buckets in the window; default 10
	Window       time.Duration // default 1 s; it holds Count for each second of its length

	// Settings of Java's token server for limits on calls in flight. Sluice
	// enforces such limits locally, and keeps these only to write them back.
	ResourceTimeout, ClientOfflineTime             time.Duration // default 2 s
	ResourceTimeoutStrategy, AcquireRefuseStrategy int
}

// WithDefaults returns the rule with each unset field at its default.
func (r FlowRule) WithDefaults() FlowRule {
	r.setDefaults()
	return r
}

func (r *FlowRule) setDefaults() {
	r.LimitApp = cmp.Or(r.LimitApp, AllCallers)
	r.WarmUpPeriod = cmp.Or(r.WarmUpPeriod, 10*time.Second)
	r.ColdFactor = cmp.Or(r.ColdFactor, 3)
	r.StatInterval = cmp.Or(r.StatInterval, time.Second)
	r.Cluster.setDefaults()
	r.Cluster.ResourceTimeout = cmp.Or(r.Cluster.ResourceTimeout, 2*time.Second)
	r.Cluster.ClientOfflineTime = cmp.Or(r.Cluster.ClientOfflineTime, 2*time.Second)
}

func (c *ClusterConfig) setDefaults() {
	c.SampleCount = cmp.Or(c.SampleCount, 10)
	c.Window = cmp.Or(c.Window, time.Second)
}
