package converter

import (
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// Quotas. None of their keys is a marker, since stored rules of other kinds may
// have a "limit" or a "name" as an unknown key.
var (
	quotaLimit  = declare("limit", "Limit", whole, required, "the number of calls, or other units, allowed in each period")
	quotaPeriod = declare("per", "Per", codes{
		per("second", "sliding"), per("minute", "sliding"), per("hour", "sliding"),
		per("day", "by the calendar"), per("week", "from Monday"), per("month", "by the calendar"), per("year", "by the calendar"),
	}, required, `the period, such as "minute" or "day"`)

	quotaOverride = relate(newShape(core.QuotaOverride{},
		declare("value", "Values", texts{}, required, `the value, or one for each selector of "by"`),
		quotaLimit))

	quotaFormat = newFormat(kindOf[core.QuotaRule]{
		shapes: []*shape{newShape(core.QuotaRule{},
			resource, quotaLimit, quotaPeriod,
			declare("timeZone", "TimeZone", text{}, optional, "an IANA name, for calendar periods; UTC if absent"),
			declare("by", "By", texts{}, optional, `selectors such as "ip" or "header:X-Api-Key"; each value has its own counter`),
			declare("when", "When", conditions{}, optional, "selectors, and the values that a call must have"),
			declare("overrides", "Overrides", list{shape: quotaOverride}, optional, "values with a limit of their own"),
			declare("name", "Name", text{}, optional, "shown in headers and metrics"),
			mode.without(foreign),
		).then(finishQuota)},
		claims: (*decoder).setsQuota, review: (*decoder).reviewQuota, notInJava: true,
	})
)

func per(name core.Period, meaning string) code {
	return choice(name, meaning).as(quoteJSON(string(name)))
}

// setsQuota reports whether a rule has a quota's keys, and no other limit.
func (d *decoder) setsQuota(item value) (sets bool) {
	for m := range ruleKeys(item) {
		switch m[0].key {
		case count.key, threshold.key:
			return false
		case quotaLimit.key, quotaPeriod.key:
			sets = true
		}
	}
	return sets
}

// finishQuota refuses the keys with which a quota, in a plain list, would be read as another kind.
func finishQuota(d *decoder, o *object) {
	for _, k := range []key{count.key, threshold.key} {
		if m := o.find(k); m != nil && o.find(quotaLimit.key) != nil {
			d.errorAt(d.at(m), quote(d.name(m))+" is not a field of a quota", `keep only "limit"`)
		}
	}
	if m := o.find(limitApp.key); m != nil {
		d.errorAt(d.at(m), quote(d.name(m))+" is not a field of a quota", `write "when": {"origin": "NAME"} or "by": "origin"`)
	}
}

func (d *decoder) reviewQuota(r *core.QuotaRule) {
	if !d.reviewName("Resource", r.Resource) && strings.Contains(r.Resource, "*") {
		d.warnField("Resource", `is a name or a path template, in which "*" is no wildcard`, "use an API group for many paths")
	}
	if r.TimeZone != "" && slices.Contains([]core.Period{core.PerSecond, core.PerMinute, core.PerHour}, r.Per) {
		d.warnField("TimeZone", "has no effect on a period that slides", "remove it")
	}
	seen := make(map[core.Value]bool, len(r.Overrides))
	for i, override := range r.Overrides {
		key := r.Key(override.Values...)
		if seen[key] {
			d.warnItem("Overrides.Limit", i, "replaces an earlier limit for "+quote(strings.Join(override.Values, ", ")), "keep one")
		}
		seen[key] = true
	}
}

// texts is one value or a list of them. A number or a boolean stands for its text.
type texts struct{}

func (texts) read(d *decoder, v value, into reflect.Value) reading {
	items := []value{v}
	if v.is('[') {
		items = v.collect()
	}
	if slices.ContainsFunc(items, func(item value) bool { return !isScalar(item) }) {
		return wrongType
	}
	for _, item := range items {
		appendTo(into).SetString(d.string(item))
	}
	return exact
}

func isScalar(v value) bool { return !v.is('{') && !v.is('[') && !v.is('n') }

func (texts) write(_ *encoder, from reflect.Value) (string, error) {
	items := make([]string, from.Len())
	for i := range items {
		items[i] = quoteJSON(from.Index(i).String())
	}
	if len(items) == 1 {
		return items[0], nil
	}
	return "[" + strings.Join(items, ",") + "]", nil
}

func (texts) want() string { return "text, or a list of texts" }

// conditions is an object whose keys are selectors.
type conditions struct{}

func (conditions) read(d *decoder, v value, into reflect.Value) reading {
	if !v.is('{') {
		return wrongType
	}
	seen := map[string]bool{}
	for m := range v.children() {
		selector := d.name(m)
		switch {
		case !isScalar(m):
			d.badValue(m, "one value; write a rule for each")
		case seen[selector]:
			d.errorAt(d.at(m), quote(selector)+" is given twice", "a call has only one value, so write a rule for each")
		}
		seen[selector] = true
		condition := core.Condition{Selector: core.Selector(selector)}
		if isScalar(m) {
			condition.Value = d.string(m)
		}
		appendTo(into).Set(reflect.ValueOf(condition))
	}
	return exact
}

func (conditions) write(_ *encoder, from reflect.Value) (string, error) {
	all, _ := reflect.TypeAssert[[]core.Condition](from)
	members := make([]string, len(all))
	for i, c := range all {
		members[i] = quoteJSON(string(c.Selector)) + ":" + quoteJSON(c.Value)
	}
	return "{" + strings.Join(members, ",") + "}", nil
}

func (conditions) want() string { return `an object such as {"method": "POST"}` }

// locate finds the selector or the value of one condition.
func (conditions) locate(d *decoder, when site, field string, item int) site {
	m := when.member.collect()[item]
	if field == "Value" {
		return site{place: d.at(m), member: m}
	}
	selector := token{start: m[0].keyStart, end: m[0].keyEnd, size: 1, kind: '"'}
	return site{place: place{selector.start, when.field}, member: value{selector}}
}
