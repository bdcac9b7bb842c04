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
	OK        bool
	Fallback  bool  // decided without the fleet, by the rule's setting for outages
	Remaining int64 // an estimate of the tokens left in the window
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
}
