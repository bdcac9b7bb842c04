package converter

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
)

// An object is a JSON object that is being read into a struct, such as a rule.
type object struct {
	members
	value value
	shape *shape
	into  reflect.Value
	idle  bool // it is switched off, so unknown codes are kept aside, not refused
}

func (o *object) pointer() any { return o.into.Addr().Interface() }

func typed[T any](o *object) *T {
	t, _ := o.pointer().(*T)
	return t
}

// objectReader is what a decoder needs to read objects.
type objectReader struct {
	stack    members // of the objects being read
	seenIn   []int   // by key, the last object that had it
	gathered int     // objects so far

	failed []failure // in the rule being read, so that one typo is one error
	misses map[missKey]miss

	kept      []keptMember
	extra     []byte
	lastExtra string
}

type failure struct {
	object int32 // its offset
	key    key
}

// A keptMember is a member that goes into an Extra. If it has no name, it records how the
// document spelt a field's value. Encode writes that spelling again unless the value has
// changed.
type keptMember struct {
	key        key
	name, text []byte
}

// readObject fills in o.into. It returns what it kept aside, if o.into has no
// Extra to hold that.
func (d *decoder) readObject(o *object) (extra string) {
	keptBefore := len(d.kept)
	o.into.Set(o.shape.defaults)
	for _, m := range o.members {
		if f := o.shape.field(m[0].key); f == nil {
			d.readOther(o, m)
		} else if !m.is('n') {
			d.readField(o, f, m)
		}
	}
	for i := range o.shape.fields {
		if f := &o.shape.fields[i]; f.has(required) && o.find(f.key) == nil && !d.hasFailed(o.value, f.key) {
			d.missingField(o, f)
		}
	}
	if o.shape.finish != nil {
		o.shape.finish(d, o)
	}
	for _, m := range o.members {
		if f := o.shape.field(m[0].key); f != nil && f.spell != nil && !m.is('n') {
			if text := d.spelling(f, m); string(text) != f.spell(o.pointer()) {
				d.keep(f.key, text)
			}
		}
	}

	extra = d.takeExtra(o.shape, keptBefore)
	if extra != "" && o.shape.extra != nil {
		o.into.FieldByIndex(o.shape.extra).SetString(extra)
		return ""
	}
	return extra
}

// readPart reads an object inside a rule.
func (d *decoder) readPart(s *shape, v value, into reflect.Value, idle bool) (extra string) {
	defer d.release(len(d.stack))
	return d.readObject(&object{d.gather(v), v, s, into, idle})
}

func (d *decoder) readField(o *object, f *field, m value) {
	if isRef(m) {
		d.fail(o, f.key)
		d.badRef(m)
		return
	}
	into, keptBefore := f.in(o.into), len(d.kept)
	r := f.codec.read(d, m, into)
	if r == wrongType && f.has(lenient) {
		d.warnUnknown(m, quote(d.name(m))+" is ignored, since it can't be "+d.show(m), "it must be "+f.codec.want())
		return
	}
	if r == wrongType || r == wrongCode && !o.idle {
		d.refuse(o, m, f.codec.want())
		return
	}
	if f.has(zeroIsDefault) && into.IsZero() {
		into.Set(f.in(o.shape.defaults))
	}
	if f.spell != nil || len(d.kept) > keptBefore {
		return
	}
	if r != exact || f.has(optional) && o.shape.holdsDefault(f, o.into) || f.has(zeroIsUnset) && into.IsZero() {
		d.keep(f.key, d.spelling(f, m))
	}
}

// readOther deals with a member that is not one of the shape's fields.
func (d *decoder) readOther(o *object, m value) {
	switch k := m[0].key; {
	case bookkeeping.has(k):
	case k == refKey && !m.is('n'):
		for _, f := range o.shape.fields {
			d.fail(o, f.key)
		}
		d.badRef(m)
		return
	case k < knownKeys && (m.is('n') || o.shape.inFamily.has(k) || k == entityKey):
		if f := o.shape.family[0].field(k); f != nil && f.has(additive) && !m.is('n') {
			d.warnUnknown(m, quote(d.name(m))+" is ignored in sentinel-golang's dialect", `"sluice fmt" writes the rule in Java's; then add the key`)
		}
		return // absent, or without effect beside the other keys
	case k >= knownKeys && !m.is('n'):
		if d.checkSpelling(o, m) && d.rule.golang {
			return // harmless only beside this dialect's defaults
		}
		fallthrough
	default:
		if k < knownKeys && (!commonKeys.has(k) || d.rule.format != nil && d.rule.format.notInJava) {
			d.reviewUnknown(m)
		}
		d.checkRepeats(m)
	}
	d.kept = append(d.kept, keptMember{m[0].key, d.rawName(m), d.compact(m)})
}

func (d *decoder) missingField(o *object, f *field) {
	d.fail(o, f.key)
	if i := slices.IndexFunc(o.members, func(m value) bool { return m[0].key == f.key }); i >= 0 {
		d.badValue(o.members[i], f.about) // null
		return
	}
	d.errorAt(place{o.value[0].start, f.name}, quote(f.name)+" is missing", "add "+f.about)
}

func (d *decoder) badRef(m value) {
	d.errorAt(d.at(m), quote(d.name(m))+` is a "$ref" link to a value elsewhere`,
		"write the value out, or have the dashboard save without links (fastjson's DisableCircularReferenceDetect)")
}

// refuse reports a member's value, unless it has been already.
func (d *decoder) refuse(o *object, m value, want string) {
	if !d.hasFailed(o.value, m[0].key) {
		d.fail(o, m[0].key)
		d.badValue(m, want)
	}
}

func (d *decoder) fail(o *object, k key) {
	if !d.errors.full() {
		d.failed = append(d.failed, failure{o.value[0].start, k})
	}
}

func (d *decoder) hasFailed(object value, k key) bool {
	return slices.Contains(d.failed, failure{object[0].start, k})
}

// spelling returns a field's value as the document has it, in its proper JSON type.
func (d *decoder) spelling(f *field, m value) []byte {
	switch f.codec.(type) {
	case nested:
		return []byte("{}")
	case text, scalar:
		if !m.is('"') {
			return []byte(quoteJSON(d.string(m)))
		}
	case flag:
		return bytes.ToLower(d.content(m))
	default:
		if m.is('0') && len(d.raw(m)) == 1 {
			break
		}
		if n, ok := d.integer(m); ok {
			return strconv.AppendInt(nil, n, 10)
		}
		if n, ok := d.number(m); ok {
			return []byte(formatNumber(n))
		}
	}
	return d.compact(m)
}

func (d *decoder) keep(k key, text []byte) { d.kept = append(d.kept, keptMember{key: k, text: text}) }

// takeExtra joins what was kept aside since d.kept had this length into a JSON
// object: spellings in a fixed order, then other members in the document's.
func (d *decoder) takeExtra(s *shape, from int) string {
	written := s.family[0]
	kept := slices.DeleteFunc(d.kept[from:], func(m keptMember) bool { return m.name == nil && written.byKey[m.key] == nil })
	d.kept = d.kept[:from]
	if len(kept) == 0 {
		return ""
	}
	rank := func(m keptMember) key {
		if m.name == nil {
			return m.key
		}
		return knownKeys
	}
	slices.SortStableFunc(kept, func(a, b keptMember) int { return cmp.Compare(rank(a), rank(b)) })

	extra := d.extra[:0]
	for _, m := range kept {
		extra = append(extra, ',')
		if m.name == nil {
			extra = append(append(append(extra, '"'), written.byKey[m.key].name...), '"')
		}
		extra = append(append(append(extra, m.name...), ':'), m.text...)
	}
	extra[0] = '{'
	extra = append(extra, '}')
	d.extra = extra
	if string(d.extra) != d.lastExtra { // neighbours often have the same
		d.lastExtra = string(d.extra)
	}
	return d.lastExtra
}

// A site is where the document has, or would have, a typed field.
type site struct {
	place
	member     value // nil if it is absent
	failed     bool  // it has been reported
	hasDefault bool
}

// locate finds a typed field of the rule being read, by its path as in core.Fault.
func (d *decoder) locate(path string, item int) site {
	return d.locateIn(d.rule.shape, d.rule.value, d.rule.members, path, item)
}

func (d *decoder) locateIn(s *shape, v value, ms members, path string, item int) site {
	for _, f := range s.fields {
		rest, ok := strings.CutPrefix(path, f.to)
		if f.to == "" || !ok || rest != "" && rest[0] != '.' {
			continue
		}
		m := ms.find(f.key)
		here := site{place{v[0].start, f.name}, m, d.hasFailed(v, f.key), !f.in(s.defaults).IsZero()}
		if m != nil {
			here.place = d.at(m)
		}
		if rest == "" || here.failed {
			return here
		}
		switch c := f.codec.(type) {
		case conditions:
			return c.locate(d, here, rest[1:], item)
		case nested:
			if m == nil {
				inner := d.locateIn(c.shape, v, nil, rest[1:], item)
				inner.field = f.name + "." + inner.field
				return inner
			}
			return d.locateIn(c.shape, m, m.collect(), rest[1:], item)
		case list:
			for i, element := range c.items(m) {
				if i == item {
					return d.locateIn(c.shape, element, element.collect(), rest[1:], item)
				}
			}
		}
	}
	return site{place: place{v[0].start, path}}
}

// badRange reports an error of the typed rule in the document's terms.
func (d *decoder) badRange(fault core.Fault) {
	if d.errors.full() {
		return
	}
	at := d.locate(fault.Field, fault.Item)
	if at.failed {
		return
	}
	if at.member.is('[') && fault.With == "" && fault.Item < at.member.len() {
		if item := at.member.collect()[fault.Item]; isScalar(item) && !strings.Contains(fault.Field, ".") { // one of several texts
			at.member, at.offset = item, item[0].start
		}
	}
	message := quote(at.field) + " is missing"
	if at.member != nil {
		message = quote(at.field) + " can't be " + d.show(at.member)
	} else if at.hasDefault {
		message = quote(at.field) + " can't stay at its default"
	}
	if fault.With != "" {
		if with := d.locate(fault.With, fault.Item); with.failed {
			return
		} else if with.member != nil {
			message += " while " + quote(with.field) + " is " + d.show(with.member)
		}
	}
	d.errorAt(at.place, message, "it must be "+fault.Want)
}
