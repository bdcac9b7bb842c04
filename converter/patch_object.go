package converter

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// A comparison edits one rule of a document. It looks at the rule as the encoder
// writes it in full, before and after the change, and touches only the members
// that differ between those two.
type comparison struct {
	doc  *decoder // holds the document
	full *decoder // holds the encoder's texts
}

// editObject edits the document's object v. With no before, it makes every member
// equal to that of after.
func (c comparison) editObject(s *shape, v, before, after value) edit {
	var parts []edit
	written := c.doc.byName(v)
	was, wanted := c.full.byName(before), c.full.byName(after)
	unchanged := func(name string) bool {
		b, a := was[name], wanted[name]
		return before != nil && (b == nil && a == nil || b != nil && a != nil && c.full.agree(b, a))
	}
	for i, m := range v.collect() {
		var e edit
		switch name := strings.ToLower(c.doc.name(m)); {
		case m[0].key == entityKey && m.is('{'):
			e = c.editObject(s, m, before, after)
		case unchanged(name), isRef(m), m.is('n') && wanted[name] == nil:
		case wanted[name] == nil:
			continue
		default:
			e = c.editValue(s.field(m[0].key), m, was[name], wanted[name])
		}
		e.from = i
		parts = append(parts, e)
	}

	// A dashboard's entity has the rule's keys under "rule", and only at times beside it too.
	if v.member(entityKey) == nil || v.member(resource.key) != nil {
		for _, m := range c.needed(s, after, nil) {
			if name := c.full.name(m); written[strings.ToLower(name)] == nil && !unchanged(strings.ToLower(name)) {
				parts = append(parts, edit{from: isNew, name: name, text: c.briefValue(s.field(m[0].key), m)})
			}
		}
	}
	return editOf(v, parts)
}

func (c comparison) editValue(f *field, v, before, after value) edit {
	if f != nil {
		if part, ok := f.codec.(nested); ok && v.is('{') {
			return c.editObject(part.shape, v, before, after)
		}
		if items, ok := f.codec.(list); ok && v.is('[') {
			return c.editList(items, v, before, after)
		}
	}
	if bytes.Equal(c.doc.compact(v), c.full.raw(after)) {
		return edit{}
	}
	return edit{text: c.briefValue(f, after)}
}

// editList keeps the items that are the same, and edits the others in turn.
func (c comparison) editList(l list, v, before, after value) edit {
	var (
		items   = v.collect()
		indexes []int // in items, of those that the typed rule has
		skipped []edit
	)
	for i, item := range items {
		if l.skip != nil && l.skip(item) {
			skipped = append(skipped, edit{from: i})
		} else {
			indexes = append(indexes, i)
		}
	}
	old, same := make([]value, len(indexes)), map[string][]int{}
	if before != nil {
		old = before.collect()
		for i, item := range old {
			same[string(c.full.raw(item))] = append(same[string(c.full.raw(item))], i)
		}
	}

	current := after.collect()
	parts, taken := make([]edit, len(current)), make([]bool, len(old))
	for i, item := range current {
		parts[i].from = isNew
		if text := string(c.full.raw(item)); len(same[text]) > 0 {
			parts[i].from, taken[same[text][0]], same[text] = indexes[same[text][0]], true, same[text][1:]
		}
	}
	for i, item := range current {
		switch {
		case parts[i].from != isNew:
		case i < len(old) && !taken[i]:
			parts[i] = c.editObject(l.shape, items[indexes[i]], old[i], item)
			parts[i].from = indexes[i]
		default:
			parts[i].text = c.brief(l.shape, item, nil)
		}
	}
	for _, e := range skipped {
		parts = slices.Insert(parts, min(e.from, len(parts)), e)
	}
	return editOf(v, parts)
}

// needed picks members of an object that the encoder wrote in full. It returns those that
// can't be left out, and those that like also has. like is an object of the document, or nil.
func (c comparison) needed(s *shape, object, like value) (needed []value) {
	var firstMarker value
	for m := range object.children() {
		f := s.field(m[0].key)
		if f == nil || f.has(explicit) || like != nil && like.member(f.key) != nil || !c.full.isDefault(miss{s, f}, m) {
			needed = append(needed, m)
		} else if firstMarker == nil && f.has(marker) {
			firstMarker = m
		}
	}
	if firstMarker != nil && !slices.ContainsFunc(needed, func(m value) bool { return m[0].key.marks() != "" }) {
		needed = append(needed, firstMarker) // so that the rule tells its kind
	}
	return needed
}

// brief writes an object with only the members that are needed.
func (c comparison) brief(s *shape, object, like value) string {
	var members []string
	for _, m := range c.needed(s, object, like) {
		members = append(members, string(c.full.rawName(m))+":"+c.briefValue(s.field(m[0].key), m))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (c comparison) briefValue(f *field, v value) string {
	if f != nil {
		switch codec := f.codec.(type) {
		case nested:
			return c.brief(codec.shape, v, nil)
		case list:
			var items []string
			for item := range v.children() {
				items = append(items, c.brief(codec.shape, item, nil))
			}
			return "[" + strings.Join(items, ",") + "]"
		}
	}
	return string(c.full.raw(v))
}

// byName returns an object's members by their keys in lower case.
func (s *scanner) byName(object value) map[string]value {
	if object == nil {
		return nil
	}
	named := map[string]value{}
	for m := range object.children() {
		named[strings.ToLower(s.name(m))] = m
	}
	return named
}

// edited returns a value after an edit, as JSON without comments.
func (s *scanner) edited(v value, e edit) string {
	if e.parts == nil {
		return cmp.Or(e.text, string(s.raw(v)))
	}
	children, texts := v.collect(), make([]string, len(e.parts))
	for i, part := range e.parts {
		name, text := part.name, part.text
		if part.from != isNew {
			text = s.edited(children[part.from], part)
		}
		if v.is('{') {
			if part.from != isNew {
				name = s.name(children[part.from])
			}
			text = quoteJSON(name) + ":" + text
		}
		texts[i] = text
	}
	if v.is('{') {
		return "{" + strings.Join(texts, ",") + "}"
	}
	return "[" + strings.Join(texts, ",") + "]"
}
