// Package pathmatch matches whole names against regular expressions and Ant
// patterns.
package pathmatch

import (
	"regexp"
	"strings"
)

// A Pattern matches whole texts. It is safe for concurrent use.
type Pattern struct {
	prefix string // of every match; rules most texts out cheaply
	whole  *regexp.Regexp
}

// Regex compiles a regular expression.
func Regex(expr string) (*Pattern, error) {
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, err
	}
	prefix, _ := re.LiteralPrefix()
	whole, err := regexp.Compile(`^(?:` + expr + `)$`)
	if err != nil { // a \Q with no \E swallowed the bracket
		whole, err = regexp.Compile(`^(?:` + expr + `\E)$`)
	}
	return &Pattern{prefix, whole}, err
}

// Match reports whether all of text matches.
func (p *Pattern) Match(text string) bool {
	return strings.HasPrefix(text, p.prefix) && p.whole.MatchString(text)
}

var antWildcard = regexp.MustCompile(`/\*\*(?:$|/)|^\*\*/|\*+|\?|\{[^/{}]*\}`)

// Ant compiles an Ant pattern: ? is one character and * or {name} any run within
// a segment, and ** is any number of segments. With no wildcard it is a prefix.
func Ant(pattern string) (*Pattern, error) {
	if !antWildcard.MatchString(pattern) {
		return Regex(regexp.QuoteMeta(pattern) + `(?s:.*)`)
	}
	var expr strings.Builder
	for {
		at := antWildcard.FindStringIndex(pattern)
		if at == nil {
			return Regex(expr.String() + regexp.QuoteMeta(pattern))
		}
		expr.WriteString(regexp.QuoteMeta(pattern[:at[0]]))
		switch pattern[at[0]:at[1]] {
		case "/**/":
			at[1]-- // the closing slash begins the next segment
			fallthrough
		case "/**":
			expr.WriteString(`(?:/(?s:.*))?`)
		case "**/":
			expr.WriteString(`(?:(?s:.*)/)?`)
		case "?":
			expr.WriteString(`[^/]`)
		default:
			expr.WriteString(`[^/]*`)
		}
		pattern = pattern[at[1]:]
	}
}
