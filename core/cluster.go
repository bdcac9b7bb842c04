package core

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"
)

// A Cluster holds limits across a fleet. Package cluster provides one on Redis. Its
// methods must be safe for concurrent use.
type Cluster interface {
	// Share starts sharing a limit, without waiting for the network. When a rule
	// changes, the engine asks for the new budget before it releases the old.
	Share(SharedLimit) Budget
	Health() ClusterHealth
}

// A Budget is one instance's access to one shared limit. Its methods must not keep
// values, and must still answer after Release. Only Take may wait for the network.
type Budget interface {
	// TryTake spends n tokens; if the limit is PerValue, n for each of the values or none
	// at all. It runs under the engine's locks. If only the shared store can decide, it spends
	// nothing and reports false.
	TryTake(n int64, values []Value) (grant Grant, decided bool)
	// Take is TryTake that may wait for a round trip, but not beyond ctx.
	Take(ctx context.Context, n int64, values []Value) Grant
	// Refund gives back what was granted, because another rule has refused the call
	// or, under a limit on calls in flight, because the call has ended.
	Refund(n int64, values []Value, grant Grant)
	// Charge spends n tokens even if they are not there.
	Charge(n int64, values []Value)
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
	if k := kindNamed(rule.Kind()); k != nil {
		if shared, ok := k.normal(rule).(shareable); ok {
			return shared.sharedLimit()
		}
	}
	return SharedLimit{}, false
}

// A shareable rule is of a kind that a cluster can hold.
type shareable interface {
	sharedLimit() (limit SharedLimit, wanted bool)
}

// ClusterConfig says how a rule in cluster mode is shared.
type ClusterConfig struct {
	FlowID       int64         // names the shared counter; above 0
	Global       bool          // Count is the fleet's total, not an average per instance
	PassWhenDown bool          // in an outage let all through, instead of enforcing a share
	SampleCount  int           // buckets in the window; default 10
	Window       time.Duration // default 1 s, or the rule's period if that is longer; at 10 s, "5 a second" is 50 in 10 s

	// Settings of Java's token server for limits on calls in flight. Sluice keeps
	// them only to write them back.
	ResourceTimeout, ClientOfflineTime             time.Duration // default 2 s
	ResourceTimeoutStrategy, AcquireRefuseStrategy int
}

func (c *ClusterConfig) setDefaults() {
	c.SampleCount = cmp.Or(c.SampleCount, 10)
	c.Window = cmp.Or(c.Window, time.Second)
}

// inWindow returns a shared rule's limit as the fleet enforces it: for a whole window.
func (c ClusterConfig) inWindow(count float64, grade Measure, period time.Duration) (float64, time.Duration) {
	window := c.Window
	if window == time.Second {
		window = max(window, period)
	}
	if grade == InFlight || window == period {
		return count, period
	}
	if count *= window.Seconds() / period.Seconds(); count >= 1 {
		count = math.Floor(count + 1e-9) // the margin saves a token that rounding took: 0.29 × 100 is 28.999…
	}
	return count, window
}

func (c ClusterConfig) describe() string {
	scope, outage := " per instance, pooled across the fleet", "in an outage each instance keeps to its share"
	if c.Global {
		scope = " across the fleet"
	}
	if c.PassWhenDown {
		outage = "in an outage all pass"
	}
	if c.FlowID == 0 {
		return scope + " (" + outage + ")"
	}
	return fmt.Sprintf("%s (flow ID %d; %s)", scope, c.FlowID, outage)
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
