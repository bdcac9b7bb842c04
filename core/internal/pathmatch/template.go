package pathmatch

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Template is a route's path, as any of the usual routers spells it:
//
//	/orders/{id}  /orders/:id  /orders/{id:\d+}  /orders/*/items  /*.html
//	/files/**  /files/{*path}  /files/{path...}  /files/*path  /files/*
//
// Those in the second line match all that is below /files/.
type Template struct {
	segments segments
	literals int
	kinds    string // of its segments, for ranking
	open     bool   // it matches paths of any length
}

var (
	// A colon elsewhere is text, as in /v1/users:import.
	colonVariable = regexp.MustCompile(`(^|[-_.]):(\w+(?:-\w+)*)`)
	lastWildcard  = regexp.MustCompile(`^(?:\*(\w*)|\{(\w+)\.\.\.\})$`)
)

// ParseTemplate compiles a template. Only a regex in a variable can make it fail.
func ParseTemplate(path string, ignoreCase bool) (*Template, error) {
	texts := split(strings.TrimSuffix(path, "{$}"))
	t := &Template{segments: make(segments, 0, len(texts)+1)}
	kinds := make([]byte, len(texts))
	for i, text := range texts {
		if i == len(texts)-1 && strings.ContainsAny(text, "*.") && lastWildcard.MatchString(text) {
			// Unlike **, these need the slash before them: /files/* does not match /files.
			t.segments = append(t.segments, segment{kind: anyOne})
			text = lastWildcard.ReplaceAllString(text, "{*$1$2}")
		} else if strings.Contains(text, ":") && !strings.Contains(text, "{") {
			text = colonVariable.ReplaceAllString(text, "$1{$2}")
		}
		s := parseSegment(text, ignoreCase)
		switch s.kind {
		case literal:
			t.literals++
		case partial:
			if err := s.compile(); err != nil {
				return nil, err
			}
		default:
			s.required = s.kind == anyOne
		}
		t.segments, kinds[i], t.open = append(t.segments, s), byte(s.kind), t.open || s.kind == anyCount
	}
	t.kinds = string(kinds)
	return t, nil
}

// Match reports whether all of a path fits.
func (t *Template) Match(path string) bool { return t.segments.match(path) }

// IsOpen reports whether the template matches paths of any length.
func (t *Template) IsOpen() bool { return t.open }

// Compare is negative if t is more specific than other, and 0 for a tie. A fixed
// length wins, then more literal segments, then the leftmost narrower segment.
func (t *Template) Compare(other *Template) int {
	switch {
	case t.open == other.open:
		return cmp.Or(other.literals-t.literals, strings.Compare(t.kinds, other.kinds))
	case t.open:
		return 1
	default:
		return -1
	}
}

// EndsWith reports whether t is another spelling of route, perhaps under a prefix.
// Two variables are the same if they agree in either their names or their regexes.
func (t *Template) EndsWith(route *Template) bool {
	tail := route.segments[1:] // without the empty segment before the first slash
	extra := len(t.segments) - len(tail)
	return extra > 0 && !t.open && slices.EqualFunc(t.segments[extra:], tail, func(a, b segment) bool {
		return a.shape == b.shape || a.names == b.names || a.kind == literal && a.match(b.text)
	})
}

// Variable returns the value of a variable in a path that fits.
func (t *Template) Variable(path, name string) (value string, ok bool) {
	at := slices.IndexFunc(t.segments, func(s segment) bool { return slices.Contains(s.variables, name) })
	if at < 0 || !t.Match(path) {
		return "", false
	}
	s, texts := &t.segments[at], strings.Split(path, "/")
	if head, _, _ := t.segments.cut(); at > len(head) { // past a **, so count from the end
		if _, _, open := t.segments[at:].cut(); open {
			return "", false
		}
		at += len(texts) - len(t.segments)
	}
	switch s.kind {
	case anyCount:
		after := len(t.segments) - at - 1
		if before := &t.segments[at-1]; before.kind == anyOne && !before.required {
			at-- // ParseTemplate put it there
		}
		return strings.Join(texts[at:max(at, len(texts)-after)], "/"), true
	case partial:
		group := s.regex.SubexpIndex("v" + strconv.Itoa(slices.Index(s.variables, name)))
		return s.regex.FindStringSubmatch(texts[at])[group], true
	default:
		return texts[at], true
	}
}

// A Tree finds the templates that a path fits by walking its segments, so their
// number hardly matters. The zero value is empty. Once built, it is safe for
// concurrent use.
type Tree[T any] struct {
	IgnoreCase bool // as its templates do
	root       node[T]
}

type node[T any] struct {
	literal  map[string]*node[T]
	wildcard *node[T]  // for all other single segments
	ending   []leaf[T] // the templates that end here
	open     []leaf[T] // those that go on with **
}

type leaf[T any] struct {
	template *Template
	value    T
	certain  bool // the walk alone shows that the path fits
}

// Add files a value under a template.
func (x *Tree[T]) Add(t *Template, value T) {
	n, certain := &x.root, true
	for i := range t.segments {
		switch s := &t.segments[i]; s.kind {
		case anyCount:
			n.open = append(n.open, leaf[T]{t, value, false})
			return
		case literal:
			key := x.key(s.text)
			if n.literal == nil {
				n.literal = make(map[string]*node[T])
			}
			if n.literal[key] == nil {
				n.literal[key] = new(node[T])
			}
			n = n.literal[key]
		default:
			if n.wildcard == nil {
				n.wildcard = new(node[T])
			}
			n, certain = n.wildcard, certain && s.kind == anyOne
		}
	}
	n.ending = append(n.ending, leaf[T]{t, value, certain})
}

func (x *Tree[T]) key(segment string) string {
	if x.IgnoreCase {
		return strings.ToLower(segment)
	}
	return segment
}

// Alike returns the values of the templates that have a route's literal segments,
// and wildcards where it has. They include all of its spellings.
func (x *Tree[T]) Alike(route *Template) (values []T) {
	n := &x.root
	for _, s := range route.segments {
		if s.kind == literal {
			n = n.literal[x.key(s.text)]
		} else {
			n = n.wildcard
		}
		if n == nil {
			return nil
		}
	}
	for _, leaf := range n.ending {
		values = append(values, leaf.value)
	}
	return values
}

// AppendMatches appends the value of each template that path fits.
func (x *Tree[T]) AppendMatches(values []T, path string) []T {
	return x.walk(values, &x.root, path, unread{text: path}, true)
}

// walk goes on from n. filled says that no wildcard has met an empty segment.
func (x *Tree[T]) walk(values []T, n *node[T], path string, rest unread, filled bool) []T {
	for n != nil {
		for _, leaf := range n.open {
			if leaf.template.Match(path) {
				values = append(values, leaf.value)
			}
		}
		if rest.done {
			for _, leaf := range n.ending {
				if leaf.certain && filled || leaf.template.Match(path) {
					values = append(values, leaf.value)
				}
			}
			break
		}
		text := rest.next()
		if n.wildcard != nil {
			values = x.walk(values, n.wildcard, path, rest, filled && text != "")
		}
		n = n.literal[x.key(text)]
	}
	return values
}
