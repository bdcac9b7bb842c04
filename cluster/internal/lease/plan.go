package lease

import (
	"time"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

const (
	minPeriod = 10 * time.Millisecond
	maxPeriod = 100 * time.Millisecond

	// SmallLimit is the most that a window can hold and still be too small to
	// lease from: every token left unused in a lease would show.
	SmallLimit = 100
	// evenCalls is how many calls a period make renewals as cheap as asking for
	// each. So small a lease often expires, so it takes twice as many to start
	// leasing from a limit that is not ample.
	evenCalls = 1.25
)

// A Purpose is how far ahead a request looks.
type Purpose uint8

// The purposes, each taking over from those before it.
const (
	TopUp  Purpose = iota // lease for the current bucket
	Renew                 // lease until the next renewal, and give back the rest
	Settle                // give everything back
)

// A Call is a request on its way to Redis.
type Call struct {
	ledger.Request
	Sent   time.Duration
	leases bool
}

// Request prepares an exchange. Calls are waiting for need tokens in all, the
// smallest for least. The caller must hand the result to Apply or Abandon.
func (a *Account) Request(now time.Duration, purpose Purpose, need, least int64) Call {
	// In a long window, tokens in idle hands may be the last that a customer has.
	if purpose == Renew && a.demand.calls == 0 && now-a.demand.at >= a.period/4 && a.Window.Long() {
		purpose = Settle
	}
	a.demand.update(now, a.period)
	if !a.Busy() {
		a.busySince = now
	}
	call := Call{Sent: now, Request: ledger.Request{Window: a.Window, Need: min(need, maxTokens), Least: least}}
	call.Leasing = purpose != Settle && a.Busy() && a.canLease(now)
	call.leases = call.Leasing && (a.leasing == 0 || purpose == Renew)

	current := a.bucketAt(now)
	for i := range a.slots {
		s := &a.slots[i]
		// What is in hand is too little for a waiting call, but may add to what is free.
		if !call.Leasing || s.bucket < current || s.bucket == current && s.held < least {
			s.room += s.held // so that calls ask for them, and are not refused meanwhile
			a.settle(s, 0)
		} else {
			a.settle(s, s.held)
		}
	}
	if call.leases {
		a.plan(now, purpose)
		a.leasing++
	}
	call.Entries, a.owed = a.owed, nil
	return call
}

// plan asks for what calls will need until the next renewal has been answered.
func (a *Account) plan(now time.Duration, purpose Purpose) {
	from := now + a.clock.low
	horizon := from + a.period + a.lead()
	switch {
	case now < a.busySince+a.period:
		// This may be one burst, which should be able to have all there is.
		horizon = min(horizon, a.Window.Start(a.Window.Bucket(from)+1))
	case purpose == TopUp:
		// Into the next bucket only if a renewal could not be back before it.
		horizon = min(horizon, a.Window.Start(a.Window.Bucket(from+a.lead())+1))
	}
	first := a.bucketAt(now)
	for bucket := first; bucket < first+ledger.Span; bucket++ {
		if bucket == first && a.leasing > 0 {
			continue // a top-up is on its way
		}
		span := min(horizon, a.Window.Start(bucket+1)) - max(from, a.Window.Start(bucket))
		want, most := a.size(now, max(0, span))

		var held int64
		if s := a.slot(bucket); s.bucket == bucket {
			if a.Window.Long() {
				// Leases shrink as the limit nears, so that its last tokens are not
				// idle in one instance's hands while another refuses calls.
				most = min(most, (s.held+s.room)/(4*max(a.FleetSize, 2)))
				want = min(want, most)
			}
			if purpose == Renew {
				a.settle(s, most+most/4)
			}
			held = s.held
		}
		if held < most {
			e := a.entry(bucket)
			e.Want, e.Spare = max(0, want-held), most-max(want, held)
		}
	}
}

// size returns the least and the most to hold for a span. While the limit is
// used up, a token that expires here is a call refused elsewhere, so the lease
// errs on the low side.
func (a *Account) size(now, span time.Duration) (want, most int64) {
	if span == 0 {
		return 0, 0
	}
	mean, deviation := a.demand.forecast(span)
	if now < a.tightUntil {
		want = tokens(mean - deviation/2)
		return want, want
	}
	return tokens(mean), tokens(1.2*mean + 3*deviation + a.demand.weight)
}

// lead is how long before they are needed tokens must be asked for.
func (a *Account) lead() time.Duration { return a.rtt + a.rtt/2 + a.period/8 }

// Apply takes in the reply to a call, and keeps its charges. It returns the bucket
// that reply.Granted was charged to; those tokens are the caller's to hand out.
func (a *Account) Apply(now time.Duration, call *Call, reply *ledger.Reply) (bucket int64) {
	a.Abandon(call)
	if a.clock.Sample(call.Sent, now, reply.Now) {
		// Leases for buckets of another clock can't be placed in time.
		for i := range a.slots {
			a.settle(&a.slots[i], 0)
			a.slots[i] = slot{}
		}
	}
	if rtt := min(now-call.Sent, a.Window.Width/2); a.rtt == 0 {
		a.rtt = rtt
	} else {
		a.rtt += (rtt - a.rtt) / 4
	}

	first := a.Window.Bucket(reply.Now)
	for i, leased := range reply.Leased {
		bucket := first + int64(i)
		s := a.slot(bucket)
		if s.bucket > bucket { // the reply is very late
			a.Refund(bucket, leased)
			continue
		}
		if s.bucket < bucket {
			a.settle(s, 0)
			*s = slot{bucket: bucket}
		}
		s.held += leased
		s.room = reply.Room[i]
		if call.leases {
			s.short = false
		}
		for _, e := range call.Entries {
			if e.Bucket == bucket && leased < e.Want {
				s.short, a.tightUntil = true, now+a.Window.Length()+2*a.period
			}
		}
	}

	a.freshUntil = now + a.period + a.lead()
	a.ample = reply.Room[0] > max(SmallLimit, a.Window.Limit/2)
	a.charges, a.moreAt = reply.Counter.Charges, 0
	a.lowWater = 0
	if call.Leasing {
		a.lowWater = a.cover(a.lead())
	}
	return first
}

// Abandon ends a call that got no reply. What it gave back stays given: it
// may have arrived.
func (a *Account) Abandon(call *Call) {
	if call.leases {
		a.leasing--
	}
}

// cover returns tokens that will very likely last for span.
func (a *Account) cover(span time.Duration) int64 {
	mean, deviation := a.demand.forecast(span)
	return tokens(mean + 2*deviation)
}

// Low reports whether the lease may run out before a top-up could arrive, and
// Redis has more.
func (a *Account) Low(now time.Duration) bool {
	if a.leasing > 0 || a.lowWater == 0 {
		return false
	}
	s := a.current(now)
	if s == nil || s.held >= a.lowWater || s.short || s.room == 0 {
		return false
	}
	left := a.bucketEnd(now) - now
	if left <= a.rtt {
		return false
	}
	want, most := a.size(now, left)
	return s.held < (want+most)/4 || left > a.lead() && s.held < want
}

// Surplus returns the tokens in hand above the level at which Low needs asking.
func (a *Account) Surplus(now time.Duration) int64 { return a.Held(now) - a.lowWater }

// Busy reports whether calls come often enough to be worth regular renewals.
func (a *Account) Busy() bool {
	calls := a.demand.slow * a.period.Seconds()
	return calls >= 2*evenCalls || a.ample && calls >= evenCalls
}

// Owes reports whether the account has tokens that it may have to give back.
func (a *Account) Owes() bool {
	for _, s := range a.slots {
		if s.held+s.cleared > 0 {
			return true
		}
	}
	return len(a.owed) > 0 || a.leasing > 0
}

func (a *Account) canLease(now time.Duration) bool {
	if a.Window.Long() && a.Remaining(now) <= SmallLimit {
		return false
	}
	return a.Window.Limit > SmallLimit && a.Window.Width >= minPeriod && a.Window.Length() >= 10*minPeriod &&
		a.clock.known && a.clock.spread() < a.Window.Width/2
}
