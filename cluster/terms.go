package cluster

import (
	"math"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

const (
	// maxBuckets bounds the work of one request in Redis.
	maxBuckets = 100
	// maxLimit keeps sums of counts exact in Lua, whose numbers are doubles.
	maxLimit = 1 << 50
	// maxWindow keeps the window of a vanishing rate within time.Duration.
	maxWindow = 10 * 365 * 24 * time.Hour
)

// terms are a rule's limit in the ledger's words.
type terms struct {
	width   time.Duration
	buckets int64
	holds   float64 // tokens a window, for the fleet or for each member
	global  bool
}

func newTerms(perSecond float64, config core.ClusterConfig) terms {
	window := config.Window
	t := terms{buckets: int64(config.SampleCount), holds: perSecond * window.Seconds(), global: config.Global}
	if 0 < t.holds && t.holds < 1 {
		// The window would refuse everything. Stretch it to hold one token.
		window, t.holds = time.Duration(min(float64(window)/t.holds, float64(maxWindow))), 1
	}
	t.width = time.Duration(ceilDiv(int64(window), t.buckets*int64(time.Millisecond))) * time.Millisecond

	// Merge buckets so that every window of the rule lies inside one of ours.
	if merged := ceilDiv(t.buckets, maxBuckets); merged > 1 {
		t.width, t.buckets = t.width*time.Duration(merged), ceilDiv(t.buckets-1, merged)+1
	}
	return t
}

// window returns the limit of a fleet.
func (t terms) window(fleetSize int64) ledger.Window {
	holds := t.holds
	if !t.global {
		holds *= float64(max(fleetSize, 1))
	}
	// The margin saves a token that rounding took: 0.29 × 100 is 28.999….
	return ledger.Window{Width: t.width, Buckets: t.buckets, Limit: int64(math.Floor(min(holds+1e-9, maxLimit)))}
}

// share returns the tokens a window that fall to some members of a fleet.
func (t terms) share(members, fleetSize int64) float64 {
	members = max(members, 1)
	fleetSize = max(fleetSize, members)
	return float64(t.window(fleetSize).Limit) * float64(members) / float64(fleetSize)
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
