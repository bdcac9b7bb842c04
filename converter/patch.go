package converter

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// Patch returns a document's text, changed as little as possible so that it
// holds the given rules. Comments, layout, unknown keys and the spelling of keys
// stay, in JSON and in YAML. A new rule gets the keys that it needs, and those
// that the rule before it has. A list becomes a bundle if it gains a second kind.
//
// Empty text counts as no rules; other text must be valid. If the text already
// holds the rules, Patch returns it as it is. Like [Encode], it returns an error
// for rules that would not read back the same.
func Patch(text []byte, rules core.Rules, opts ...Option) ([]byte, error) {
	if err := rules.Validate(); err != nil {
		return nil, err
	}
	if len(text) == 0 {
		text = []byte("[]\n")
	}
	p, err := newPatcher(text, opts)
	if err != nil {
		return nil, err
	}
	for wrapped := p.makeRoom(&rules); wrapped != nil; wrapped = p.makeRoom(&rules) {
		if p, err = newPatcher(wrapped, opts); err != nil {
			return nil, fmt.Errorf("making room for more rules: %w", err)
		}
	}
	patched, err := p.patch(rules)
	if err != nil { // the keys that told the list's kind may be gone
		p.addMarker = true
		if patched, err = p.patch(rules); err != nil {
			return nil, err
		}
	}
	switch original, marked := toUTF8(text); {
	case bytes.Equal(patched, original):
		return text, nil
	case marked:
		return append([]byte("\ufeff"), patched...), nil
	}
	return patched, nil
}

// ToJSON returns a document as JSON in UTF-8 with no byte order mark. JSON is
// otherwise left as it is, and is not checked. YAML must be valid. It becomes Java
// Sentinel's JSON, without its comments, and with few keys beside those that it has.
func ToJSON(data []byte, opts ...Option) ([]byte, error) {
	if text, _ := toUTF8(data); !startsAsYAML(text) {
		return text, nil
	}
	p, err := newPatcher(data, opts)
	if err != nil {
		return nil, err
	}
	return assemble(&p.doc.rules, func(f *format, rules reflect.Value) (string, error) {
		texts := make([]string, rules.Len())
		for i := range texts {
			texts[i] = p.newRule(f, rules.Index(i), p.doc.outline.rules[f][i].value)
		}
		return "[" + strings.Join(texts, ",") + "]", errors.Join(p.errs...)
	})
}

// An outline says where a decoder found each rule, and in which shape.
type outline struct {
	rules map[*format][]currentRule // in the order of the typed rules
}

func newOutline() *outline { return &outline{rules: map[*format][]currentRule{}} }

func (o *outline) add(f *format, r *currentRule) {
	o.rules[f] = append(o.rules[f], currentRule{object: object{value: r.value, shape: r.shape}, kind: r.kind, number: r.number})
}

// An edit says what becomes of one value of a document, whatever its syntax.
// With neither text nor parts, the value stays as it is.
type edit struct {
	from  int    // the value's index in its list or object, or isNew
	name  string // the key of a new member
	text  string // the JSON that takes the value's place
	parts []edit // what the list or object holds from now on; not nil if that changes
}

const isNew = -1

func (e edit) changes() bool { return e.text != "" || e.parts != nil }

// editOf returns the edit that gives a list or an object these parts.
func editOf(v value, parts []edit) edit {
	same := len(parts) == v.len()
	for i, part := range parts {
		same = same && part.from == i && !part.changes()
	}
	if same {
		return edit{}
	}
	return edit{parts: append([]edit{}, parts...)}
}

// A patcher works out the edit of one document.
type patcher struct {
	doc       *decoder
	top       value
	enc       encoder
	addMarker bool // give the first rule a key that tells its kind
	errs      []error
}

func newPatcher(text []byte, opts []Option) (*patcher, error) {
	d := &decoder{outline: newOutline()}
	_, err := d.decode(text, opts)
	return &patcher{doc: d, top: d.tokens, enc: encoder{patching: true}}, err
}

// makeRoom returns the text with its single rule in a list, or its list in a
// bundle, if the rules need that. Otherwise it returns nil.
func (p *patcher) makeRoom(rules *core.Rules) []byte {
	have, want := formatsIn(&p.doc.rules), formatsIn(rules)
	switch {
	case p.doc.inBundle:
	case p.top.is('{') && (rules.Len() != 1 || have[0] != want[0]):
		return newSplicer(p.doc).wrap("")
	case len(want) > 1 && p.doc.kind == KindIsolation:
		return newSplicer(p.doc).wrap(string(KindIsolation))
	case len(want) > 1:
		return newSplicer(p.doc).wrap(string(append(have, want...)[0].kind))
	}
	return nil
}

// patch applies the edit, and checks that the result holds the rules.
func (p *patcher) patch(rules core.Rules) ([]byte, error) {
	p.errs = nil
	e := p.editDocument(&rules)
	if err := errors.Join(p.errs...); err != nil {
		return nil, err
	}
	text := newSplicer(p.doc).apply(e)
	read, err := Decode(text, WithKind(p.doc.kind))
	if err == nil {
		if changes := p.enc.diff(rules, read); len(changes) > 0 {
			err = errors.New(changes[0].String())
		}
	}
	switch {
	case err == nil:
		return text, nil
	case p.doc.yaml != nil && bytes.ContainsRune(p.doc.yaml.text, '&'):
		return nil, fmt.Errorf("the rules would not read back, perhaps as they share a YAML anchor, so edit the file by hand: %w", err)
	}
	return nil, fmt.Errorf("the rules would not read back: %w", err)
}

func (p *patcher) editDocument(rules *core.Rules) edit {
	if p.doc.inBundle {
		return p.editBundle(rules)
	}
	want := formatsIn(rules)
	if len(want) == 0 {
		return editOf(p.top, nil)
	}
	parts := p.editRules(want[0], rules)
	if p.top.is('{') {
		if parts[0].from == isNew {
			return p.editRule(want[0], 0, want[0].in(rules).Index(0))
		}
		return parts[0]
	}
	return editOf(p.top, parts)
}

func (p *patcher) editBundle(rules *core.Rules) edit {
	lists := p.top.collect()
	parts := make([]edit, len(lists))
	var added []edit
	for _, f := range formats {
		rest, first := p.editRules(f, rules), 0
		for i, list := range lists {
			kind := core.Kind(strings.ToLower(p.doc.name(list)))
			if !slices.Contains(Kinds(), kind) || formatOf(kind) != f {
				continue
			}
			// Flow rules may be in two lists. Each stays in its own, and new ones go under "flow".
			var own []edit
			end := first + list.len()
			rest = slices.DeleteFunc(rest, func(e edit) bool {
				belongs := first <= e.from && e.from < end || e.from == isNew && kind == f.kind
				if belongs {
					e.from = max(isNew, e.from-first)
					own = append(own, e)
				}
				return belongs
			})
			if parts[i], first = editOf(list, own), end; list.is('n') && len(own) > 0 {
				parts[i] = edit{text: listOfNew(own)}
			}
		}
		if len(rest) > 0 {
			added = append(added, edit{from: isNew, name: string(f.kind), text: listOfNew(rest)})
		}
	}
	for i := range lists {
		parts[i].from = i
	}
	return editOf(p.top, slices.Concat(parts, added))
}

func listOfNew(items []edit) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.text
	}
	return "[" + strings.Join(texts, ",") + "]"
}

// editRules returns an edit for each of the rules of one kind.
func (p *patcher) editRules(f *format, rules *core.Rules) []edit {
	before, after := f.in(&p.doc.rules), f.in(rules)
	start, old, current := p.enc.pair(f, before, after)
	for i, r := range current[:min(len(old), len(current))] {
		if r.twin == nil && old[i].twin == nil && len(diffFields(old[i], r)) == 1 { // renamed
			r.twin, old[i].twin = old[i], r
		}
	}

	parts := make([]edit, after.Len())
	var neighbour value
	if before.Len() > 0 {
		neighbour = p.doc.outline.rules[f][0].value
	}
	for i := range parts {
		from, changed := i, p.addMarker && i == 0
		switch at := i - start; {
		case at < 0:
		case at >= len(current):
			from += before.Len() - after.Len()
		case current[at].twin == nil:
			parts[i] = edit{from: isNew, text: p.newRule(f, after.Index(i), neighbour)}
			continue
		default:
			from, changed = start+current[at].twin.index, changed || diffFields(current[at].twin, current[at]) != nil
		}
		if changed {
			parts[i] = p.editRule(f, from, after.Index(i))
		}
		parts[i].from, neighbour = from, p.doc.outline.rules[f][from].value
	}
	return parts
}

// editRule turns the document's rule at an index into another. It keeps the
// rule's dialect if that can express the change, and else rewrites it in Java's.
func (p *patcher) editRule(f *format, index int, rule reflect.Value) edit {
	old := p.doc.outline.rules[f][index]
	before, _ := p.enc.item(old.shape, f.in(&p.doc.rules).Index(index))
	after, _ := p.enc.item(old.shape, rule)
	if c, both := p.compare(before, after); both != nil && !p.addMarker {
		if e := c.editObject(old.shape, old.value, both[0], both[1]); p.readsAs(old.kind, p.doc.edited(old.value, e), rule) {
			return e
		}
	}
	if c, both := p.compare(p.encode(f, rule)); both != nil {
		return c.editObject(f.java, old.value, nil, both[0])
	}
	return edit{}
}

// newRule writes a rule with the keys that it needs. It adds the keys of like, a rule next to
// it in the document, so that the two look alike.
func (p *patcher) newRule(f *format, rule reflect.Value, like value) string {
	c, scanned := p.compare(p.encode(f, rule))
	if scanned == nil {
		return "{}" // encode has reported why
	}
	return c.brief(f.java, scanned[0], like)
}

// encode writes a rule in full, in Java's dialect.
func (p *patcher) encode(f *format, rule reflect.Value) string {
	text, err := p.enc.item(f.java, rule)
	if err != nil {
		p.errs = append(p.errs, fmt.Errorf("a %s rule: %w", f.kind, err))
	}
	return text
}

func (p *patcher) readsAs(kind core.Kind, text string, rule reflect.Value) bool {
	f, d := formatOf(kind), decoder{scanner: scanner{yaml: p.doc.yaml}, inBundle: p.doc.inBundle}
	v, read := d.scan([]byte(text)), f.java.fresh()
	d.rule.kind = kind
	if d.readRule(f, v, read); len(d.errors) > 0 {
		return false
	}
	got, _ := p.enc.item(f.java, read)
	want, _ := p.enc.item(f.java, rule)
	c, both := p.compare(got, want)
	return both != nil && c.full.agree(both[0], both[1])
}

// compare scans rules that the encoder wrote. It returns no values if one is invalid JSON.
func (p *patcher) compare(texts ...string) (comparison, []value) {
	c := comparison{doc: p.doc, full: new(decoder)}
	if list := c.full.scan([]byte("[" + strings.Join(texts, ",") + "]")); list != nil {
		return c, list.collect()
	}
	return c, nil
}
