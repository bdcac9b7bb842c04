// Package lease is one instance's side of a shared limit: the tokens that it
// holds, what it asks Redis for, and its share when Redis is unreachable. It does no
// I/O and reads no clock; times are offsets on any monotonic clock.
package lease

import (
	"math"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

// An Outcome is what an account can say of a call by itself.
type Outcome uint8

// The outcomes.
const (
	Unknown Outcome = iota // only Redis can tell
	Spent
	Refused // Redis has lately said that there is no room
)

// A Receipt says where tokens came from, so that they can be put back.
type Receipt struct {
	Bucket int64
	OnTime bool          // surely inside the bucket, not in its last moments
	Until  time.Duration // when they expire, or stop being on time
}

// A slot is what an account holds and knows of one bucket.
type slot struct {
	bucket  int64
	held    int64
	cleared int64 // spent on time, and not yet reported
	room    int64 // in Redis, when it last said
	short   bool  // Redis granted less than was wanted
}

// An Account is one instance's dealings with one counter. Set its Window and
// call Start before use. It is not safe for concurrent use.
type Account struct {
	Window    ledger.Window
	FleetSize int64

	period time.Duration
	clock  Clock
	demand demand
	rtt    time.Duration

	slots      [ledger.Span + 1]slot // by bucket number, in a ring
	owed       []ledger.Entry        // settlements for the next request
	freshUntil time.Duration         // when the slots' room is too old to refuse by
	tightUntil time.Duration         // until when the limit counts as used up
	busySince  time.Duration         // the last request before the account was busy
	lowWater   int64                 // with more in hand, no top-up is due
	charges    []ledger.Charge       // of the whole fleet, at the last reply
	moreAt     time.Duration         // when the oldest of them leaves the window
	ample      bool                  // most of the limit was free at the last reply
	leasing    int                   // requests for a lease on their way
}

// Start begins the account's record of demand.
func (a *Account) Start(now time.Duration) {
	a.period = min(max(min(a.Window.Width, a.Window.Length()/10), minPeriod), maxPeriod)
	a.demand.at = now
}

// Period is the longest time between the renewals of a busy account.
func (a *Account) Period() time.Duration { return a.period }

// Count records demand, whatever became of the calls.
func (a *Account) Count(calls, tokens int64) {
	a.demand.calls += calls
	a.demand.tokens = min(a.demand.tokens+min(tokens, maxTokens), maxTokens)
}

// Check says what would become of a call for n tokens.
func (a *Account) Check(now time.Duration, n int64) Outcome {
	switch s := a.current(now); {
	case n > a.Window.Limit:
		return Refused
	case s == nil:
		return Unknown
	case n <= s.held && a.clock.spread() < a.Window.Width:
		return Spent
	case now >= a.freshUntil:
		return Unknown
	case n > s.held+s.room:
		return Refused
	case n <= a.lowWater && now < a.tightUntil && a.rtt > a.period/20:
		// What room there is will go to this top-up or another instance's, and
		// to wait for a distant Redis would only slow the call down.
		return Refused
	default:
		return Unknown
	}
}

// Spend takes n tokens that Check has found in hand.
func (a *Account) Spend(now time.Duration, n int64) Receipt {
	s := a.current(now)
	s.held -= n
	end := a.Window.Start(s.bucket+1) - a.clock.low
	if edge := end - a.clock.spread(); now < edge {
		s.cleared += n
		return Receipt{Bucket: s.bucket, OnTime: true, Until: edge}
	}
	return Receipt{Bucket: s.bucket, Until: end}
}

// RefusesUntil returns how long a refusal stands, unless a reply comes first.
func (a *Account) RefusesUntil(now time.Duration) time.Duration {
	return min(a.bucketEnd(now), a.freshUntil)
}

// Invalidate stops refusals until Redis has spoken again.
func (a *Account) Invalidate() { a.freshUntil = 0 }

// Expect notes that n tokens are about to be charged in Redis, so that no more
// calls wait than there is room for.
func (a *Account) Expect(now time.Duration, n int64) {
	if s := a.current(now); s != nil {
		s.room = max(0, s.room-n)
	}
}

// Overdraw notes that n tokens are about to be charged in Redis whether or not
// they fit. What the window has no room for comes out of the lease.
func (a *Account) Overdraw(now time.Duration, n int64) {
	if s := a.current(now); s != nil {
		a.settle(s, max(0, s.held-max(0, n-s.room)))
		s.room = max(0, s.room-n)
		a.charges = with(&a.Window, a.charges, now+a.clock.low, n)
	}
}

// Restore undoes part of a Spend that no request has been made since.
func (a *Account) Restore(r Receipt, n int64) {
	s := a.slot(r.Bucket)
	if s.bucket != r.Bucket {
		a.Refund(r.Bucket, n)
		return
	}
	s.held += n
	if r.OnTime {
		s.cleared -= n
	}
}

// Unspend puts n tokens back in hand, and reports whether it could. It can if as
// many were spent from the bucket's lease, and Redis has not been told of them yet.
func (a *Account) Unspend(now time.Duration, bucket, n int64) bool {
	s := a.current(now)
	if s == nil || s.bucket != bucket || s.cleared < n {
		return false
	}
	s.held, s.cleared = s.held+n, s.cleared-n
	return true
}

// Refund sends tokens back to Redis with the next request.
func (a *Account) Refund(bucket, n int64) {
	if n > 0 {
		a.entry(bucket).Unused += n
		a.Invalidate()
	}
}

// Held returns the tokens in hand for now.
func (a *Account) Held(now time.Duration) int64 {
	if s := a.current(now); s != nil {
		return s.held
	}
	return 0
}

// Remaining estimates the tokens left in the window.
func (a *Account) Remaining(now time.Duration) int64 {
	if s := a.current(now); s != nil {
		return s.held + s.room
	}
	return 0
}

// Fresh reports whether Remaining rests on a recent reply.
func (a *Account) Fresh(now time.Duration) bool { return now < a.freshUntil && a.current(now) != nil }

// MoreAt returns when the window next gives tokens back.
func (a *Account) MoreAt(now time.Duration) time.Duration {
	if a.moreAt <= now {
		a.moreAt = a.Window.Frees(a.charges, now+a.clock.low, 1) - a.clock.low
	}
	return a.moreAt
}

// FitsAt returns when a call for n tokens that was refused could pass, or now if
// it never can.
func (a *Account) FitsAt(now time.Duration, n int64) time.Duration {
	if n > a.Window.Limit {
		return now
	}
	return a.Window.Fits(a.charges, now+a.clock.low, n-a.Held(now)) - a.clock.low
}

// Rate returns the calls a second, as of the last request.
func (a *Account) Rate() float64 { return a.demand.slow }

// current returns the slot of the bucket that Redis has surely reached, or nil.
func (a *Account) current(now time.Duration) *slot {
	if !a.clock.known {
		return nil
	}
	bucket := a.bucketAt(now)
	if s := a.slot(bucket); s.bucket == bucket {
		return s
	}
	return nil
}

func (a *Account) bucketAt(now time.Duration) int64 {
	return a.Window.Bucket(now + a.clock.low)
}

// bucketEnd returns when, by our clock, the current bucket has surely ended.
func (a *Account) bucketEnd(now time.Duration) time.Duration {
	return a.Window.Start(a.bucketAt(now)+1) - a.clock.low
}

func (a *Account) slot(bucket int64) *slot {
	return &a.slots[bucket&ledger.Span] // the ring's length is a power of two
}

// entry returns the next request's entry for a bucket.
func (a *Account) entry(bucket int64) *ledger.Entry {
	for i := range a.owed {
		if a.owed[i].Bucket == bucket {
			return &a.owed[i]
		}
	}
	a.owed = append(a.owed, ledger.Entry{Bucket: bucket})
	return &a.owed[len(a.owed)-1]
}

// settle reports what was spent of a slot, and gives back all above keep.
func (a *Account) settle(s *slot, keep int64) {
	unused := max(0, s.held-keep)
	if unused > 0 || s.cleared != 0 {
		e := a.entry(s.bucket)
		e.Unused += unused
		e.Cleared += unused + s.cleared
		s.held, s.cleared = s.held-unused, 0
	}
}

const maxTokens = ledger.MaxTokens

// tokens rounds a forecast up to a count.
func tokens(x float64) int64 { return int64(math.Ceil(min(max(x, 0), maxTokens))) }
