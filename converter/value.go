package converter

import (
	"bytes"
	"iter"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A token is where one JSON value, and its key if it has one, lie in the text.
type token struct {
	key              key
	keyStart, keyEnd int32
	start, end       int32
	size             int32 // tokens in the value, this one included
	kind             byte  // a jsontext.Kind
}

// A value is one JSON value as a slice of tokens: its own token first, then those of
// everything inside it. nil stands for a value that is absent.
type value []token

func (v value) kind() byte        { return v[0].kind }
func (v value) is(kind byte) bool { return v != nil && v[0].kind == kind }

// children yields an object's members or a list's elements.
func (v value) children() iter.Seq[value] {
	return func(yield func(value) bool) {
		for rest := v[1:]; len(rest) > 0; rest = rest[rest[0].size:] {
			if !yield(rest[:rest[0].size]) {
				return
			}
		}
	}
}

// len returns the number of children.
func (v value) len() (n int) {
	for range v.children() {
		n++
	}
	return n
}

// collect returns the children as a slice.
func (v value) collect() []value { return slices.AppendSeq(make([]value, 0, v.len()), v.children()) }

// member returns an object's member, unless it is absent or null.
func (v value) member(k key) value {
	for m := range v.children() {
		if m[0].key == k && !m.is('n') {
			return m
		}
	}
	return nil
}

// members are those of one object, or of an entity and the rule inside it.
type members []value

// find returns a member, unless it is absent or null.
func (ms members) find(k key) value {
	for _, m := range ms {
		if m[0].key == k && !m.is('n') {
			return m
		}
	}
	return nil
}

func (s *scanner) raw(v value) []byte     { return s.text[v[0].start:v[0].end] }
func (s *scanner) rawName(v value) []byte { return s.text[v[0].keyStart:v[0].keyEnd] }
func (s *scanner) name(v value) string    { return unquote(s.rawName(v)) }

// string returns a string's content, or another scalar's text.
func (s *scanner) string(v value) string { return string(s.content(v)) }

func (s *scanner) content(v value) []byte {
	if v.is('"') {
		return unquoteBytes(s.raw(v))
	}
	return s.raw(v)
}

// isText reports whether a value is a string. YAML needs no quotes, so there 404
// and true are text too wherever a name is expected.
func (s *scanner) isText(v value) bool {
	return v.is('"') || s.yaml != nil && (v.is('0') || v.is('t') || v.is('f'))
}

func unquote(raw []byte) string { return string(unquoteBytes(raw)) }

func unquoteBytes(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	content, _ := jsontext.AppendUnquote(nil, raw) // the scan has checked it
	return content
}

// boolean reads true or false, in quotes or not.
func (s *scanner) boolean(v value) (b, ok bool) {
	if v == nil || len(v) > 1 {
		return false, false
	}
	content := s.content(v)
	if s.yaml != nil {
		content = bytes.ToLower(content) // True and TRUE
	}
	return string(content) == "true", string(content) == "true" || string(content) == "false"
}

// number reads a finite decimal number, in quotes or not.
func (s *scanner) number(v value) (n float64, ok bool) {
	switch {
	case v.is('0'):
		return parseFinite(string(s.raw(v)))
	case v.is('"'):
		return parseDecimal(s.string(v))
	default:
		return 0, false
	}
}

func parseDecimal(text string) (n float64, ok bool) {
	if strings.ContainsAny(text, "xX_nN") { // ParseFloat also takes hexadecimal, Inf and NaN
		return 0, false
	}
	return parseFinite(strings.TrimSpace(text))
}

func parseFinite(text string) (n float64, ok bool) {
	n, err := strconv.ParseFloat(text, 64)
	if n == 0 {
		n = 0 // not -0
	}
	return n, err == nil
}

// integer reads a whole number of up to 64 bits, such as 500, "500" or 500.0.
func (s *scanner) integer(v value) (n int64, ok bool) {
	if !v.is('0') && !v.is('"') {
		return 0, false
	}
	content := s.content(v)
	if n, err := strconv.ParseInt(string(content), 10, 64); err == nil {
		return n, true
	}
	f, ok := parseDecimal(string(content))
	if !ok || f != math.Trunc(f) {
		return 0, false
	}
	if math.Abs(f) < 1<<53 {
		return int64(f), true
	}
	if len(content) > 64 {
		return 0, false
	}
	wide, _, err := big.ParseFloat(string(content), 10, 256, big.ToZero)
	if err != nil {
		return 0, false
	}
	n, accuracy := wide.Int64()
	return n, accuracy == big.Exact
}

// compact returns a value's text without white space.
func (s *scanner) compact(v value) []byte {
	if !v.is('{') && !v.is('[') {
		return s.raw(v)
	}
	text := jsontext.Value(bytes.Clone(s.raw(v)))
	_ = text.Compact() // the scan has checked it
	return text
}
