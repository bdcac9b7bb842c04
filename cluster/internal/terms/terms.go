// Package terms puts a shared limit in the ledger's words: the keys that it is
// counted under, and the window that it holds.
package terms

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

const (
	// maxBuckets bounds the work of one request in Redis.
	maxBuckets = 100
	// maxWindow keeps the window of a vanishing rate within time.Duration.
	maxWindow = 10 * 365 * day
	// strictBuckets cover a strict period. The window has one more, so that it
	// holds every stretch of that length, wherever in a bucket the stretch starts.
	strictBuckets = 10

	day = 24 * time.Hour
)

// Terms are a limit, ready to be counted. They are safe for concurrent use.
type Terms struct {
	core.SharedLimit
	calendar *calendar // nil unless the limit has one
}

// New returns the terms of a valid limit.
func New(limit core.SharedLimit) *Terms {
	t := &Terms{SharedLimit: limit}
	if limit.Calendar != nil {
		t.calendar = newCalendar(limit.Calendar)
	}
	return t
}

// CountOf returns the count that applies to a value.
func (t *Terms) CountOf(v core.Value) float64 {
	if exception, ok := t.Exceptions[v]; ok {
		return float64(exception)
	}
	return t.Count
}

// Key names the limit in Redis. Every release must arrive at the same name.
func (t *Terms) Key(namespace string) string {
	kind, id := string(t.Kind), strconv.FormatInt(t.Config.FlowID, 10)
	if t.Kind == core.KindParamFlow {
		kind = "param"
	}
	if t.Config.FlowID == 0 {
		sum := sha256.Sum256([]byte(t.Name))
		id = hex.EncodeToString(sum[:16])
	}
	key := ledger.RuleKey(namespace, kind, id)
	if t.Grade == core.InFlight {
		key += ":places"
	}
	return key
}

// Window returns the window that a count gives a fleet. For calls in flight, only
// its Limit is set.
func (t *Terms) Window(count float64, fleetSize int64) ledger.Window {
	w := ledger.Window{Width: t.Period, Buckets: 1, Quota: t.Kind == core.KindQuota}
	switch {
	case t.Grade == core.InFlight:
	case t.Strict:
		w.Width, w.Buckets = inMilliseconds(t.Period, strictBuckets), strictBuckets+1
	case t.calendar != nil:
		w.Width, w.Calendar = t.calendar.mean, t.calendar
	case !w.Quota:
		w.Width, w.Buckets, count = slidingWindow(count, t.Period, t.Config)
	}

	members := 1.0
	if !t.Config.Global {
		members = float64(max(fleetSize, 1))
	}
	// The margin saves a token that rounding took: 0.29 × 100 is 28.999….
	w.Limit = int64(math.Floor(min(count*members+1e-9, ledger.MaxTokens)))
	if w.Limit > 0 {
		w.Burst = int64(min(float64(t.Burst)*members, float64(ledger.MaxTokens-w.Limit)))
		w.Limit += w.Burst
	}
	return w
}

// slidingWindow returns the buckets of a rule in cluster mode, and what they hold.
func slidingWindow(count float64, period time.Duration, config core.ClusterConfig) (width time.Duration, buckets int64, holds float64) {
	length := config.Window
	if length == time.Second { // as by default, so the rule's own longer period counts
		length = max(length, period)
	}
	holds = count * (float64(length) / float64(period))
	if 0 < holds && holds < 1 {
		// The window would refuse everything. Stretch it to hold one token.
		length, holds = time.Duration(min(float64(length)/holds, float64(maxWindow))), 1
	}
	buckets = int64(config.SampleCount)
	width = inMilliseconds(length, buckets)

	// Merge buckets so that every window of the rule lies inside one of ours.
	if merged := ceilDiv(buckets, maxBuckets); merged > 1 {
		width, buckets = width*time.Duration(merged), ceilDiv(buckets-1, merged)+1
	}
	return width, buckets, holds
}

// inMilliseconds divides a length into parts, rounded up to whole milliseconds.
func inMilliseconds(length time.Duration, parts int64) time.Duration {
	return time.Duration(ceilDiv(int64(length), parts*int64(time.Millisecond))) * time.Millisecond
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
