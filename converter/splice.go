package converter

import (
	"regexp"
	"slices"
	"strings"
)

// A span is where a value lies in the text that its author wrote.
type span struct {
	start      int // of its key or its dash, if it has one
	valueStart int
	end        int
	value      value // nil for YAML's "<<", which the JSON does not have

	block    bool          // a YAML list or object that is laid out by indentation, not brackets
	children func() []span // nil for what can only be replaced whole
}

// A splicer carries out an edit on a document's text. It copies all that the
// edit leaves alone, and lays out what is new like the text around it.
type splicer struct {
	doc     *decoder
	text    string
	top     span
	isYAML  bool
	newline string
	indent  string // one level
	space   string // after a colon or a comma within a line
}

var firstIndent = regexp.MustCompile(`\n([ \t]+)[^\s/*#]`)

func newSplicer(d *decoder) *splicer {
	s := &splicer{doc: d, isYAML: d.yaml != nil, newline: "\n", indent: "  ", space: " "}
	if s.isYAML {
		s.text = string(d.yaml.text)
		s.top = (&yamlSpans{text: s.text, at: cursor{text: d.yaml.text}}).of(d.yaml.root, d.tokens, -1)
	} else {
		s.text, s.top = string(d.original), jsonSpan(d.tokens)
		if found := firstIndent.FindStringSubmatch(s.text); found != nil {
			s.indent = found[1]
		}
		if strings.Contains(s.text, `":`) && !strings.Contains(s.text, `": `) {
			s.space = ""
		}
	}
	if strings.Contains(s.text, "\r\n") {
		s.newline = "\r\n"
	}
	return s
}

func jsonSpan(v value) span {
	at := span{start: int(v[0].start), valueStart: int(v[0].start), end: int(v[0].end), value: v}
	if v[0].key != noKey {
		at.start = int(v[0].keyStart)
	}
	at.children = func() (children []span) {
		for child := range v.children() {
			children = append(children, jsonSpan(child))
		}
		return children
	}
	return at
}

// apply returns the text after an edit of its top value.
func (s *splicer) apply(e edit) []byte {
	return []byte(s.text[:s.top.valueStart] + s.value(s.top, e) + s.text[s.top.end:])
}

// wrap returns the text with its top value under a key, or for "" in a list.
func (s *splicer) wrap(name string) []byte {
	inner := strings.ReplaceAll(s.text[s.top.valueStart:s.top.end], "\n", "\n"+s.indent)
	switch {
	case s.isYAML && name == "":
		inner = "- " + inner
	case s.isYAML:
		inner = name + ":" + s.newline + s.indentAt(s.top.valueStart) + s.indent + inner
	case name == "":
		inner = "[" + s.newline + s.indent + inner + s.newline + "]"
	default:
		inner = "{" + s.newline + s.indent + s.key(name) + inner + s.newline + "}"
	}
	return []byte(s.text[:s.top.valueStart] + inner + s.text[s.top.end:])
}

// value returns the text that takes the place of a span's value.
func (s *splicer) value(at span, e edit) string {
	if !e.changes() {
		return s.text[at.valueStart:at.end]
	}
	if e.parts != nil && at.children != nil && (len(e.parts) > 0 || !at.block) {
		return s.container(at, e.parts)
	}
	text := s.inline(s.doc.edited(at.value, e))
	switch {
	case at.valueStart == at.end: // YAML's "key:" with nothing after it
		return " " + text
	case at.block && at.value[0].key != noKey: // a list may start in its key's column, but brackets may not
		return s.indent + text
	}
	return text
}

// A gap is the text between two values, without its comma. The comment that ends the first
// value's line is in tail, and the lines before the second are in lead.
type gap struct {
	whole, tail, lead string
	comma             bool
}

var gapTokens = regexp.MustCompile(`(?s)/\*.*?\*/|(?://|#)[^\r\n]*|,|\r?\n`)

func splitGap(whole string) gap {
	g, lineEnd, comma := gap{whole: whole}, -1, 0
	for _, token := range gapTokens.FindAllStringIndex(whole, -1) {
		if first := whole[token[0]]; first == ',' {
			g.comma, comma = true, token[0]
		} else if lineEnd < 0 && (first == '\r' || first == '\n') {
			lineEnd = token[0]
		}
	}
	if lineEnd < 0 {
		lineEnd = comma
	}
	if g.comma {
		whole = whole[:comma] + whole[comma+1:]
		if comma < lineEnd {
			lineEnd--
		}
	}
	g.tail, g.lead = whole[:lineEnd], whole[lineEnd:]
	return g
}

// gaps returns the text before each child, and after the last. The comment lines
// above a child that is removed move to the next gap.
func (s *splicer) gaps(at span, children []span, parts []edit) []gap {
	from, to := at.valueStart+1, at.end-1
	if at.block {
		from, to = at.valueStart, at.end
	}
	kept := make([]bool, len(children))
	for _, part := range parts {
		if part.from != isNew {
			kept[part.from] = true
		}
	}
	gaps := make([]gap, 0, len(children)+1)
	for _, child := range children {
		gaps, from = append(gaps, splitGap(s.text[from:max(from, child.start)])), child.end
	}
	last := splitGap(s.text[min(from, to):to])
	if at.block {
		last.tail, last.lead = last.whole, ""
	}
	gaps = append(gaps, last)
	for i, child := range children {
		if comments := strings.TrimRight(gaps[i].lead, whiteSpace); !kept[i] && comments != "" {
			gaps[i+1].lead = s.after(comments, gaps[i+1].lead, s.columnOf(child.start))
		}
	}
	return gaps
}

const whiteSpace = " \t\r\n"

// after joins two pieces of a gap, on two lines if the first may end in a comment.
func (s *splicer) after(first, second, indent string) string {
	startsLine := strings.Contains(leadingSpace(second), "\n")
	if strings.TrimSpace(first) == "" || startsLine {
		return first + second
	}
	return first + s.newline + indent + strings.TrimLeft(second, whiteSpace)
}

func leadingSpace(text string) string {
	return text[:len(text)-len(strings.TrimLeft(text, whiteSpace))]
}

// container rebuilds a list or an object from its parts.
func (s *splicer) container(at span, parts []edit) string {
	children := at.children()
	parts = s.forChildren(at, children, parts)
	gaps := s.gaps(at, children, parts)
	closing, outer := gaps[len(children)], s.indentAt(at.valueStart)

	// How the parts are set apart: as the last child is, or else each on a line.
	indent, like := outer+s.indent, span{}
	first, separator := s.newline+indent, s.newline+indent
	switch last := len(children) - 1; {
	case last < 0 && at.value.is('['):
		closing.lead = strings.TrimRight(closing.lead, whiteSpace) + s.newline + outer
	case last < 0:
		first, separator = "", s.space
	default:
		like, indent = children[last], s.columnOf(children[last].start)
		first, separator = leadingSpace(gaps[0].lead), leadingSpace(gaps[last].lead)
		switch lines := strings.LastIndexByte(separator, '\n') + 1; {
		case lines > 0: // a comment may be indented differently from the child below it
			separator = separator[:lines] + indent
		case at.block:
			separator = s.newline + indent
		case last == 0:
			separator = s.space
		}
	}

	var out strings.Builder
	comma, tail, next := "", gaps[0].tail, 0 // next is the child that followed the last part in the old text
	for i, part := range parts {
		var lead string
		if part.from != isNew {
			lead = gaps[part.from].lead
		}
		if i == 0 {
			lead = first + strings.TrimLeft(lead, whiteSpace)
		} else if part.from <= 0 {
			lead = separator + strings.TrimLeft(lead, whiteSpace)
		}
		if part.from != isNew && part.from == next {
			out.WriteString(gaps[next].whole)
		} else {
			out.WriteString(comma + s.after(tail, lead, indent))
		}
		if part.from == isNew {
			out.WriteString(s.newPart(at, like, part, indent))
			tail, next = "", isNew
		} else {
			child := children[part.from]
			out.WriteString(s.text[child.start:child.valueStart] + s.value(child, part))
			tail, next = gaps[part.from+1].tail, part.from+1
		}
		if !at.block {
			comma = ","
		}
	}

	switch {
	case next == len(children):
		out.WriteString(closing.whole)
	case at.block:
		return out.String() + tail + strings.TrimRight(closing.lead, whiteSpace)
	case len(parts) == 0 && strings.TrimSpace(tail+closing.lead) == "":
	case closing.comma:
		out.WriteString(comma + s.after(tail, closing.lead, outer))
	default:
		out.WriteString(s.after(tail, closing.lead, outer))
	}
	if at.block {
		return out.String()
	}
	return s.text[at.valueStart:at.valueStart+1] + out.String() + s.text[at.end-1:at.end]
}

// forChildren renumbers the parts for an object with YAML's "<<". That key stays
// in its place, and an inherited member that changes becomes one of the object's own.
func (s *splicer) forChildren(at span, children []span, parts []edit) []edit {
	var own, merges []int
	for i, child := range children {
		if child.value == nil {
			merges = append(merges, i)
		} else {
			own = append(own, i)
		}
	}
	if merges == nil {
		return parts
	}
	var renumbered []edit
	members := at.value.collect()
	for _, part := range parts {
		switch {
		case part.from == isNew:
		case part.from < len(own):
			part.from = own[part.from]
		case part.changes():
			m := members[part.from]
			part = edit{from: isNew, name: s.doc.name(m), text: s.doc.edited(m, part)}
		default:
			continue
		}
		renumbered = append(renumbered, part)
	}
	for _, i := range merges {
		renumbered = slices.Insert(renumbered, min(i, len(renumbered)), edit{from: i})
	}
	return renumbered
}

// lineBefore returns the text of an offset's line up to it, or "" if that is too
// long to matter for layout, as in a document that is all on one line.
func (s *splicer) lineBefore(offset int) string {
	const longest = 500
	near := s.text[max(0, offset-longest):offset]
	if start := lineStart(near, len(near)); start > 0 || offset <= longest {
		return near[start:]
	}
	return ""
}

// indentAt returns the white space that starts the line of an offset.
func (s *splicer) indentAt(offset int) string { return leadingSpace(s.lineBefore(offset)) }

// columnOf returns white space that reaches to an offset, also past a YAML dash.
func (s *splicer) columnOf(offset int) string {
	if before := s.lineBefore(offset); strings.Trim(before, " -") == "" {
		return strings.Repeat(" ", len(before))
	}
	return s.indentAt(offset)
}

func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }
