package core

import (
	"errors"
	"fmt"
	"hash/maphash"
)

// A Fault is a field whose value makes a rule invalid.
type Fault struct {
	Field string // its path in the rule, such as "Count", "Cluster.FlowID" or "Paths.Pattern"
	Item  int    // the index in the list, if the path leads through one
	With  string // the path of the field that it conflicts with, if any
	Want  string // what it must be, such as "0 or more"
}

// A RuleError is a fault in one of a list of rules.
type RuleError struct {
	Kind  Kind
	Index int    // in the list of its kind
	Name  string // of the resource or API group
	Fault
}

func (e *RuleError) Error() string {
	rule := fmt.Sprintf("%s rule %d", e.Kind, e.Index+1)
	if e.Name != "" {
		rule += " (" + quote(e.Name) + ")"
	}
	return rule + ": " + e.Field + " must be " + e.Want
}

// Validate reports all that an engine would refuse in the rules, as joined
// [*RuleError] values. Unset fields count as their defaults.
func (r Rules) Validate() error {
	v := validation{seed: maphash.MakeSeed()}
	for _, k := range kinds {
		k.validate(&r, &v)
		clear(v.counters)
	}
	return errors.Join(v.errors...)
}

// A validation is the state of one run of Validate.
type validation struct {
	errors       []error
	seed         maphash.Seed
	counters     map[counterName]int // the first rule of the kind that has each shared counter
	patternBytes int64
}

func validateList[R spec[R]](v *validation, rules []R) {
	for i := range rules {
		rule := rules[i].normal()
		c, h := rule.check(), rule.header()
		if before := v.patternBytes; c.patternBytes > 0 {
			v.patternBytes += c.patternBytes
			c.need(c.patternField, before > maxPatternsBytes || v.patternBytes <= maxPatternsBytes, fmt.Sprintf(
				"simpler, or left out: with it, the patterns so far need over %d MiB of memory", maxPatternsBytes>>20))
		}
		if h.shared.valid() && h.mode != Off {
			if first := v.claim(h.shared, i); first != i && rules[first].normal().identity(v.seed) != rule.identity(v.seed) {
				c.faults = append(c.faults, h.shared.clash(first))
			}
		}
		for _, fault := range c.faults {
			v.errors = append(v.errors, &RuleError{rule.Kind(), i, h.resource, fault})
		}
	}
}

// claim returns the first rule to have a shared counter. No different rule may
// have it too, since each call would then be counted twice.
func (v *validation) claim(counter counterName, index int) (first int) {
	if first, taken := v.counters[counter]; taken {
		return first
	}
	if v.counters == nil {
		v.counters = make(map[counterName]int)
	}
	v.counters[counter] = index
	return index
}

// A counterName is a shared counter among those of one kind. Only one field is set.
type counterName struct {
	flowID int64
	text   string
}

func (n counterName) valid() bool { return n.flowID > 0 || n.text != "" }

func (n counterName) clash(first int) Fault {
	if n.text != "" {
		return Fault{Field: "Resource", Want: fmt.Sprintf("counted only once in this way, and rule %d counts the same calls over the same period", first+1)}
	}
	return Fault{Field: "Cluster.FlowID", Want: fmt.Sprintf("unique, and rule %d has the same", first+1)}
}
