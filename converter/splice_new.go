package converter

import (
	"regexp"
	"strconv"
	"strings"
)

// newPart writes a new member or item, on several lines if its neighbour like has them.
func (s *splicer) newPart(parent, like span, part edit, indent string) string {
	var prefix string
	switch {
	case parent.value.is('{'):
		prefix = s.key(part.name)
	case parent.block:
		prefix = "- "
	}
	var d decoder
	v := d.scan([]byte(part.text))
	var lines []string
	for child := range v.children() {
		lines = append(lines, s.member(&d, child))
	}
	inner := s.newline + indent + s.indent
	switch tall := strings.Contains(s.text[like.valueStart:like.end], "\n"); {
	case len(lines) == 0 || !v.is('[') && parent.value.is('{'):
	case parent.block && v.is('['):
		return strings.TrimSpace(prefix) + inner + "- " + strings.Join(lines, inner+"- ")
	case like.block:
		return prefix + strings.Join(lines, inner)
	case tall && !s.isYAML:
		return prefix + part.text[:1] + inner + strings.Join(lines, ","+inner) + s.newline + indent + part.text[len(part.text)-1:]
	}
	return prefix + s.oneLine(&d, v)
}

// inline lays out JSON on one line, in the document's syntax.
func (s *splicer) inline(json string) string {
	var d decoder
	return s.oneLine(&d, d.scan([]byte(json)))
}

func (s *splicer) oneLine(d *decoder, v value) string {
	raw := string(d.raw(v))
	switch {
	case v.is('"'):
		return s.quoted(d.string(v))
	case !v.is('{') && !v.is('['):
		return raw
	}
	var parts []string
	for child := range v.children() {
		parts = append(parts, s.member(d, child))
	}
	return raw[:1] + strings.Join(parts, ","+s.space) + raw[len(raw)-1:]
}

func (s *splicer) member(d *decoder, v value) string {
	if v[0].key == noKey {
		return s.oneLine(d, v)
	}
	return s.key(d.name(v)) + s.oneLine(d, v)
}

func (s *splicer) key(name string) string { return s.quoted(name) + ":" + s.space }

var (
	plainYAML    = regexp.MustCompile(`^[A-Za-z/_][\w/.-]*$`)
	reservedYAML = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

func (s *splicer) quoted(text string) string {
	switch {
	case !s.isYAML:
		return quoteJSON(text)
	case plainYAML.MatchString(text) && !reservedYAML.MatchString(text):
		return text
	}
	return strconv.Quote(text) // YAML has all of Go's escapes
}
