package core

import (
	"cmp"
	"errors"
	"strings"
	"sync/atomic"
	"time"
	_ "time/tzdata" // so that time zones work in an image with no zone files

	"github.com/puzpuzpuz/xsync/v4"
)

// A Period is what a quota's limit is for.
type Period string

// The first three periods slide: no stretch of time of that length holds more than the
// limit, and a unit comes back at most a tenth of the period late. The others follow
// the calendar, with weeks from Monday.
const (
	PerSecond Period = "second"
	PerMinute Period = "minute"
	PerHour   Period = "hour"
	PerDay    Period = "day"
	PerWeek   Period = "week"
	PerMonth  Period = "month"
	PerYear   Period = "year"
)

const day = 24 * time.Hour

var usualLengths = map[Period]time.Duration{
	PerSecond: time.Second, PerMinute: time.Minute, PerHour: time.Hour,
	PerDay: day, PerWeek: 7 * day, PerMonth: 30 * day, PerYear: 365 * day,
}

// usualLength returns 0 for an unknown period.
func (p Period) usualLength() time.Duration { return usualLengths[p] }

func (p Period) followsCalendar() bool { return p.usualLength() >= day }

func (p Period) describe(zone string) string {
	if !p.followsCalendar() {
		return " in any " + strings.Trim(quote(string(p)), `"`)
	}
	return " each calendar " + string(p) + " (" + strings.Trim(quote(cmp.Or(zone, "UTC")), `"`) + ")"
}

// zones has the time zones that have been read. There are only some hundreds.
var zones = xsync.NewMap[string, *time.Location]()

// loadZone refuses "Local", which would differ among the instances of a fleet.
func loadZone(name string) (zone *time.Location, err error) {
	if name == "Local" || name == "localtime" || strings.Contains(name, "//") || strings.Contains(name, "./") {
		return nil, errors.New("not an IANA name")
	}
	zone, _ = zones.LoadOrCompute(name, func() (*time.Location, bool) {
		zone, err = time.LoadLocation(name)
		return zone, err != nil
	})
	return zone, err
}

// A calendar finds the day, week, month or year of an instant. It is safe for concurrent use.
type calendar struct {
	period Period
	zone   *time.Location
	last   atomic.Pointer[[2]int64] // nearly every instant is in the same period as the one before
}

// bounds takes and gives nanoseconds since the Unix epoch.
func (c *calendar) bounds(at int64) (start, end int64) {
	if last := c.last.Load(); last != nil && last[0] <= at && at < last[1] {
		return last[0], last[1]
	}
	year, month, date := time.Unix(0, at).In(c.zone).Date()
	first := time.Date(year, month, date, 0, 0, 0, 0, time.UTC) // only its date matters
	years, months, days := 0, 0, 1
	switch c.period {
	case PerWeek:
		first, days = first.AddDate(0, 0, -(int(first.Weekday())+6)%7), 7
	case PerMonth:
		first, months, days = first.AddDate(0, 0, 1-date), 1, 0
	case PerYear:
		first, years, days = first.AddDate(0, 0, 1-first.YearDay()), 1, 0
	default:
	}
	start, end = c.startOf(first).UnixNano(), c.startOf(first.AddDate(years, months, days)).UnixNano()
	c.last.Store(&[2]int64{start, end})
	return start, end
}

// startOf returns the first instant of a date. Where clocks change at midnight, as in
// Cuba and Chile, 00:00 comes twice or never, and [time.Date] may pick either side.
func (c *calendar) startOf(date time.Time) time.Time {
	t := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, c.zone)
	if t.Day() != date.Day() {
		_, t = t.ZoneBounds()
	}
	if before := t.Add(-1); before.Day() == t.Day() {
		_, offset := t.Zone()
		_, earlier := before.Zone()
		t = t.Add(time.Duration(offset-earlier) * time.Second)
	}
	return t
}
