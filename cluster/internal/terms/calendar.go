package terms

import (
	"math"
	"sync/atomic"
	"time"
)

// A calendar numbers a quota's days, weeks, months or years, as a [ledger.Calendar].
// A period never starts far from where periods of the mean length would put it, so
// its number is its distance from a fixed period, in mean lengths, rounded.
type calendar struct {
	periodAt func(time.Time) (start, end time.Time)
	origin   time.Duration // the start of period 0
	mean     time.Duration
	nearby   atomic.Pointer[periods]
}

// periods spares each call the work of time zones.
type periods struct {
	first  int64
	starts [8]time.Duration
}

func newCalendar(periodAt func(time.Time) (start, end time.Time)) *calendar {
	const year = 146097 * (day / 400)
	start, end := periodAt(time.Date(1990, time.January, 15, 12, 0, 0, 0, time.UTC))
	c := &calendar{periodAt: periodAt, origin: sinceEpoch(start), mean: end.Sub(start).Round(day)}
	if c.mean > 300*day {
		c.mean = year
	} else if c.mean > 20*day {
		c.mean = year / 12
	}
	c.nearby.Store(&periods{first: math.MinInt32})
	return c
}

func (c *calendar) Bucket(at time.Duration) int64 {
	p := c.nearby.Load()
	for i := 1; i <= 3; i++ { // a request names the three periods after the current one
		if p.starts[i] <= at && at < p.starts[i+1] {
			return p.first + int64(i)
		}
	}
	start, _ := c.periodAt(time.Unix(0, int64(at)))
	bucket := int64((sinceEpoch(start) - c.origin).Round(c.mean) / c.mean)
	p = &periods{first: bucket - 2}
	for i := range p.starts {
		p.starts[i] = c.Start(p.first + int64(i))
	}
	c.nearby.Store(p)
	return bucket
}

func (c *calendar) Start(bucket int64) time.Duration {
	if p := c.nearby.Load(); p.first <= bucket && bucket < p.first+int64(len(p.starts)) {
		return p.starts[bucket-p.first]
	}
	start, _ := c.periodAt(time.Unix(0, int64(c.origin+time.Duration(bucket)*c.mean+c.mean/2)))
	return sinceEpoch(start)
}

func sinceEpoch(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }
