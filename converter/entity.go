package converter

import (
	"bytes"
	"slices"
)

// gather returns an object's members, and reports those that are repeated.
// The result is a slice of the decoder's stack, and is valid only until release.
func (d *decoder) gather(v value) members {
	if d.seenIn == nil {
		d.seenIn = make([]int, int(knownKeys)+len(d.ownKeys))
	}
	d.gathered++
	from := len(d.stack)
	var repeated members
	for m := range v.children() {
		if d.seenIn[m[0].key] == d.gathered {
			repeated = append(repeated, m)
			continue
		}
		d.seenIn[m[0].key] = d.gathered
		d.stack = append(d.stack, m)
	}
	unique := slices.Clip(d.stack[from:])
	if d.rule.members == nil {
		d.rule.members = unique // for messages to name the rule
	}
	for _, m := range repeated[:min(len(repeated), maxProblems+1)] {
		d.errorAt(d.at(m), quote(d.name(m))+" is given twice", "keep one; letter case does not tell keys apart")
	}
	return unique
}

// release frees the members that gather has added since the stack had this length.
func (d *decoder) release(height int) { d.stack = d.stack[:height] }

// checkRepeats looks for repeated keys in a value that is not otherwise read.
func (d *decoder) checkRepeats(v value) {
	for i := range v {
		if v[i].kind == '{' {
			height := len(d.stack)
			d.gather(v[i : i+int(v[i].size)])
			d.release(height)
		}
	}
}

// unwrap returns a rule's members. A dashboard's entity has them under "rule",
// and in older dashboards beside it too.
func (d *decoder) unwrap(v value) members {
	outer := d.gather(v)
	wrapped := outer.find(entityKey)
	if wrapped == nil {
		return outer
	}
	if !wrapped.is('{') {
		d.badValue(wrapped, "an object that holds the rule")
		return outer
	}
	inner := d.gather(wrapped)
	if again := inner.find(entityKey); again != nil {
		d.errorAt(d.at(again), quote(d.name(again))+" is inside another", "move the rule's keys up")
	}

	from := len(d.stack)
	for _, m := range outer {
		if m[0].key != entityKey {
			d.stack = append(d.stack, m)
		}
	}
	outer = d.stack[from:]
	twins := map[key]int{}
	for i, m := range outer {
		twins[m[0].key] = from + i
	}
	for _, m := range inner {
		i, both := twins[m[0].key]
		switch {
		case !both:
			d.stack = append(d.stack, m)
		case d.stack[i].is('n'):
			d.stack[i] = m
		case m.is('n') || bookkeeping.has(m[0].key):
		case !d.agree(d.stack[i], m):
			d.errorAt(d.at(m), quote(d.name(m))+` has one value under "rule" and another outside it`, "make them equal, or remove one")
		case hasRef(d.stack[i]):
			d.stack[i] = m
		}
	}
	return slices.Clip(d.stack[from:])
}

func hasRef(v value) bool {
	return slices.ContainsFunc(v, func(t token) bool { return t.key == refKey })
}

func isRef(v value) bool { return v.is('{') && v.member(refKey) != nil }

// agree reports whether two values mean the same. A $ref agrees with anything.
func (d *decoder) agree(a, b value) bool {
	switch {
	case isRef(a) || isRef(b):
		return true
	case a.is('{') && b.is('{'):
		return d.agreeObjects(a, b)
	case a.is('[') && b.is('['):
		return slices.EqualFunc(a.collect(), b.collect(), d.agree)
	case len(a) > 1 || len(b) > 1:
		return false
	case bytes.Equal(d.content(a), d.content(b)):
		return true
	case a.is('"') && b.is('"'):
		return false
	}
	if x, ok := d.integer(a); ok {
		y, ok := d.integer(b)
		return ok && x == y
	}
	x, okA := d.number(a)
	y, okB := d.number(b)
	return okA && okB && x == y
}

func (d *decoder) agreeObjects(a, b value) bool {
	unmatched := map[key]value{}
	for m := range a.children() {
		if !m.is('n') {
			unmatched[m[0].key] = m
		}
	}
	for m := range b.children() {
		if twin := unmatched[m[0].key]; !m.is('n') {
			if twin == nil || !d.agree(twin, m) {
				return false
			}
			delete(unmatched, m[0].key)
		}
	}
	return len(unmatched) == 0
}
