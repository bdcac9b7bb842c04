package pathmatch

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// A segmentKind is what a segment matches. The most specific kind is first.
type segmentKind byte

const (
	literal  segmentKind = iota // orders
	partial                     // *.js, {id:\d+}
	anyOne                      // *, {id}
	anyCount                    // **, {*path}
)

// A segment is the part of a pattern between two slashes.
type segment struct {
	kind       segmentKind
	text       string
	ignoreCase bool
	required   bool // it matches no empty segment
	variables  []string

	// For a partial segment:
	expr   string         // a regex, with the group vN for the Nth variable
	regex  *regexp.Regexp // nil until compile
	pieces []string       // the texts around its wildcards, if all are plain; faster than regex

	shape string // the text without the variables' names: {:\d+}.json
	names string // the text without the variables' regexes: {id}.json
}

// split cuts a pattern at the slashes that are outside its variables.
func split(pattern string) (texts []string) {
	start := 0
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '/' {
			texts, start = append(texts, pattern[start:i]), i+1
		} else if n := variableLen(pattern[i:]); n > 0 {
			i += n - 1
		}
	}
	return append(texts, pattern[start:])
}

// variableLen returns the length of the {variable} that text begins with, or 0.
// Its regex may have braces of its own, as in {code:[0-9]{3}}.
func variableLen(text string) int {
	if text[0] != '{' {
		return 0
	}
	depth, inRegex := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == ':':
			inRegex = true
		case !inRegex && i > 0 && (c == '/' || c == '{'):
			return 0
		case c == '\\':
			i++
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

func parseSegment(text string, ignoreCase bool) segment {
	s := segment{text: text, ignoreCase: ignoreCase, shape: text, names: text}
	switch {
	case !strings.ContainsAny(text, "*?{"):
		return s
	case text == "**":
		return segment{kind: anyCount}
	case strings.HasPrefix(text, "{*") && variableLen(text) == len(text):
		return segment{kind: anyCount, variables: []string{text[2 : len(text)-1]}}
	}

	var expr, shape, names strings.Builder
	pieces, plain := []string{""}, !ignoreCase
	add := func(toExpr, toShape, toNames string) {
		expr.WriteString(toExpr)
		shape.WriteString(toShape)
		names.WriteString(toNames)
	}
	for text != "" {
		n := variableLen(text)
		switch {
		case n > 0:
			name, regex, _ := strings.Cut(text[1:n-1], ":")
			add(fmt.Sprintf("(?P<v%d>%s)", len(s.variables), cmp.Or(regex, ".*")), "{:"+regex+"}", "{"+name+"}")
			s.variables, pieces, plain = append(s.variables, name), append(pieces, ""), plain && regex == ""
		case text[0] == '*':
			add(".*", "{:}", "*")
			pieces = append(pieces, "")
		case text[0] == '?':
			add(".", "?", "?")
			plain = false
		default:
			if n = strings.IndexAny(text[1:], "*?{") + 1; n == 0 {
				n = len(text)
			}
			add(regexp.QuoteMeta(text[:n]), text[:n], text[:n])
			pieces[len(pieces)-1] += text[:n]
		}
		text = text[max(n, 1):]
	}
	s.shape, s.names = shape.String(), names.String()
	switch s.shape {
	case "{:}":
		s.kind = anyOne
		return s
	case pieces[0]: // its brace opens no variable
		return s
	}
	if s.kind = partial; plain {
		s.pieces = pieces
	}
	if s.expr = "(?s)" + expr.String(); ignoreCase {
		s.expr = "(?i)" + s.expr
	}
	return s
}

// needsRegex reports whether compile must come before match.
func (s *segment) needsRegex() bool { return s.kind == partial && s.pieces == nil }

func (s *segment) compile() (err error) {
	if s.regex, _, err = compileWhole(s.expr); err != nil {
		return fmt.Errorf("in %q: %w", s.text, err)
	}
	return nil
}

func (s *segment) match(text string) bool {
	switch {
	case s.kind == literal:
		return text == s.text || s.ignoreCase && strings.EqualFold(text, s.text)
	case s.kind != partial:
		return text != "" || !s.required
	case s.pieces == nil:
		return s.regex.MatchString(text)
	}
	last := len(s.pieces) - 1
	text, ok := strings.CutPrefix(text, s.pieces[0])
	for i := 1; ok && i < last; i++ {
		_, text, ok = strings.Cut(text, s.pieces[i])
	}
	return ok && strings.HasSuffix(text, s.pieces[last])
}

// segments are a whole pattern.
type segments []segment

// match reads the path once, whatever the number of ** segments. The segments
// before the first ** must match its start, and those after the last ** its end.
// Each run in between takes the earliest place where it matches, which leaves the
// most room for the next.
func (pattern segments) match(path string) bool {
	rest := unread{text: path}
	head, pattern, open := pattern.cut()
	if !rest.takeFirst(head) {
		return false
	}
	if !open {
		return rest.done
	}
	for len(pattern) > 0 && pattern[len(pattern)-1].kind != anyCount {
		if !rest.takeLast(&pattern[len(pattern)-1]) {
			return false
		}
		pattern = pattern[:len(pattern)-1]
	}
	for len(pattern) > 0 {
		var run segments
		if run, pattern, _ = pattern.cut(); !rest.find(run) {
			return false
		}
	}
	return true
}

// cut splits a pattern at its first ** segment.
func (pattern segments) cut() (before, after segments, found bool) {
	for i := range pattern {
		if pattern[i].kind == anyCount {
			return pattern[:i], pattern[i+1:], true
		}
	}
	return pattern, nil, false
}

// unread is the segments of a path that are still to be matched. An empty text is
// one empty segment, unless done is set.
type unread struct {
	text string
	done bool
}

func (u *unread) next() (text string) {
	text, rest, more := strings.Cut(u.text, "/")
	u.text, u.done = rest, !more
	return text
}

func (u *unread) takeFirst(run segments) bool {
	for i := range run {
		if u.done || !run[i].match(u.next()) {
			return false
		}
	}
	return true
}

func (u *unread) takeLast(s *segment) bool {
	slash := strings.LastIndexByte(u.text, '/')
	ok := !u.done && s.match(u.text[slash+1:])
	u.text, u.done = u.text[:max(slash, 0)], slash < 0
	return ok
}

// find reads on to the end of the first place where run matches.
func (u *unread) find(run segments) bool {
	for i := range run { // a search for text is far quicker than a walk over segments
		if s := &run[i]; s.kind == literal && !s.ignoreCase && !strings.Contains(u.text, s.text) {
			return false
		}
	}
	for {
		if try := *u; try.takeFirst(run) {
			*u = try
			return true
		}
		if u.next(); u.done {
			return false
		}
	}
}
