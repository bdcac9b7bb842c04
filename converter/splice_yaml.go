package converter

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// yamlSpans finds where YAML's values lie. The parser gives only where each starts.
type yamlSpans struct {
	text string
	at   cursor
}

var (
	yamlProperties = regexp.MustCompile(`^(?:[&!][^\s,\]}]*\s*)*`) // an anchor and a tag
	yamlQuoted     = regexp.MustCompile(`(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
	yamlClosing    = regexp.MustCompile(`^(?:\s|,|:|#[^\n]*)*[\]}]`)
)

// of returns the span of a node, which became v in the JSON. indent is the column,
// from 0, of its key or dash.
func (y *yamlSpans) of(n *yaml.Node, v value, indent int) span {
	start := y.at.seek(n.Line, n.Column)
	at := span{start: start, valueStart: start, end: start, value: v}
	if isEmpty(n) {
		return at
	}
	at.valueStart += len(yamlProperties.FindString(y.text[start:]))
	rest := y.text[at.valueStart:]
	switch {
	case n.Kind == yaml.AliasNode:
		at.end = at.valueStart + len("*"+n.Value)
	case n.Kind != yaml.ScalarNode:
		y.fill(&at, n)
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		at.end = at.valueStart + len(yamlQuoted.FindString(rest))
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 && strings.HasPrefix(rest, n.Value):
		at.end = at.valueStart + len(n.Value)
	default:
		at.end = y.endOfLines(at.valueStart, indent)
	}
	return at
}

// fill finds the children and the end of a list or an object.
func (y *yamlSpans) fill(at *span, n *yaml.Node) {
	var values []value
	if at.value != nil {
		values = at.value.collect()
	}
	next := func() (v value) {
		if len(values) > 0 {
			v, values = values[0], values[1:]
		}
		return v
	}
	at.block = n.Style&yaml.FlowStyle == 0

	var children []span
	for i := 0; i < len(n.Content); i++ {
		start := y.at.seek(n.Content[i].Line, n.Content[i].Column)
		var v value
		if n.Kind == yaml.SequenceNode || !isMergeKey(n.Content[i]) {
			v = next()
		}
		if n.Kind == yaml.MappingNode {
			i++
		} else if at.block {
			start = y.dashBefore(start)
		}
		indent := 0
		if at.block {
			indent = start - lineStart(y.text, start)
		}
		child := y.of(n.Content[i], v, indent)
		child.start = min(start, child.start)
		children = append(children, child)
	}

	at.end = min(at.valueStart+1, len(y.text))
	if len(children) > 0 {
		at.end = children[len(children)-1].end
	}
	if at.block {
		at.valueStart, at.end = children[0].start, y.endOfLine(at.end)
	} else if closing := yamlClosing.FindString(y.text[at.end:]); closing != "" && strings.IndexByte("[{", y.text[at.valueStart]) >= 0 {
		at.end += len(closing)
	} else {
		return // an object without braces, as in [a: 1]
	}
	at.children = func() []span { return children }
}

// dashBefore returns the offset of the dash of the item at an offset.
func (y *yamlSpans) dashBefore(offset int) int {
	for offset > 0 {
		start := lineStart(y.text, offset)
		line, _, _ := strings.Cut(y.text[start:offset], "#")
		if dash := strings.LastIndexByte(line, '-'); dash >= 0 {
			return start + dash
		}
		offset = start - 1
	}
	return 0
}

func (y *yamlSpans) endOfLine(offset int) int {
	if n := strings.IndexAny(y.text[offset:], "\r\n"); n >= 0 {
		return offset + n
	}
	return len(y.text)
}

// endOfLines returns the end of text that goes on for as long as its lines are
// indented further than its key.
func (y *yamlSpans) endOfLines(start, indent int) int {
	end := y.endOfLine(start)
	for {
		next := end + len(leadingSpace(y.text[end:]))
		if next == len(y.text) || next-lineStart(y.text, next) <= indent {
			return end
		}
		end = y.endOfLine(next)
	}
}
