package converter

import "slices"

// A miss is the field that an unknown key was probably meant to be, if any.
type miss struct {
	shape *shape
	field *field
}

type missKey struct {
	shape *shape
	key   key
}

// closest finds the field whose name is the fewest edits from a name. In a tie, the first wins.
func closest(name string, shapes []*shape) (best miss) {
	name, fewest := simplify(name), 0
	for _, s := range shapes {
		for i := range s.fields {
			f := &s.fields[i]
			if edits, near := nearMiss(name, f.simple); near && (best.field == nil || edits < fewest) {
				best, fewest = miss{s, f}, edits
			}
		}
	}
	return best
}

// misspellsLimit reports whether an unknown key is probably a typo for a flow rule's limit.
// Such a typo must not turn a limit for one caller into a list that admits only it.
func (d *decoder) misspellsLimit(m value) bool {
	meant := d.meant(javaFlow, m)
	return meant.field != nil && meant.field.to == count.to
}

// meant finds the field of which an unknown key is probably a typo. The answer is cached for
// the rest of the document.
func (d *decoder) meant(s *shape, m value) miss {
	meant, known := d.misses[missKey{s, m[0].key}]
	if !known {
		if d.misses == nil {
			d.misses = map[missKey]miss{}
		}
		meant = closest(d.name(m), slices.Concat([]*shape{s}, s.family))
		d.misses[missKey{s, m[0].key}] = meant
	}
	return meant
}

// checkSpelling refuses an unknown key that is a near miss of a field, since
// ignoring it would change the rule unnoticed.
func (d *decoder) checkSpelling(o *object, m value) (near bool) {
	meant := d.meant(o.shape, m)
	if meant.field == nil || d.errors.full() || isNote(d.name(m)) {
		d.reviewUnknown(m)
		return false
	}
	message, fix := quote(d.name(m))+" is not a field", "did you mean "+quote(meant.field.name)+"?"
	if meant.field.has(lenient) || d.isDefault(meant, m) {
		d.warnUnknown(m, message+", and is ignored", fix)
		return true
	}
	d.errorAt(d.at(m), message, fix)
	for _, f := range o.shape.fields {
		if f.key == meant.field.key || f.to != "" && f.to == meant.field.to && o.find(f.key) == nil {
			d.fail(o, f.key)
		}
	}
	return true
}

// isDefault reports whether a value is the default of the field that was meant.
func (d *decoder) isDefault(meant miss, m value) bool {
	f, typed := meant.field, meant.shape.fresh()
	if f.has(required) {
		return false
	}
	switch f.codec.(type) {
	case nested:
		return false
	case list:
		return m.is('[') && len(m) == 1
	}
	if f.index == nil {
		text := string(d.spelling(f, m))
		if f.spell != nil {
			return text == f.spell(typed.Addr().Interface())
		}
		return text == "0"
	}
	r := f.codec.read(d, m, f.in(typed))
	return (r == exact || r == lossy) &&
		(meant.shape.holdsDefault(f, typed) || f.has(zeroIsDefault) && f.in(typed).IsZero())
}
