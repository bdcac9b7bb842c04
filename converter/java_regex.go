package converter

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	// regexTokens finds the parts of a Go regex that Java may read differently.
	regexTokens  = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[:\^?\w+:\]|\[\^?\]?|\]|&&|\{\d+(?:,\d*)?\}|\{|\(\?P?<\w*>|\(\?[a-zA-Z-]*`)
	javaProperty = regexp.MustCompile(`^\\[pP]\{(?:[A-Z][a-z]?|ASCII)\}$`)
	javaGroup    = regexp.MustCompile(`^\(\?<[a-zA-Z][a-zA-Z0-9]*>$`)
)

// compareRegex notes the first part of a valid Go regex that Java rejects or reads differently.
func (d *decoder) compareRegex(path string, item int, pattern string) {
	inClass := false
	for _, token := range regexTokens.FindAllString(pattern, -1) {
		if fix := fixForJava(token, inClass, pattern); fix != "" {
			d.noteJava(d.locate(path, item).place, "Java rejects or misreads "+quote(token)+" in a regex", fix)
			return
		}
		switch {
		case token == "]":
			inClass = false
		case token[0] == '[':
			inClass = !strings.HasPrefix(token, "[:")
		}
	}
}

// fixForJava says how to write a token so that both languages agree, or "" if they do.
func fixForJava(token string, inClass bool, pattern string) string {
	starts := func(prefix string) bool { return strings.HasPrefix(token, prefix) }
	switch {
	case (starts(`\p{`) || starts(`\P{`)) && !javaProperty.MatchString(token):
		return `use a category such as \p{L}, or a range of characters`
	case token == `\v`, len(token) == 2 && token[0] == '\\' && '1' <= token[1] && token[1] <= '7':
		return `write the character as \x and two hexadecimal digits`
	case inClass && starts("[:"):
		return "list the characters, as in [0-9]"
	case inClass && starts("["):
		return `write \[`
	case inClass && token == "&&":
		return "list the characters"
	case inClass:
	case token == "{":
		return `write \{ for a brace, or [^/]+ for any segment of a path`
	case starts("(?") && strings.HasSuffix(token, ">") && !javaGroup.MatchString(token):
		return "leave out the group's name"
	case starts("(?") && !strings.HasSuffix(token, ">") && strings.Contains(token, "U"):
		return "leave out the flag U"
	case starts("(?i") && strings.ContainsFunc(pattern, hasCaseBeyondASCII):
		return "list both cases of letters outside ASCII"
	}
	return ""
}

func hasCaseBeyondASCII(r rune) bool { return r > unicode.MaxASCII && unicode.SimpleFold(r) != r }
