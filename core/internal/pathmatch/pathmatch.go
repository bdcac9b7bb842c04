// Package pathmatch matches whole names against regular expressions and Ant
// patterns, and request paths against route templates.
package pathmatch

import (
	"fmt"
	"slices"
	"strings"
)

// A Pattern matches whole texts. It is safe for concurrent use.
type Pattern struct {
	prefix string // of every match; rules most texts out cheaply
	whole  func(text string) bool
}

// Regex compiles a regular expression.
func Regex(expr string) (*Pattern, error) {
	re, prefix, err := compileWhole(expr)
	if err != nil {
		return nil, err
	}
	return &Pattern{prefix, re.MatchString}, nil
}

// Match reports whether all of text matches.
func (p *Pattern) Match(text string) bool {
	return strings.HasPrefix(text, p.prefix) && p.whole(text)
}

// Ant compiles an Ant pattern. Within a segment, ? is one character, * or {name}
// is any run of them, and {name:regex} is a run that the regex matches. The
// segment ** is any number of segments. With no wildcard the pattern is a prefix.
func Ant(pattern string) (*Pattern, error) {
	var path segments
	for _, text := range split(pattern) {
		s := parseSegment(text, false)
		if s.needsRegex() {
			if err := s.compile(); err != nil {
				return nil, err
			}
		}
		path = append(path, s)
	}
	if !slices.ContainsFunc(path, func(s segment) bool { return s.kind != literal }) {
		return &Pattern{pattern, func(string) bool { return true }}, nil
	}
	// The slash before a wildcard is left out, since /a/** matches /a.
	prefix := strings.TrimSuffix(pattern[:strings.IndexAny(pattern, "*?{")], "/")
	return &Pattern{prefix, path.match}, nil
}

// AntSize is [RegexSize] for an Ant pattern.
func AntSize(pattern string) (bytes int64, err error) {
	for _, text := range split(pattern) {
		bytes += bytesPerSegment
		if s := parseSegment(text, false); s.needsRegex() {
			size, err := RegexSize(s.expr)
			if err != nil {
				return 0, fmt.Errorf("in %q: %w", text, err)
			}
			bytes += size
		}
	}
	return bytes, nil
}

const bytesPerSegment = 200
