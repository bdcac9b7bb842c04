package lease

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

// A Record is what an instance knows of one counter, and what it has spent of it
// that Redis does not know. It decides calls in an outage. Its times are on Redis's
// clock and it names no bucket, so it outlives an edit of the rule.
//
// The exported fields are those worth saving for a restart. Slices of charges are
// replaced and never changed, so a copy of a Record is a snapshot. A Record is not
// safe for concurrent use.
type Record struct {
	Known      ledger.Counter  `json:"known,omitzero"`
	Unreported []ledger.Charge `json:"unreported,omitempty"`
	Share      *Share          `json:"share,omitempty"` // from a call decided alone until the next reply

	knownAt   time.Duration // when the request for Known was sent, on the instance's clock
	reporting int64         // tokens in reports that are on their way
}

// A Share is an instance's use of its part of what the fleet had left.
type Share struct {
	Fleet []ledger.Charge `json:"fleet,omitempty"` // as known when the instance began to decide alone
	Own   []ledger.Charge `json:"own,omitempty"`   // not counted in Fleet

	// PaidUntil paces calls that are larger than a share.
	PaidUntil time.Duration `json:"paidUntil,omitempty"`
	Since     time.Duration `json:"since"`
}

// A Portion says how a limit is divided among instances that decide alone.
type Portion struct {
	Members, Fleet int64 // this process stands for so many of the fleet's members

	// PerValue gives each value at least one call in a window. Otherwise a call that
	// is larger than the share is paced, at a Phase from 0 to 1, which keeps the
	// instances from all admitting theirs at once.
	PerValue bool
	Phase    float64
}

// of returns the portion of so many tokens. In a long window or a quota it is
// rounded up, since a token too few would be missed for long.
func (p Portion) of(w *ledger.Window, tokens int64) int64 {
	part := float64(max(tokens, 0)) * float64(p.Members) / float64(p.Fleet)
	if w.Quota || w.Long() {
		return int64(math.Ceil(part))
	}
	return int64(part)
}

// Add records tokens that were spent at a time without asking Redis. A negative
// number gives tokens back.
func (r *Record) Add(w *ledger.Window, at time.Duration, tokens int64) {
	r.Unreported = with(w, r.Unreported, at, tokens)
	if r.Share != nil {
		share := *r.Share
		share.Own = with(w, share.Own, at, tokens)
		r.Share = &share
	}
}

// with returns a copy of the charges with one more, less those too old to matter.
func with(w *ledger.Window, charges []ledger.Charge, at time.Duration, tokens int64) []ledger.Charge {
	bucket := w.Bucket(at)
	start, oldest := w.Start(bucket), w.Start(bucket-w.Buckets)
	sum := append(make([]ledger.Charge, 0, len(charges)+1), charges...)
	i, found := slices.BinarySearchFunc(sum, start, func(c ledger.Charge, at time.Duration) int { return cmp.Compare(c.At, at) })
	if !found {
		sum = slices.Insert(sum, i, ledger.Charge{At: start})
	}
	sum[i].Tokens = max(-maxTokens, min(sum[i].Tokens+tokens, maxTokens))
	return slices.DeleteFunc(sum, func(c ledger.Charge) bool { return c.Tokens == 0 || c.At < oldest })
}

// Used returns the tokens in the window, as far as the instance knows.
func (r *Record) Used(w *ledger.Window, now time.Duration) int64 {
	return w.Sum(r.Known.Charges, now) + w.Sum(r.Unreported, now) + r.reporting
}

// Expiry returns when nothing in the record will matter any more.
func (r *Record) Expiry(w *ledger.Window) (at time.Duration) {
	for _, charges := range [...][]ledger.Charge{r.Known.Charges, r.Unreported} {
		if len(charges) > 0 {
			at = max(at, w.Expiry(charges[len(charges)-1].At))
		}
	}
	return at
}

// Reporting reports whether some of the record's tokens are on their way to Redis.
func (r *Record) Reporting() bool { return r.reporting != 0 }

// Allows reports whether the instance may admit a call for n tokens by itself, and
// returns what is left of its share before the call. The share is a portion of what
// the fleet had left, which grows as the fleet's charges leave the window.
func (r *Record) Allows(w *ledger.Window, now time.Duration, n int64, p Portion) (left int64, ok bool) {
	if r.Share == nil {
		r.Share = &Share{Fleet: r.Known.Charges, Own: with(w, r.Unreported, now, r.reporting), Since: now}
	}
	s, limit := r.Share, w.Limit
	if now-s.Since >= w.Length() {
		limit -= w.Burst // a burst is allowed once, not in every window
	}
	own, free := w.Sum(s.Own, now), limit-w.Sum(s.Fleet, now)
	left = max(0, p.of(w, free)-own)
	switch {
	case n > w.Limit-r.Used(w, now) || now < s.PaidUntil:
		return left, false
	case n <= left:
		return left, true
	case own > 0 || n > free:
		return left, false
	case p.PerValue:
		return left, true
	default:
		// A turn in the first window may be taken at once, or a short outage would admit nothing.
		turn := s.Since + time.Duration(p.Phase*float64(p.cost(w, n)))
		return left, n > p.of(w, limit) && (now >= turn || turn < s.Since+w.Length())
	}
}

// Spend takes n tokens that Allows has allowed.
func (r *Record) Spend(w *ledger.Window, now time.Duration, n int64, p Portion) {
	r.Add(w, now, n)
	if s := r.Share; s != nil && !p.PerValue && n > p.of(w, w.Limit) {
		s.PaidUntil = max(now, s.Since+time.Duration(p.Phase*float64(p.cost(w, n)))) + p.cost(w, n)
	}
}

// cost is the time in which the portion earns n tokens.
func (p Portion) cost(w *ledger.Window, n int64) time.Duration {
	const forever = 1 << 60
	perWindow := float64(w.Limit) * float64(p.Members) / float64(p.Fleet)
	return time.Duration(min(float64(n)/perWindow*float64(w.Length()), forever))
}

// MoreAt returns when the instance's share next grows.
func (r *Record) MoreAt(w *ledger.Window, now time.Duration) time.Duration {
	return max(r.Share.PaidUntil, min(w.Frees(r.Share.Fleet, now, 1), w.Frees(r.Share.Own, now, 1)))
}

// Describe tells a request what the instance knew, in case Redis has lost it.
func (r *Record) Describe(request *ledger.Request, now time.Duration) {
	if request.Sum(r.Known.Charges, now) > 0 {
		request.Known = r.Known
	}
}

// Report moves the unreported charges into a request. The caller must hand the
// result to Apply or Abandon.
func (r *Record) Report(request *ledger.Request) (reported []ledger.Charge) {
	reported, r.Unreported = r.Unreported, nil
	for _, c := range reported {
		request.Entries = append(request.Entries, ledger.Entry{Bucket: request.Bucket(c.At), Spent: c.Tokens})
		r.reporting += c.Tokens
	}
	return reported
}

// Apply takes in the counter from the reply to a request, and keeps its charges. If
// other instances may have yet to report what they spent, the counter is too low to
// divide afresh, and keepShare must be set.
func (r *Record) Apply(sent time.Duration, reported []ledger.Charge, counter ledger.Counter, keepShare bool) {
	for _, c := range reported {
		r.reporting -= c.Tokens
	}
	if sent >= r.knownAt { // replies can overtake each other
		r.Known, r.knownAt = counter, sent
	}
	if !keepShare {
		r.Share = nil
	}
}

// Abandon takes back a report that got no reply. It may have arrived, but to count
// tokens twice keeps the limit, and to lose them does not. For the same reason
// tokens that were given back stay given.
func (r *Record) Abandon(w *ledger.Window, reported []ledger.Charge) {
	for _, c := range reported {
		r.reporting -= c.Tokens
		if c.Tokens > 0 {
			r.Unreported = with(w, r.Unreported, c.At, c.Tokens)
		}
	}
}
