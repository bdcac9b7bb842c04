package converter

import (
	"fmt"
	"iter"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/prose"
)

// A codec converts between a JSON value and a typed field. The reflect.Value is
// the zero one for a field that the typed object does not hold.
type codec interface {
	read(d *decoder, v value, into reflect.Value) reading
	write(e *encoder, from reflect.Value) (string, error)
	// want describes what read takes.
	want() string
}

// A reading is the result of reading one value with a codec.
type reading uint8

const (
	exact     reading = iota
	lossy             // read, but write would spell it otherwise
	wrongType         // not read
	wrongCode         // not read, though of the right type
)

// text is a string. With blankIsDefault, a blank one leaves the field alone.
type text struct{ blankIsDefault bool }

func (c text) read(d *decoder, v value, into reflect.Value) reading {
	if !d.isText(v) {
		return wrongType
	}
	if content := d.content(v); into.IsValid() && string(content) != into.String() {
		if s := string(content); !c.blankIsDefault || strings.TrimSpace(s) != "" {
			into.SetString(s)
		}
	}
	return exact
}

func (text) write(_ *encoder, from reflect.Value) (string, error) {
	if !from.IsValid() {
		return `""`, nil
	}
	quoted, err := jsontext.AppendQuote(nil, from.String())
	return string(quoted), err
}

func (text) want() string { return "text in double quotes" }

// scalar is a string, or a number or boolean that stands for its text.
type scalar struct{ text }

func (scalar) read(_ *decoder, v value, _ reflect.Value) reading {
	if v.is('{') || v.is('[') {
		return wrongType
	}
	return exact
}

// flag is a boolean. With inverse, the typed field holds its opposite.
type flag struct{ inverse bool }

func (c flag) read(d *decoder, v value, into reflect.Value) reading {
	b, ok := d.boolean(v)
	if !ok {
		return wrongType
	}
	if into.IsValid() {
		into.SetBool(b != c.inverse)
	}
	return exact
}

func (c flag) write(_ *encoder, from reflect.Value) (string, error) {
	return strconv.FormatBool(from.Bool() != c.inverse), nil
}

func (flag) want() string { return "true or false" }

// number is a real number.
type number struct{}

func (number) read(d *decoder, v value, into reflect.Value) reading {
	n, ok := d.number(v)
	if !ok {
		return wrongType
	}
	into.SetFloat(n)
	return exact
}

func (number) write(_ *encoder, from reflect.Value) (string, error) {
	return formatNumber(from.Float()), nil
}

func (number) want() string { return "a finite number, such as 20 or 0.5" }

func formatNumber(n float64) string { return string(jsontext.AppendFloat(nil, n, 64)) }

// integer is a whole number: of units, if the typed field is a duration.
type integer struct{ unit time.Duration }

var (
	whole   = integer{1}
	millis  = integer{time.Millisecond}
	seconds = integer{time.Second}
)

func (c integer) read(d *decoder, v value, into reflect.Value) reading {
	n, ok := d.integer(v)
	if !ok {
		return wrongType
	}
	return c.set(into, n)
}

// set stores n. A number that is too large for the typed field is clamped to the field's
// bounds, and the rule's own validation then refuses it.
func (c integer) set(into reflect.Value, n int64) reading {
	switch {
	case !into.IsValid():
		return exact
	case into.CanFloat():
		into.SetFloat(float64(n))
		return exact
	}
	most := (int64(math.MaxInt64) >> (64 - into.Type().Bits())) / int64(c.unit)
	held := max(-most, min(n, most))
	into.SetInt(held * int64(c.unit))
	if held != n {
		return lossy
	}
	return exact
}

func (c integer) write(_ *encoder, from reflect.Value) (string, error) {
	if from.CanFloat() {
		return formatNumber(from.Float()), nil
	}
	n := from.Int()
	if n%int64(c.unit) != 0 {
		return formatNumber(float64(n) / float64(c.unit)), fmt.Errorf("%v is not %s", time.Duration(n), c.want())
	}
	return strconv.FormatInt(n/int64(c.unit), 10), nil
}

func (c integer) want() string {
	switch c {
	case millis:
		return "a whole number of milliseconds"
	case seconds:
		return "a whole number of seconds"
	default:
		return "a whole number"
	}
}

// codes is a choice among numbers, or among words. Of two codes for one typed
// value, the first is written.
type codes []code

type code struct {
	json    string
	meaning string
	typed   reflect.Value
}

// choice pairs a typed value with its meaning.
func choice(typed any, meaning string) code {
	return code{meaning: meaning, typed: reflect.ValueOf(typed)}
}

// numbered gives the choices the codes from 0 up.
func numbered(choices ...code) codes {
	for i := range choices {
		choices[i].json = strconv.Itoa(i)
	}
	return choices
}

// selector returns codes, from 0 up, for a key that is checked but not stored in a typed field.
func selector(meanings ...string) codes {
	choices := make([]code, len(meanings))
	for i, meaning := range meanings {
		choices[i].meaning = meaning
	}
	return numbered(choices...)
}

func (c code) as(json string) code { c.json = json; return c }

func (c codes) read(d *decoder, v value, into reflect.Value) reading {
	json := d.raw(v)
	if len(json) > 1 {
		if n, ok := d.integer(v); ok {
			json = strconv.AppendInt(make([]byte, 0, 20), n, 10)
		} else if c[0].json[0] != '"' {
			return wrongType
		}
	}
	for i := range c {
		if c[i].json != string(json) {
			continue
		}
		if into.IsValid() {
			into.Set(c[i].typed)
			if i > 0 && c[i-1].typed.Equal(into) {
				return lossy
			}
		}
		return exact
	}
	return wrongCode
}

func (c codes) write(_ *encoder, from reflect.Value) (string, error) {
	for _, code := range c {
		if !from.IsValid() || code.typed.Equal(from) {
			return code.json, nil
		}
	}
	return "null", fmt.Errorf("%v has no code", from)
}

func (c codes) want() string {
	choices := make([]string, len(c))
	for i, code := range c {
		choices[i] = code.json + " (" + code.meaning + ")"
	}
	return prose.List(choices, "or")
}

// limit is a system rule's threshold: a pointer that is nil for any negative number.
type limit struct{ codec }

func (c limit) read(d *decoder, v value, into reflect.Value) reading {
	threshold := reflect.New(into.Type().Elem())
	r := c.codec.read(d, v, threshold.Elem())
	if n, _ := d.number(v); r == wrongType || n == -1 {
		return r
	} else if n < 0 {
		return lossy
	}
	into.Set(threshold)
	return r
}

func (c limit) write(e *encoder, from reflect.Value) (string, error) {
	if from.IsNil() {
		return "-1", nil
	}
	return c.codec.write(e, from.Elem())
}

// trigger is sentinel-golang's system threshold, which can't be off, and is
// rounded up for a field that holds whole units.
type trigger struct {
	number
	unit integer
}

func (c trigger) read(d *decoder, v value, into reflect.Value) reading {
	n, ok := d.number(v)
	if !ok || n < 0 {
		return wrongType
	}
	into.Set(reflect.New(into.Type().Elem()))
	if into.Elem().CanFloat() {
		into.Elem().SetFloat(n)
	} else {
		c.unit.set(into.Elem(), int64(min(math.Ceil(n), 1<<62)))
	}
	return exact
}

func (c trigger) write(e *encoder, from reflect.Value) (string, error) {
	if from.Type().Elem().Kind() == reflect.Float64 {
		return limit{c.number}.write(e, from)
	}
	return limit{c.unit}.write(e, from)
}

func (trigger) want() string { return "a finite number, 0 or more" }

// nested is an object inside a rule. Its members that have no typed field go into the rule's Extra.
type nested struct {
	shape *shape
	gate  key // if set, its codes are checked only when this key of the rule is true
}

func (c nested) read(d *decoder, v value, into reflect.Value) reading {
	if !v.is('{') {
		return wrongType
	}
	if extra := d.readPart(c.shape, v, into, !d.isOn(c.gate)); extra != "" {
		d.keep(v[0].key, []byte(extra))
	}
	return exact
}

// isOn reports whether a key of the rule being read is true. noKey always is.
func (d *decoder) isOn(k key) bool {
	on, _ := d.boolean(d.rule.find(k))
	return on || k == noKey
}

func (c nested) write(e *encoder, from reflect.Value) (string, error) {
	return e.object(c.shape, from, "", false)
}

func (nested) want() string { return "an object" }

// list is a list of objects.
type list struct {
	shape *shape
	skip  func(item value) bool // if set, picks items to leave out

	nestedUnder key // if set, an item may hold more items under this key
}

// items yields the elements that become typed items, with their indexes there.
// Nested items are numbered too, each after the item that holds it.
func (c list) items(v value) iter.Seq2[int, value] {
	return func(yield func(int, value) bool) { c.walk(v, new(int), yield) }
}

func (c list) walk(v value, next *int, yield func(int, value) bool) (more bool) {
	for item := range v.children() {
		if !item.is('{') || c.skip != nil && c.skip(item) {
			continue
		}
		if *next++; !yield(*next-1, item) {
			return false
		}
		if inner := item.member(c.nestedUnder); inner.is('[') && !c.walk(inner, next, yield) {
			return false
		}
	}
	return true
}

func (c list) read(d *decoder, v value, into reflect.Value) reading {
	if !v.is('[') {
		return wrongType
	}
	for item := range v.children() {
		switch {
		case d.errors.full():
			return exact
		case !item.is('{'):
			d.errorAt(place{item[0].start, d.name(v)}, quote(d.name(v))+" can't hold "+d.show(item), "it must be "+c.want())
		case c.skip == nil || !c.skip(item):
			d.readPart(c.shape, item, appendTo(into), false)
		}
	}
	return exact
}

func (c list) write(e *encoder, from reflect.Value) (string, error) {
	return e.list(c.shape, reflect.Indirect(from))
}

func (c list) want() string {
	var names []string
	for _, f := range c.shape.fields {
		names = append(names, strconv.Quote(f.name))
	}
	return "a list of objects with the keys " + strings.Join(names, ", ")
}

// appendTo lengthens a slice by one element, and returns that. It also takes a
// pointer to a slice, which may be nil.
func appendTo(slice reflect.Value) reflect.Value {
	if slice.Kind() == reflect.Pointer && slice.IsNil() {
		slice.Set(reflect.New(slice.Type().Elem()))
	}
	slice = reflect.Indirect(slice)
	n := slice.Len()
	slice.Grow(1)
	slice.SetLen(n + 1)
	return slice.Index(n)
}
