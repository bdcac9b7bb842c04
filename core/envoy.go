package core

import (
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// KindEnvoy is the kind of an [EnvoyRule].
const KindEnvoy Kind = "envoy"

// MaxEnvoyEntries is the most entries that one descriptor of Envoy's may have.
const MaxEnvoyEntries = 64

// An EnvoyRule holds the limits of one domain of Envoy's rate-limit service, as
// envoyproxy/ratelimit or Sentinel's Envoy module would read them. Only the server in
// package cluster/ratelimit applies it. An engine reports it in [RuleStatus.Idle].
type EnvoyRule struct {
	Domain      string
	Descriptors []EnvoyDescriptor
	Extra       string
}

// An EnvoyDescriptor matches one entry of the descriptors that Envoy sends, and its
// own Descriptors match the next. Only the limit that the last entry reaches applies.
type EnvoyDescriptor struct {
	Key string
	// Value may hold "*" for any text, or be empty for any value. Each value that
	// matches then has a counter of its own, unless ShareThreshold is set.
	Value          string
	ShareThreshold bool

	RateLimit   EnvoyLimit // the zero value is no limit
	ShadowMode  bool       // count, but refuse nothing
	QuotaMode   bool       // refuse a request only if all of its limits in this mode are used up
	Descriptors []EnvoyDescriptor

	// Sentinel's form has these two in place of all the above: Count requests
	// a second, for descriptors that have exactly these entries.
	Resources []EnvoyEntry
	Count     float64

	Extra string
}

// An EnvoyLimit allows so many requests in each fixed period, counted from the Unix epoch.
type EnvoyLimit struct {
	RequestsPerUnit int64  // 0 refuses everything
	Unit            Period // a month is 30 days, and a year 365
	Unlimited       bool

	Name     string
	Replaces []EnvoyName // limits that do not apply to a request which meets this one
}

// An EnvoyName refers to the limits with a name.
type EnvoyName struct{ Name, Extra string }

// An EnvoyEntry is a key with its value.
type EnvoyEntry struct{ Key, Value, Extra string }

// Period returns the length of the limit's unit, or 0 if it has none.
func (l EnvoyLimit) Period() time.Duration { return l.Unit.usualLength() }

func (l EnvoyLimit) isSet() bool {
	return l.Unit != "" || l.Unlimited || l.RequestsPerUnit != 0 || l.Name != "" || len(l.Replaces) > 0
}

// CountsApart reports whether each value that matches has a counter of its own.
func (d EnvoyDescriptor) CountsApart() bool {
	return d.Key != "" && !d.ShareThreshold && (d.Value == "" || strings.Contains(d.Value, "*"))
}

// Kind returns [KindEnvoy].
func (EnvoyRule) Kind() Kind { return KindEnvoy }

// Split returns a rule for each descriptor that has a limit or has no descriptors
// of its own, in order. Each holds only the path to that descriptor, and shares nothing with r.
func (r EnvoyRule) Split() (parts []EnvoyRule) {
	walkDescriptors(r.Descriptors, nil, func(path []*EnvoyDescriptor) {
		last := *path[len(path)-1]
		if len(last.Descriptors) > 0 && !last.RateLimit.isSet() {
			return
		}
		last.Descriptors, last.Resources, last.RateLimit.Replaces = nil, slices.Clone(last.Resources), slices.Clone(last.RateLimit.Replaces)
		for _, d := range slices.Backward(path[:len(path)-1]) {
			last = EnvoyDescriptor{Key: d.Key, Value: d.Value, ShareThreshold: d.ShareThreshold, Descriptors: []EnvoyDescriptor{last}}
		}
		parts = append(parts, EnvoyRule{Domain: r.Domain, Descriptors: []EnvoyDescriptor{last}})
	})
	return parts
}

// Path returns the first descriptor at each depth. For a rule that [EnvoyRule.Split]
// returned those are all, and the last has the limit.
func (r EnvoyRule) Path() (path []EnvoyDescriptor) {
	for list := r.Descriptors; len(list) > 0; list = list[0].Descriptors {
		path = append(path, list[0])
	}
	return path
}

// walkDescriptors visits each descriptor before its own, with the path that ends in it.
func walkDescriptors(list []EnvoyDescriptor, above []*EnvoyDescriptor, visit func(path []*EnvoyDescriptor)) {
	for i := range list {
		path := append(above, &list[i]) //nolint:gocritic // siblings take turns in the same place
		if visit(path); len(path) <= MaxEnvoyEntries {
			walkDescriptors(list[i].Descriptors, path, visit)
		}
	}
}

// Faults lists what is wrong with the rule. The Item of a descriptor's fault
// numbers the descriptors of all depths, each before its own.
func (r EnvoyRule) Faults() []Fault { return r.check().faults }

func (r EnvoyRule) check() checker {
	var c checker
	c.need("Domain", !blank(r.Domain), "the domain that Envoy's rate-limit filter sends")
	type place struct {
		parent *EnvoyDescriptor
		match  string
	}
	taken, item := map[place]bool{}, 0
	walkDescriptors(r.Descriptors, nil, func(path []*EnvoyDescriptor) {
		first, d := len(c.faults), path[len(path)-1]
		at, field := place{match: d.match()}, "Descriptors.Key"
		if len(path) > 1 {
			at.parent = path[len(path)-2]
		}
		if len(d.Resources) > 0 {
			field = "Descriptors.Resources"
			d.checkSentinelForm(&c, len(path))
		} else {
			d.checkTreeForm(&c, len(path))
		}
		c.need(field, !taken[at] || len(c.faults) > first, "given only once with the same value in one list of descriptors")
		c.inItem(first, item)
		taken[at] = true
		item++
	})
	return c
}

func (d *EnvoyDescriptor) checkSentinelForm(c *checker, depth int) {
	const field = "Descriptors.Resources"
	alone := depth == 1 && d.Key == "" && d.Value == "" && len(d.Descriptors) == 0 && !d.RateLimit.isSet() && !d.ShareThreshold
	c.need(field, alone, "in a top-level descriptor that has a count, and no key, value, rate limit or descriptors")
	complete := !slices.ContainsFunc(d.Resources, func(e EnvoyEntry) bool { return e.Key == "" || e.Value == "" })
	c.need(field, complete && len(d.Resources) <= MaxEnvoyEntries, "up to 64 entries, each with a key and a value")
	c.need("Descriptors.Count", d.Count >= 0 && d.Count <= math.MaxUint32, "from 0 to 4294967295")
}

func (d *EnvoyDescriptor) checkTreeForm(c *checker, depth int) {
	c.need("Descriptors.Key", d.Key != "" && !strings.Contains(d.Key, "*"), `the key of an entry that Envoy sends, without "*"`)
	c.need("Descriptors.Descriptors", depth < MaxEnvoyEntries || len(d.Descriptors) == 0, "nested at most 64 deep")
	c.need("Descriptors.Count", d.Count == 0, "left out of a descriptor without resources")
	c.need("Descriptors.ShareThreshold", !d.ShareThreshold || strings.Contains(d.Value, "*"), `false unless the value has a "*"`)

	l := d.RateLimit
	if l.Unlimited {
		c.need("Descriptors.RateLimit.Unit", l.Unit == "", "left out of an unlimited descriptor")
	} else if l.isSet() {
		c.need("Descriptors.RateLimit.Unit", l.Period() > 0, "second, minute, hour, day, week, month or year")
	}
	c.between("Descriptors.RateLimit.RequestsPerUnit", l.RequestsPerUnit, 0, math.MaxUint32)
	c.need("Descriptors.RateLimit.Replaces", !slices.ContainsFunc(l.Replaces, func(n EnvoyName) bool { return n.Name == "" || n.Name == l.Name }),
		"the names of other limits")
}

func (r EnvoyRule) normal() EnvoyRule { return r }

func (r EnvoyRule) clone() EnvoyRule {
	r.Descriptors = slices.Clone(r.Descriptors)
	walkDescriptors(r.Descriptors, nil, func(path []*EnvoyDescriptor) {
		d := path[len(path)-1]
		d.Descriptors, d.Resources, d.RateLimit.Replaces = slices.Clone(d.Descriptors), slices.Clone(d.Resources), slices.Clone(d.RateLimit.Replaces)
	})
	return r
}

func (r EnvoyRule) header() header { return header{resource: r.Domain} }

func (r EnvoyRule) identity(seed maphash.Seed) uint64 {
	id := r.subject(seed)
	walkDescriptors(r.Descriptors, nil, func(path []*EnvoyDescriptor) {
		d := path[len(path)-1]
		l := d.RateLimit
		id = call.Combine(id, maphash.Comparable(seed, [...]string{d.Key, d.Value, d.match(), l.Name, string(l.Unit)}))
		id = call.Combine(id, maphash.Comparable(seed, [...]bool{d.ShareThreshold, d.ShadowMode, d.QuotaMode, l.Unlimited}))
		id = call.Combine(id, maphash.Comparable(seed, [...]float64{d.Count, float64(l.RequestsPerUnit), float64(len(path))}))
		for _, other := range l.Replaces {
			id = call.Combine(id, maphash.String(seed, other.Name))
		}
	})
	return id
}

func (r EnvoyRule) subject(seed maphash.Seed) uint64 { return maphash.String(seed, r.Domain) }

// compile adds no steps, since an engine is never given descriptors.
func (EnvoyRule) compile(*compiler) error { return nil }

const envoyIsIdle = "it limits Envoy's descriptors, so only sluice ratelimit-server applies it"
