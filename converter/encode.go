package converter

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/core"
)

// Encode writes valid rules as Java Sentinel's JSON, with defaults filled in: a
// list for one kind, a bundle for several. Extensions are written where a rule
// uses them, and each rule's Extra after its fields.
//
// The result decodes to the same rules. What could not, such as a warm-up of
// 1.5 s, is an error.
func Encode(rules core.Rules) ([]byte, error) {
	if err := rules.Validate(); err != nil {
		return nil, err
	}
	var e encoder
	return assemble(&rules, func(f *format, list reflect.Value) (string, error) { return e.list(f.java, list) })
}

// assemble joins the lists that write returns into an indented document, and checks that it reads back.
func assemble(rules *core.Rules, write func(f *format, list reflect.Value) (string, error)) ([]byte, error) {
	var (
		kind   core.Kind
		bundle []string
	)
	document := "[]"
	for _, f := range formatsIn(rules) {
		var err error
		if document, err = write(f, f.in(rules)); err != nil {
			return nil, err
		}
		kind, bundle = f.kind, append(bundle, `"`+string(f.kind)+`":`+document)
	}
	if len(bundle) > 1 {
		kind, document = "", "{"+strings.Join(bundle, ",")+"}"
	}
	if len(document) >= MaxSize {
		return nil, fmt.Errorf("with defaults filled in, the rules take over %d MiB; split them between several sources", MaxSize>>20)
	}

	text := jsontext.Value(document)
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		return nil, fmt.Errorf("writing the rules: %w", err)
	}
	if len(text) >= MaxSize {
		text = jsontext.Value(document)
	}
	text = append(text, '\n')
	if _, err := Decode(text, WithKind(kind)); err != nil {
		return nil, fmt.Errorf("the rules would not read back: %w", err)
	}
	return text, nil
}

// An encoder writes typed objects as compact JSON. Even with an error it returns the best text
// that it can, so that Diff can show an invalid rule.
type encoder struct {
	extras map[string][]extraMember // parsed

	// With patching set, two rules that mean the same are written as the same text. The
	// encoder then ignores the spellings and nulls in a rule's Extra, and a zero in a field
	// that has no effect.
	patching bool
}

type extraMember struct {
	key        key
	name, text string // as JSON
}

func (e *encoder) list(s *shape, items reflect.Value) (string, error) {
	texts := make([]string, items.Len())
	var errs []error
	for i := range texts {
		var err error
		if texts[i], err = e.item(s, items.Index(i)); err != nil {
			if rule, ok := items.Index(i).Interface().(core.Rule); ok {
				err = fmt.Errorf("%s rule %d: %w", rule.Kind(), i+1, err)
			}
			errs = append(errs, err)
		}
	}
	return "[" + strings.Join(texts, ",") + "]", errors.Join(errs...)
}

// item writes a rule, or an item of one of its lists. Extra may hold the way in which the
// document spelt a value. That spelling is used unless the value has since changed.
func (e *encoder) item(s *shape, item reflect.Value) (string, error) {
	var extra string
	if s.extra != nil {
		extra = item.FieldByIndex(s.extra).String()
	}
	filled := s.withDefaults(item)
	plain, err := e.object(s, filled, extra, false)
	if err != nil || extra == "" || e.patching && s.fill != nil {
		return plain, err
	}
	if spelt, _ := e.object(s, filled, extra, true); spelt != plain && e.sameMeaning(s, spelt, filled) {
		return spelt, nil
	}
	return plain, nil
}

// sameMeaning reports whether text is valid and reads as the typed object.
func (e *encoder) sameMeaning(s *shape, text string, filled reflect.Value) bool {
	var d decoder
	v, read := d.scan([]byte(text)), s.fresh()
	if rule, ok := filled.Interface().(core.Rule); v != nil && ok {
		d.rule.kind = rule.Kind()
		d.readRule(formatOf(rule.Kind()), v, read)
	} else if v != nil {
		d.readPart(s, v, read, false)
	}
	if len(d.errors) > 0 {
		return false
	}
	want, _ := e.object(s, filled, "", false)
	got, _ := e.object(s, s.withDefaults(read), "", false)
	return got == want
}

// object writes a typed object's fields, then the other members of extra.
func (e *encoder) object(s *shape, typed reflect.Value, extra string, useSpellings bool) (string, error) {
	kept, err := e.parseExtra(extra)
	errs := []error{err}
	out := append(make([]byte, 0, 256), '{')
	add := func(name ...string) {
		if len(out) > 1 {
			out = append(out, ',')
		}
		for _, part := range name {
			out = append(out, part...)
		}
	}
	for i := range s.fields {
		f := &s.fields[i]
		var spelling string
		if at := slices.IndexFunc(kept, func(m extraMember) bool { return m.key == f.key }); at >= 0 {
			spelling = kept[at].text
		}
		text, err := e.field(s, f, typed, spelling, useSpellings)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", f.name, err))
		}
		if text != "" {
			add(`"`, f.name, `":`, text)
		}
	}
	for _, m := range kept {
		if !s.inFamily.has(m.key) && (!e.patching || m.text != "null") {
			add(m.name, ":", m.text)
		}
	}
	return string(append(out, '}')), errors.Join(errs...)
}

// field writes one field's value, or "" to leave it out.
func (e *encoder) field(s *shape, f *field, typed reflect.Value, spelling string, useSpellings bool) (string, error) {
	part, isNested := f.codec.(nested)
	switch {
	case isNested && f.in(typed).IsZero():
		return "", nil
	case isNested && spelling != "":
		return e.object(part.shape, f.in(typed), spelling, useSpellings)
	case useSpellings && spelling != "":
		return spelling, nil
	case f.spell != nil:
		return f.spell(typed.Addr().Interface()), nil
	case f.has(optional) && s.holdsDefault(f, typed):
		return "", nil
	case e.patching && !f.isUsedIn(typed) && f.in(typed).IsZero():
		return f.codec.write(e, f.in(s.defaults))
	default:
		return f.codec.write(e, f.in(typed))
	}
}

func (e *encoder) parseExtra(extra string) ([]extraMember, error) {
	kept, known := e.extras[extra]
	if known || extra == "" {
		return kept, nil
	}
	var d decoder
	v := d.scan([]byte(extra))
	if !v.is('{') {
		return nil, fmt.Errorf("its Extra must be empty or a JSON object, not %s", quote(extra))
	}
	for m := range v.children() {
		kept = append(kept, extraMember{m[0].key, string(d.rawName(m)), string(d.compact(m))})
	}
	if e.extras == nil {
		e.extras = map[string][]extraMember{}
	}
	e.extras[extra] = kept
	return kept, nil
}
