package converter

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// ruleKeys yields the members of an item and of the rule inside it, except those that are null.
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

// inferKind tells a list's kind by its keys, or reports an error and returns "".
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
				d.rule = currentRule{number: i + 1}
				d.rule.members = slices.Collect(ruleKeys(item))
				d.errorAt(d.at(m), fmt.Sprintf("%s belongs to the kind %s, but %s in rule %d belongs to the kind %s",
					quote(d.name(m)), kind, quote(d.name(first)), firstRule, first[0].key.marks()),
					useABundle)
				return ""
			}
		}
	}
	if first != nil {
		return first[0].key.marks()
	}
	for _, f := range formats {
		if f.claims != nil && !slices.ContainsFunc(items, func(item value) bool { return !f.claims(d, item) }) {
			return f.kind
		}
	}
	return core.KindFlow
}

const useABundle = `a list holds one kind; put several in a bundle, as in {"flow": [...], "degrade": [...]}`

// blameMixedKinds replaces the errors of the rule being read, from d.errors[from]
// on, if it is a valid rule of another kind than the rest of its list.
func (d *decoder) blameMixedKinds(from int) {
	alone, err := Decode(d.raw(d.rule.value))
	if err != nil {
		return
	}
	if kinds := formatsIn(&alone); len(kinds) == 1 && kinds[0].kind != d.rule.kind {
		cause, listKind := d.errors[from].Message, d.rule.kind
		d.errors, d.rule.kind = d.errors[:from], ""
		d.errorAt(d.at(d.rule.value),
			fmt.Sprintf("the list holds two kinds: this rule is of the kind %s, and others of the kind %s", kinds[0].kind, listKind),
			fmt.Sprintf("%s; as the kind %s, %s", useABundle, listKind, cause))
	}
}

// tellDialect finds the dialect of the rule being read. If the rule is of another kind, or
// mixes the two dialects, it reports an error and returns false.
func (d *decoder) tellDialect(f *format) (ok bool) {
	var java, golang value
	for _, m := range d.rule.members {
		switch k := m[0].key; {
		case m.is('n'):
		case k.marks() != "" && k.marks() != d.rule.kind:
			d.errorAt(d.at(m), fmt.Sprintf("%s belongs to the kind %s, but the kind is %s", quote(d.name(m)), k.marks(), d.rule.kind),
				fmt.Sprintf("read the document as %s, or remove the key", k.marks()))
			return false
		case f.javaOnly.has(k):
			java = m
		case f.golangOnly.has(k):
			golang = m
		}
	}
	if java != nil && golang != nil {
		if slices.ContainsFunc(d.rule.members, func(m value) bool { return f.javaOnly.has(m[0].key) && !d.isIdle(f.java, m) }) {
			d.errorAt(d.at(java), "the rule mixes Java Sentinel's "+d.namesIn(&f.javaOnly)+" with sentinel-golang's "+d.namesIn(&f.golangOnly),
				"keep to one dialect, since their codes and defaults differ")
			return false
		}
		d.warnAt(d.at(java), "the rule is in sentinel-golang's dialect, which ignores "+d.namesIn(&f.javaOnly), "remove what is ignored")
	}
	d.rule.golang = golang != nil
	return true
}

// namesIn lists the keys of the rule being read that are in a set.
func (d *decoder) namesIn(set *keySet) string {
	var names []string
	for _, m := range d.rule.members {
		if set.has(m[0].key) && !m.is('n') {
			names = append(names, quote(d.name(m)))
		}
	}
	return strings.Join(names, ", ")
}

// isIdle reports whether the rule would mean the same without a member.
func (d *decoder) isIdle(s *shape, m value) bool {
	f := s.field(m[0].key)
	if m.is('n') || f == nil {
		return m.is('n')
	}
	if part, ok := f.codec.(nested); ok {
		return !d.isOn(part.gate)
	}
	return d.isDefault(miss{s, f}, m)
}
