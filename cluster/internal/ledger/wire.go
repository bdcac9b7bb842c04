package ledger

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// Requests and replies travel as strings of little-endian doubles. Lua unpacks a
// string in one call, where it would have to parse each decimal argument apart.
//
//	request = flags width buckets limit burst need least #entries generation #known
//	          [period end end end end] {bucket unused cleared want spare spent} {bucket tokens}
//	replies = now {granted leased×3 room×3 generation restored #charges {offset tokens}}
const (
	flagLeasing = 1 << iota
	flagQuota
	flagCalendar
	flagClear
)

var errBadReply = errors.New("a script's reply has the wrong length")

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// appendTo packs the request. Lua has no calendar, so it is sent the periods
// around now, which is Redis's time to within a period.
func (r *Request) appendTo(b []byte, now time.Duration) []byte {
	var flags int64
	for i, set := range [...]bool{r.Leasing, r.Quota, r.Calendar != nil, r.Clear} {
		if set {
			flags |= flagLeasing << i
		}
	}
	known := r.KnownByBucket()
	b = appendNumbers(b, flags, r.Width.Milliseconds(), r.Buckets, r.Limit, r.Burst, r.Need, r.Least,
		int64(len(r.Entries)), r.Known.Generation, int64(len(known)))
	if r.Calendar != nil {
		previous := r.Bucket(now) - 1
		b = appendNumbers(b, previous)
		for i := range int64(4) {
			b = appendNumbers(b, r.Start(previous+i+1).Milliseconds())
		}
	}
	for _, e := range r.Entries {
		b = appendNumbers(b, e.Bucket, e.Unused, e.Cleared, e.Want, e.Spare, e.Spent)
	}
	for _, e := range known {
		b = appendNumbers(b, e.Bucket, e.Spent)
	}
	return b
}

// KnownByBucket returns the known charges as what was Spent in each bucket of the
// request's window, which may be wider than when they were seen.
func (r *Request) KnownByBucket() []Entry {
	var entries []Entry
	for _, c := range r.Known.Charges {
		if bucket, last := r.Bucket(c.At), len(entries)-1; last >= 0 && entries[last].Bucket == bucket {
			entries[last].Spent += c.Tokens
		} else {
			entries = append(entries, Entry{Bucket: bucket, Spent: c.Tokens})
		}
	}
	return entries
}

// A decoder reads a script's reply. Past the end it yields zeros.
type decoder struct {
	rest    []byte
	short   bool
	charges []Charge // of all the replies, to save an allocation for each
}

func (d *decoder) number() int64 {
	if len(d.rest) < 8 {
		d.short = true
		return 0
	}
	n := math.Float64frombits(binary.LittleEndian.Uint64(d.rest))
	d.rest = d.rest[8:]
	return int64(n)
}

// decodeReplies fills in the replies at the given indexes.
func decodeReplies(packed []byte, indexes []int, requests []Request, replies []Reply) error {
	d := decoder{rest: packed, charges: make([]Charge, 0, len(indexes))}
	now := time.Duration(d.number()) * time.Microsecond
	for _, i := range indexes {
		replies[i] = d.reply(now, &requests[i].Window)
	}
	if d.short || len(d.rest) > 0 {
		return errBadReply
	}
	return nil
}

func (d *decoder) reply(now time.Duration, w *Window) Reply {
	r := Reply{Now: now, Granted: d.number()}
	for i := range r.Leased {
		r.Leased[i] = d.number()
	}
	for i := range r.Room {
		r.Room[i] = d.number()
	}
	r.Counter.Generation, r.Restored = d.number(), d.number() != 0
	first := len(d.charges)
	for n := d.number(); n > 0 && !d.short; n-- {
		d.charges = append(d.charges, Charge{At: w.Start(w.Bucket(now) + d.number()), Tokens: d.number()})
	}
	if len(d.charges) > first {
		r.Counter.Charges = d.charges[first:len(d.charges):len(d.charges)]
	}
	return r
}
