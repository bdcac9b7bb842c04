// Package ledger is the part of a shared limit that lives in Redis: the keys,
// the scripts, and the messages that an instance exchanges with them.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"time"
)

// Span is how many buckets can hold a charge at once: Redis's current bucket
// and those after it.
const Span = 3

// A Window is a limit: any Buckets consecutive buckets hold at most Limit
// tokens. Bucket n starts at n × Width on Redis's clock.
type Window struct {
	Width   time.Duration // whole milliseconds
	Buckets int64
	Limit   int64
}

// Length is the time that the window covers.
func (w Window) Length() time.Duration { return w.Width * time.Duration(w.Buckets) }

// A Request settles and draws on one counter, in one atomic step.
type Request struct {
	Key string
	Window

	// Need is the tokens that calls are waiting for. They are charged to the
	// bucket in which the request arrives, unless fewer than Least are free.
	Need, Least int64

	// Leasing marks a busy instance. It leaves a few tokens free for as long
	// as instances that do not lease are being refused.
	Leasing bool

	Entries []Entry // at most one for each bucket
}

// An Entry is a request's business with one bucket.
//
// An instance knows Redis's clock only to within a round trip, so a token spent
// in the last moments of its bucket may really fall in the next. A leased token
// therefore counts in one more window than the others, until it is Cleared.
type Entry struct {
	Bucket  int64
	Unused  int64 // tokens given back
	Cleared int64 // leased tokens given back, or surely spent inside the bucket
	Want    int64 // a lease for expected calls, granted as far as there is room
	Spare   int64 // a lease for unexpected ones, granted only out of plenty
}

// A Reply answers a Request. Its arrays start at the bucket that holds Now.
type Reply struct {
	Now     time.Duration // Redis's clock, since the Unix epoch
	Granted int64         // of Need
	Leased  [Span]int64
	Room    [Span]int64 // what the instance could still have had
}

// A Presence keeps an instance's members in the fleet for a while.
type Presence struct {
	Key      string
	Instance string
	Members  int // 0 leaves the fleet
	Previous int // the most that Redis may still hold for the instance
	TTL      time.Duration
	Memory   time.Duration // how long a member that has lapsed counts as missing
}

// A Census answers a Presence.
type Census struct {
	Size    int // the members present, the instance's own included
	Joined  int // how many of its own were not present before
	Missing int // members that lapsed without leaving, and that no new one has replaced
}

// RuleKey names a rule's counter. The braces make it a Redis Cluster hash tag,
// so a key that extends it lives on the same node.
func RuleKey(namespace, kind string, flowID int64) string {
	return key(namespace, kind+":"+strconv.FormatInt(flowID, 10))
}

// ValueKey names the counter of one hot value, which it does not disclose.
func ValueKey(ruleKey string, value []byte) string {
	sum := sha256.Sum256(append([]byte(ruleKey), value...))
	return ruleKey + ":" + hex.EncodeToString(sum[:16])
}

// FleetKey names a namespace's set of members.
func FleetKey(namespace string) string { return key(namespace, "fleet") }

func key(namespace, name string) string {
	return "sluice:v1:{" + url.QueryEscape(namespace) + ":" + name + "}"
}
