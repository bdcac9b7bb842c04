package pathmatch

import (
	"regexp"
	"regexp/syntax"
)

// Estimates of the memory that package regexp needs, in bytes.
const (
	bytesPerRegex       = 600
	bytesPerInstruction = 100 // with room for the state of a match
	bytesPerRune        = 4

	// For an anchored pattern, regexp builds a faster "one-pass" program. That one
	// repeats a class's runes at each use: 1.5 MB for \p{L}{1,64}. So only patterns
	// whose runes, counted at each use, number at most onePassRunes get one.
	onePassRunes = 256
	onePassCost  = 3 // times the size of the plain program
)

// A wholeRegex is a pattern rewritten to match only whole texts.
type wholeRegex struct {
	expr  string
	bytes int64 // once compiled
}

// RegexSize returns about how many bytes of memory [Regex] would need for expr,
// or the error that it would give. It does not compile the pattern.
func RegexSize(expr string) (int64, error) {
	whole, err := anchor(expr)
	return whole.bytes, err
}

// compileWhole compiles a pattern to match only whole texts. Every such text
// starts with prefix.
func compileWhole(expr string) (re *regexp.Regexp, prefix string, err error) {
	whole, err := anchor(expr)
	if err != nil {
		return nil, "", err
	}
	if re, err = regexp.Compile(expr); err != nil {
		return nil, "", err
	}
	prefix, _ = re.LiteralPrefix()
	re, err = regexp.Compile(whole.expr)
	return re, prefix, err
}

func anchor(expr string) (wholeRegex, error) {
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return wholeRegex{}, err
	}
	instructions, runes, usedRunes := measure(tree)
	whole := wholeRegex{bytes: bytesPerRegex + instructions*bytesPerInstruction + runes*bytesPerRune}
	before, after := `(^(?:`, `)$)` // a group around the anchor rules the one-pass program out
	if usedRunes <= onePassRunes {
		before, after, whole.bytes = `^(?:`, `)$`, whole.bytes*onePassCost
	}
	// The brackets may nest too deeply, or be swallowed by a \Q that has no \E.
	whole.expr = before + expr + after
	if _, err = syntax.Parse(whole.expr, syntax.Perl); err != nil {
		whole.expr = before + expr + `\E` + after
		if _, quoted := syntax.Parse(whole.expr, syntax.Perl); quoted != nil {
			return wholeRegex{}, err
		}
	}
	return whole, nil
}

// measure counts a pattern's instructions with its repeats written out, and its
// runes both once and at each use. The parser's own limits keep them from overflowing.
func measure(re *syntax.Regexp) (instructions, runes, usedRunes int64) {
	instructions, runes, usedRunes = 1, int64(len(re.Rune)), int64(len(re.Rune))
	if re.Op == syntax.OpLiteral {
		instructions = runes
	}
	for _, sub := range re.Sub {
		i, r, u := measure(sub)
		instructions, runes, usedRunes = instructions+i, runes+r, usedRunes+u
	}
	if re.Op == syntax.OpRepeat {
		times := int64(max(re.Min, re.Max, 1))
		instructions, usedRunes = instructions*times, usedRunes*times
	}
	return instructions, runes, usedRunes
}
