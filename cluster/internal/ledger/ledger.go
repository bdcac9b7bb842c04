// Package ledger is the part of a shared limit that lives in Redis: the keys,
// the scripts, and the messages that an instance exchanges with them.
package ledger

import "time"

// Span is how many buckets can hold a lease at once: Redis's current bucket
// and those after it.
const Span = 3

// MaxTokens is the largest limit. Lua's numbers are doubles, which are exact up to it.
const MaxTokens = 1 << 53

// A Request settles and draws on one counter, in one atomic step.
type Request struct {
	Key string
	Window

	// Need is the tokens that calls are waiting for. They are charged to the
	// bucket in which the request arrives, unless fewer than Least are free.
	Need, Least int64

	// Leasing marks a busy instance. Unless the window is a quota's, it leaves a
	// few tokens free for as long as instances that do not lease are being refused.
	Leasing bool

	Entries []Entry

	// Known is the counter as the instance last saw it. If Redis has lost that
	// counter, these charges are put back before anything else is done. When
	// several instances put back the same bucket, the highest count stands.
	Known Counter

	// Clear empties the counter first, in such a way that nobody puts it back.
	Clear bool

	// Places makes this a request about calls in flight. Of the fields above only
	// Key, Limit, Need and Least then apply.
	Places *Places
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

	// Spent is charged whether or not it fits: it was spent in an outage, or its
	// cost was known only afterwards. A negative amount is taken off this bucket
	// and, as far as need be, off those before it.
	Spent int64
}

// Places sets how many places one instance holds under a limit on calls in
// flight. The number replaces the last one, so a request is safe to repeat.
type Places struct {
	Holder string
	Keep   int64         // places that the instance holds on to, whether or not they fit
	Spare  int64         // places for calls to come, granted only out of plenty
	TTL    time.Duration // after which the places are free, unless they are renewed
}

// A Reply answers a Request. Its arrays start at the bucket that holds Now.
// For places only their first elements are used.
type Reply struct {
	Now      time.Duration // Redis's clock, since the Unix epoch
	Granted  int64         // of Need
	Leased   [Span]int64
	Room     [Span]int64 // what the instance could still have had
	Counter  Counter     // after the request; replies may share its memory
	Restored bool        // some of the request's Known charges were put back
}

// A Counter is what the whole fleet has been charged under one key.
type Counter struct {
	// Generation is chosen anew whenever Redis creates the key, which is how an
	// instance can tell that the counter it knew is gone. It is 0 in a counter that
	// was cleared, or written by the first release; those never count as lost.
	Generation int64
	Charges    []Charge // oldest first
}

// A Charge is a number of tokens at a time on Redis's clock. Since it names no
// bucket, it keeps its meaning when an edit changes the window.
type Charge struct {
	At     time.Duration
	Tokens int64
}

// A Presence keeps an instance's members in the fleet for a while.
type Presence struct {
	Key      string
	Instance string
	Members  int // 0 leaves the fleet
	Previous int // the most that Redis may still hold for the instance
	TTL      time.Duration
	Memory   time.Duration // how long a member that has expired counts as missing
}

// A Census answers a Presence.
type Census struct {
	Size    int // the members present, the instance's own included
	Joined  int // how many of its own were not present before
	Missing int // members that expired without leaving, and that no new one has replaced
}
