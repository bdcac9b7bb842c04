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

// closest finds the field that a name nearly is. Of equals, the first wins.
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

// checkSpelling refuses an unknown key that is a near miss of a field, since
// ignoring it would change the rule unnoticed.
func (d *decoder) checkSpelling(o *object, m value) {
	meant, known := d.misses[missKey{o.shape, m[0].key}]
	if !known {
		if d.misses == nil {
			d.misses = map[missKey]miss{}
		}
		meant = closest(d.name(m), slices.Concat([]*shape{o.shape}, o.shape.family))
		d.misses[missKey{o.shape, m[0].key}] = meant
		if meant.field == nil && d.warn != nil && o == &d.rule.object {
			d.reviewUnknown(m)
		}
	}
	if meant.field == nil {
		return
	}
	message, mend := quote(d.name(m))+" is not a field", "did you mean "+quote(meant.field.name)+"?"
	if d.isDefault(meant, m) {
		d.doubt(d.at(m), message+", and is ignored", mend)
		return
	}
	d.fault(d.at(m), message, mend)
	for _, f := range o.shape.fields {
		if f.key == meant.field.key || f.to != "" && f.to == meant.field.to && o.find(f.key) == nil {
			d.fail(o, f.key)
		}
	}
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
			return text == f.spell(typed.Addr().Interface()) || f.key == limitApp.key && text == `"default"`
		}
		return text == "0"
	}
	r := f.codec.read(d, m, f.in(typed))
	return (r == exact || r == lossy) &&
		(meant.shape.holdsDefault(f, typed) || f.has(zeroIsDefault) && f.in(typed).IsZero())
}
