package converter

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// KindIsolation reads sentinel-golang's isolation rules, which become flow
// rules on calls in flight. Without it they need their metricType.
const KindIsolation core.Kind = "isolation"

// Kinds returns the kinds that [WithKind] takes.
func Kinds() []core.Kind {
	var kinds []core.Kind
	for _, f := range formats {
		kinds = append(kinds, f.kind)
	}
	return append(kinds, KindIsolation)
}

// ParseKind checks a kind typed by a user. The empty name is no kind.
func ParseKind(name string) (core.Kind, error) {
	if kind := core.Kind(name); name == "" || slices.Contains(Kinds(), kind) {
		return kind, nil
	}
	return "", fmt.Errorf("unknown kind %s: use %s", quote(name), kindChoices())
}

func kindChoices() string {
	var names []string
	for _, kind := range Kinds() {
		names = append(names, string(kind))
	}
	return oneOf(names)
}

// nearKind returns the kind that a bundle's key is, or nearly is.
func nearKind(name string) core.Kind {
	name = strings.TrimSuffix(simplify(name), "rules")
	for _, kind := range Kinds() {
		if _, near := nearMiss(name, simplify(string(kind))); near {
			return kind
		}
	}
	return ""
}

// ruleKeys yields the members of an item and of the rule inside it, less nulls.
func ruleKeys(item value) iter.Seq[value] {
	return func(yield func(value) bool) {
		if !item.is('{') {
			return
		}
		for m := range item.children() {
			if m[0].key == entityKey && m.is('{') {
				for inner := range m.children() {
					if !inner.is('n') && !yield(inner) {
						return
					}
				}
			} else if !m.is('n') && !yield(m) {
				return
			}
		}
	}
}

// inferKind tells a list's kind by its keys, or reports a fault and returns "".
func (d *decoder) inferKind(items []value) core.Kind {
	var first value // marker
	var firstRule int
	for i, item := range items {
		for m := range ruleKeys(item) {
			switch kind := m[0].key.marks(); {
			case kind == "":
			case first == nil:
				first, firstRule = m, i+1
			case kind != first[0].key.marks():
				d.rule = ruleInHand{number: i + 1}
				d.rule.members = slices.Collect(ruleKeys(item))
				d.fault(d.at(m), fmt.Sprintf("%s belongs to the kind %s, but %s in rule %d belongs to the kind %s",
					quote(d.name(m)), kind, quote(d.name(first)), firstRule, first[0].key.marks()),
					`a list holds one kind; put several in a bundle, as in {"flow": [...], "degrade": [...]}`)
				return ""
			}
		}
	}
	switch {
	case first != nil:
		return first[0].key.marks()
	case slices.ContainsFunc(items, func(item value) bool { return !d.listsCallers(item) }):
		return core.KindFlow
	default:
		return core.KindAuthority
	}
}

// listsCallers reports whether a rule names callers and sets no limit.
func (d *decoder) listsCallers(item value) (named bool) {
	for m := range ruleKeys(item) {
		switch k := m[0].key; {
		case k == behavior.key || slices.Contains(limitKeys, k):
			return false
		case k == limitApp.key:
			callers := strings.TrimSpace(d.string(m))
			named = callers != "" && callers != core.AllCallers && callers != core.OtherCallers
		case k >= knownKeys && d.misspellsLimit(m):
			return false
		}
	}
	return named
}

// tellDialect finds the dialect of the rule in hand. It reports a rule that is
// of another kind or of both dialects, which there is no sense in reading.
func (d *decoder) tellDialect(f *format) (ok bool) {
	var java, golang value
	for _, m := range d.rule.members {
		switch k := m[0].key; {
		case m.is('n'):
		case k.marks() != "" && k.marks() != d.rule.kind:
			d.fault(d.at(m), fmt.Sprintf("%s belongs to the kind %s, but the kind is %s", quote(d.name(m)), k.marks(), d.rule.kind),
				fmt.Sprintf("read the document as %s, or remove the key", k.marks()))
			return false
		case f.javaOnly.has(k):
			java = m
		case f.golangOnly.has(k):
			golang = m
		}
	}
	if java != nil && golang != nil {
		d.fault(d.at(java), "the rule mixes Java Sentinel's "+d.namesIn(&f.javaOnly)+" with sentinel-golang's "+d.namesIn(&f.golangOnly),
			"keep to one dialect, since their codes and defaults differ")
		return false
	}
	d.rule.golang = golang != nil
	return true
}

// namesIn lists the keys of the rule in hand that are in a set.
func (d *decoder) namesIn(set *keySet) string {
	var names []string
	for _, m := range d.rule.members {
		if set.has(m[0].key) && !m.is('n') {
			names = append(names, quote(d.name(m)))
		}
	}
	return strings.Join(names, ", ")
}
