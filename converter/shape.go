package converter

import (
	"reflect"
	"slices"
	"strings"
)

// A field declares one key of an object. Reading, writing, near misses and the
// schema all follow from it. Its default comes from its shape, and its range
// from the typed rule's Faults.
type field struct {
	name  string
	key   key
	to    string // the path of the typed field that holds it, if one does
	codec codec
	traits
	about string

	// spell writes the field where the codec can't, from a pointer to the typed
	// object. It returns "" to leave the field out.
	spell func(typed any) string
	// usedIf, if set, tells from a pointer to the typed object whether the field has any effect.
	usedIf func(typed any) bool

	index  []int  // to, resolved
	simple string // name, simplified
}

type traits uint16

const (
	required      traits = 1 << iota
	optional             // not written at its default, unless the document had it
	foreign              // Java Sentinel ignores it
	marker               // only this kind has it, so it tells the kind
	ownDialect           // only this dialect has it, so it tells the dialect
	zeroIsDefault        // 0 stands for the default
	explicit             // written even at its default, which is not Java's
	lenient              // a near miss or a wrong type is only a warning, since stored documents may use the name
	javaLong             // Java holds it in 64 bits, not 32
	additive             // Java ignores it, but still enforces the rest of the rule as written
	zeroIsUnset          // core fills in the default for 0, so a 0 that was read is kept aside

	extension = optional | foreign
)

func (t traits) has(trait traits) bool { return t&trait == trait }

func declare(name, to string, c codec, t traits, about string) field {
	return field{name: name, key: declareKey(name), to: to, codec: c, traits: t, about: about}
}

func (f field) with(t traits) field { f.traits |= t; return f }

func (f field) without(t traits) field { f.traits &^= t; return f }

func (f field) spelt(spell func(typed any) string) field { f.spell = spell; return f }

func usedIf[T any](f field, used func(*T) bool) field {
	f.usedIf = func(typed any) bool {
		t, _ := typed.(*T)
		return used(t)
	}
	return f
}

func (f *field) isUsedIn(typed reflect.Value) bool {
	return f.usedIf == nil || f.usedIf(typed.Addr().Interface())
}

// in returns the field's place in a typed object, or the zero Value if it has none.
func (f *field) in(typed reflect.Value) reflect.Value {
	if f.index == nil {
		return reflect.Value{}
	}
	for _, i := range f.index {
		typed = typed.Field(i)
	}
	return typed
}

// A shape is one way to spell a typed object: a rule in one dialect, or a part
// of a rule. Where one key changes the meaning of others, each of its values has
// a shape.
type shape struct {
	defaults reflect.Value // the typed object when no key is given
	fields   []field
	byKey    [knownKeys]*field
	extra    []int    // the typed object's Extra, if it has one
	family   []*shape // the other spellings of the same object
	inFamily keySet

	// finish, if set, runs after the fields are read. It does the work that needs several keys at once.
	finish func(d *decoder, o *object)
	// fill, if set, fills in the defaults of an addressable typed object.
	fill func(typed reflect.Value)
}

func newShape(defaults any, fields ...field) *shape {
	s := &shape{defaults: reflect.ValueOf(defaults), fields: slices.Clone(fields)}
	if extra, ok := s.defaults.Type().FieldByName("Extra"); ok {
		s.extra = extra.Index
	}
	for i := range s.fields {
		f := &s.fields[i]
		s.byKey[f.key], f.simple, f.index = f, simplify(f.name), nil
		if f.to == "" {
			continue
		}
		t := s.defaults.Type()
		for name := range strings.SplitSeq(f.to, ".") {
			typed, _ := t.FieldByName(name)
			f.index, t = append(f.index, typed.Index[0]), typed.Type
		}
	}
	return s
}

func (s *shape) then(finish func(d *decoder, o *object)) *shape { s.finish = finish; return s }

func (s *shape) field(k key) *field {
	if k >= knownKeys {
		return nil
	}
	return s.byKey[k]
}

// holdsDefault reports whether a field of a typed object is at its default.
func (s *shape) holdsDefault(f *field, typed reflect.Value) bool {
	if value := reflect.Indirect(f.in(typed)); value.Kind() == reflect.Slice {
		return value.Len() == 0
	}
	return f.index == nil || f.in(typed).Equal(f.in(s.defaults))
}

// fresh returns a new typed object with the shape's defaults.
func (s *shape) fresh() reflect.Value {
	typed := reflect.New(s.defaults.Type()).Elem()
	typed.Set(s.defaults)
	return typed
}

// relate makes a family of shapes, and returns the first.
func relate(family ...*shape) *shape {
	for _, s := range family {
		s.family = family
		for _, relative := range family {
			for _, f := range relative.fields {
				s.inFamily[f.key] = true
			}
		}
	}
	return family[0]
}

// variants builds a shape for each code of a key that changes others' meaning.
func variants(count int, build func(code int) *shape) []*shape {
	shapes := make([]*shape, count)
	for code := range shapes {
		shapes[code] = build(code)
	}
	return shapes
}

// variant returns the shape that a key of the rule being read selects. A bad
// code is reported when that key is read.
func (d *decoder) variant(selector key, shapes []*shape) *shape {
	code, _ := d.integer(d.rule.find(selector))
	if code < 0 || code >= int64(len(shapes)) {
		code = 0
	}
	return shapes[code]
}

// withDefaults returns an addressable copy of a typed object, defaults filled in.
func (s *shape) withDefaults(typed reflect.Value) reflect.Value {
	filled := reflect.New(typed.Type()).Elem()
	filled.Set(typed)
	if s.fill != nil {
		s.fill(filled)
	}
	return filled
}
