package core

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// KindQuota is the kind of a [QuotaRule].
const KindQuota Kind = "quota"

// The bounds of a quota.
const (
	maxQuota     = 1 << 53
	maxOverrides = 100_000
	maxSelectors = 16
	longestName  = 128
)

// A QuotaRule allows so many units in each period, in all or for each customer. A call
// costs its weight, and [Entry.Charge] can add to that later.
//
// If the engine has a cluster, the quota holds across the fleet. Its counts are kept as
// long as Resource, Per, TimeZone, By and When stay the same, and it does not become a
// shadow rule or stop being one.
type QuotaRule struct {
	Resource string
	Limit    int64 // 0 refuses everything
	Per      Period
	TimeZone string // an IANA name, for calendar periods; default UTC

	// By gives each combination of these values a counter of its own. Calls that lack
	// a value share one, so leaving it out gains nothing.
	By        []Selector
	When      []Condition     // the rule applies only to calls that meet all of them
	Overrides []QuotaOverride // of two for the same values, the later wins

	Name  string // shown in headers and metrics; see PolicyName
	Mode  Mode
	Extra string
}

// A Condition is a value that a call must have. One for the method GET also holds for HEAD.
type Condition struct {
	Selector Selector
	Value    string
}

// A QuotaOverride gives one customer a limit of its own.
type QuotaOverride struct {
	Values []string // one for each selector of By
	Limit  int64
	Extra  string
}

// Kind returns [KindQuota].
func (QuotaRule) Kind() Kind { return KindQuota }

// PolicyName returns the rule's Name, or if it has none its period, such as "day".
func (r QuotaRule) PolicyName() string { return cmp.Or(r.Name, string(r.Per)) }

// Key returns the value under which a cluster counts the calls that have these values,
// one for each selector of By. It is a digest, and the same in every process and release.
func (r QuotaRule) Key(values ...string) Value { return quotaDigest(r.appendKey(nil, values)) }

func (r QuotaRule) appendKey(key []byte, values []string) []byte {
	for i, selector := range r.By {
		var value string
		if i < len(values) {
			value = values[i]
		}
		start := len(key)
		key = endQuotaValue(selector.compile().appendText(key, value), start)
	}
	return key
}

// endQuotaValue closes the value that begins at start with its length, so that
// no two lists of values make the same key.
func endQuotaValue(key []byte, start int) []byte {
	return binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
}

func quotaDigest(key []byte) Value {
	digest := sha256.Sum256(key)
	return Value{kind: IntValue, bits: binary.BigEndian.Uint64(digest[:])}
}

// String explains the rule in a plain sentence.
func (r QuotaRule) String() string {
	s := quote(r.Resource) + " admits no calls"
	if r.Limit > 0 {
		s = quote(r.Resource) + " admits " + countOf(float64(r.Limit), "call") + r.Per.describe(r.TimeZone)
	}
	if len(r.By) > 0 {
		s += " for each " + listOf(r.By, "and", Selector.describe)
	}
	if len(r.When) > 0 {
		s += " when " + listOf(r.When, "and", func(c Condition) string { return "the " + c.Selector.describe() + " is " + quote(c.Value) })
	}
	if len(r.Overrides) > 0 {
		s += ", but " + listOf(r.Overrides, "and", func(o QuotaOverride) string {
			return fmt.Sprintf("%d for %s", o.Limit, listOf(o.Values, "with", quote))
		})
	}
	if r.Name != "" {
		s += " (named " + quote(r.Name) + ")"
	}
	return s + r.Mode.describe()
}

// Faults lists what is wrong with the rule.
func (r QuotaRule) Faults() []Fault { return r.check().faults }

func (r QuotaRule) check() checker {
	var c checker
	c.resource(r.Resource, false, r.Mode)
	c.between("Limit", r.Limit, 0, maxQuota)
	c.need("Per", r.Per.usualLength() > 0, "second, minute, hour, day, week, month or year")
	_, err := loadZone(r.TimeZone)
	c.need("TimeZone", err == nil, `an IANA name, such as "Asia/Shanghai"`)
	c.need("Name", len(r.Name) <= longestName, "at most 128 bytes long")

	c.need("By", len(r.By) <= maxSelectors, "at most 16 selectors")
	for i, selector := range r.By {
		first := len(c.faults)
		c.need("By", selector.valid(), wantSelector)
		c.inItem(first, i)
	}
	c.need("When", len(r.When) <= maxSelectors, "at most 16 conditions")
	for i, condition := range r.When {
		first := len(c.faults)
		c.need("When.Selector", condition.Selector.valid(), wantSelector)
		c.selected("When.Value", condition.Selector, condition.Value)
		c.inItem(first, i)
	}
	r.checkOverrides(&c)
	return c
}

func (r QuotaRule) checkOverrides(c *checker) {
	if len(r.Overrides) > 0 && len(r.By) == 0 {
		c.conflict("Overrides", "By", "left out of a quota that has only one counter")
		return
	}
	c.need("Overrides", len(r.Overrides) <= maxOverrides, "at most 100,000 values")
	for i, override := range r.Overrides {
		first := len(c.faults)
		c.between("Overrides.Limit", override.Limit, 0, maxQuota)
		if len(override.Values) != len(r.By) {
			c.conflict("Overrides.Values", "By", countOf(float64(len(r.By)), "value")+": one for each selector that the quota counts by")
		}
		for j, value := range override.Values[:min(len(override.Values), len(r.By))] {
			c.selected("Overrides.Values", r.By[j], value)
		}
		c.inItem(first, i)
	}
}

func (r QuotaRule) normal() QuotaRule { return r }

func (r QuotaRule) clone() QuotaRule {
	r.By, r.When, r.Overrides = slices.Clone(r.By), slices.Clone(r.When), slices.Clone(r.Overrides)
	for i := range r.Overrides {
		r.Overrides[i].Values = slices.Clone(r.Overrides[i].Values)
	}
	return r
}

func (r QuotaRule) header() header {
	period := r.Per.usualLength()
	// The longest period is checked first, so that a refusal gives the longest wait.
	return header{resource: r.Resource, mode: r.Mode, period: period, order: -int64(period), shared: counterName{text: r.counter()}}
}

// counter names what the rule counts, whatever the order and spelling of its conditions.
// The text names a counter in Redis, so it must never change.
func (r QuotaRule) counter() string {
	var by, when []string
	for _, selector := range r.By {
		by = append(by, selector.canonical())
	}
	for _, c := range r.When {
		when = append(when, c.Selector.canonical()+"="+string(c.Selector.compile().appendText(nil, c.Value)))
	}
	slices.Sort(when)
	zone := "UTC"
	if r.Per.followsCalendar() {
		zone = cmp.Or(r.TimeZone, zone)
	}
	return fmt.Sprintf("%q %s %s %q %q %t", r.Resource, r.Per, zone, by, slices.Compact(when), r.Mode == Shadow)
}

func (r QuotaRule) identity(seed maphash.Seed) uint64 {
	id := maphash.Comparable(seed, [...]string{r.counter(), r.Name, r.TimeZone})
	id = call.Combine(call.Combine(id, uint64(r.Mode)), maphash.Comparable(seed, r.Limit))
	for _, override := range r.Overrides {
		for _, value := range override.Values {
			id = call.Combine(id, maphash.String(seed, value))
		}
		id = call.Combine(id, maphash.Comparable(seed, override.Limit))
	}
	return id
}

func (r QuotaRule) subject(seed maphash.Seed) uint64 { return maphash.String(seed, r.counter()) }

func (r QuotaRule) sharedLimit() (SharedLimit, bool) {
	limit := SharedLimit{
		Kind: KindQuota, Name: r.counter(), Resource: r.Resource, Count: float64(r.Limit), Period: r.Per.usualLength(),
		Strict: !r.Per.followsCalendar(), PerValue: len(r.By) > 0, Exceptions: make(map[Value]int64, len(r.Overrides)), Config: ClusterConfig{Global: true},
	}
	limit.Config.setDefaults()
	if calendar := r.calendar(); calendar != nil {
		limit.Calendar = func(at time.Time) (time.Time, time.Time) {
			start, end := calendar.bounds(at.UnixNano())
			return time.Unix(0, start), time.Unix(0, end)
		}
	}
	for _, override := range r.Overrides {
		limit.Exceptions[r.Key(override.Values...)] = override.Limit
	}
	return limit, true
}

// calendar returns the periods of a valid rule, or nil if its window slides.
func (r QuotaRule) calendar() *calendar {
	if !r.Per.followsCalendar() {
		return nil
	}
	zone, _ := loadZone(r.TimeZone)
	return &calendar{period: r.Per, zone: zone}
}
