package core

import (
	"context"
	"time"
)

// A Cluster holds rules in cluster mode across a fleet. Package cluster
// provides one on Redis. Its methods must be safe for concurrent use.
type Cluster interface {
	// FlowBudget and ParamBudget start sharing a valid rule that has its
	// defaults filled in. They must not wait for the network. When a rule
	// changes, the engine asks for the new budget before it releases the old.
	FlowBudget(FlowRule) Budget
	ParamBudget(ParamFlowRule) Budget
	Health() ClusterHealth
}

// A Budget is one instance's access to one shared limit.
type Budget interface {
	// Take spends n tokens; under a hot-parameter rule, n for each of the
	// values, or none at all. It may wait for a round trip, but not beyond ctx.
	// It must not keep values, and must still answer after Release.
	Take(ctx context.Context, n int64, values []Value) Grant
	// Release says that the rule is no longer in force.
	Release()
}

// A Grant is a budget's answer.
type Grant struct {
	OK       bool
	Fallback bool // decided without the fleet, by the rule's setting for outages

	// Limit and Remaining are those of the value that has the least left. Remaining
	// is an estimate, taken after the call's own cost if that was granted.
	Limit, Remaining int64
	// Reset is the time until more is available. On a refusal it is the time until
	// the same call could pass, or 0 if it never can.
	Reset time.Duration

	// Receipt is the budget's own note of what it granted, for a refund.
	Receipt int64
}

// A SharedLimit is what a [Cluster] needs to know of a rule, whatever its kind.
// Which calls the rule applies to, and their values, is for the engine to work out.
type SharedLimit struct {
	// Kind and Config.FlowID name the fleet's counter. A rule without a flow ID has a
	// Name instead, which is the same in every process and may hold any text.
	Kind Kind
	Name string

	Resource string // for messages
	Grade    Measure
	Count    float64       // for each Period, or in flight
	Period   time.Duration // 0 for calls in flight
	Burst    int64         // how many more a value may spend after a quiet time

	// Strict means that no stretch of time as long as Period may hold more than
	// Count. A unit then comes back at most a tenth of Period late.
	Strict bool
	// Calendar, if set, gives the fixed period that an instant lies in, such as its
	// month. Period is then only the usual length of one.
	Calendar func(time.Time) (start, end time.Time)

	PerValue   bool            // each value has a counter of its own
	Exceptions map[Value]int64 // values with a Count of their own
	Capacity   int             // how many values to keep in memory; 0 is the default

	Config ClusterConfig
}

// SharedLimitOf returns what a valid rule asks a cluster to share, if anything.
func SharedLimitOf(rule Rule) (SharedLimit, bool) {
	switch r := rule.(type) {
	case FlowRule:
		r = r.WithDefaults()
		limit := SharedLimit{
			Kind: KindFlow, Resource: r.Resource, Grade: r.Grade, Count: r.Count,
			PerValue: r.LimitApp == OtherCallers && r.Strategy == Direct, Config: r.Cluster,
		}
		if r.Grade == Rate {
			limit.Period = r.StatInterval
		}
		return limit, r.ClusterMode
	case ParamFlowRule:
		r = r.WithDefaults()
		limit := SharedLimit{
			Kind: KindParamFlow, Resource: r.Resource, Grade: r.Grade, Count: r.Count,
			PerValue: true, Exceptions: map[Value]int64{}, Capacity: r.Capacity, Config: r.Cluster,
		}
		if r.Grade == Rate {
			limit.Period, limit.Burst = r.Duration, r.Burst
		}
		for _, e := range r.Exceptions {
			limit.Exceptions[e.Value] = e.Count
		}
		return limit, r.ClusterMode
	default:
		return SharedLimit{}, false
	}
}

// ClusterHealth is how an instance sees its fleet.
type ClusterHealth struct {
	Namespace  string
	Connected  bool
	Since      time.Time // when Connected last changed
	Err        error     // why it is not connected
	FleetSize  int       // last known
	RoundTrips int64     // to the shared store, since the start
	Fallbacks  int64     // verdicts given without it

	FleetAssumed bool  // FleetSize is a default, since the fleet has never been seen
	Outages      int64 // times that the shared store became unreachable
	Restored     int64 // counters that the store lost, and this instance put back
	Forgotten    int64 // live counts that this instance dropped for lack of room
}
