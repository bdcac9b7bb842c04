package converter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// Limits on YAML, whose parser holds about 300 bytes for each value.
const (
	maxYAMLSize   = 8 << 20
	maxYAMLValues = 750_000 // as written, and again with aliases expanded
)

// IsYAML reports whether [Decode] reads a document as YAML. It does unless the
// document starts as JSON does: with a bracket, a brace or a comment's slash.
func IsYAML(data []byte) bool {
	text, _ := toUTF8(data)
	return startsAsYAML(text)
}

func startsAsYAML(text []byte) bool {
	first, _ := utf8.DecodeRune(bytes.TrimLeft(text, " \t\r\n"))
	return (unicode.IsLetter(first) || strings.ContainsRune(`-#%&!_$"'?`, first)) &&
		bytes.IndexByte(text[:min(4, len(text))], 0) < 0 // UTF-16 with no byte order mark
}

// WithPrevious gives the document that a file held before. JSON that is cut short
// is invalid, but YAML may not be, so YAML is then refused if it ends less
// completely than the previous document: in the middle of a line, or without the
// end marker "...".
func WithPrevious(document []byte) Option { return func(o *options) { o.previous = document } }

// A yamlSource is a YAML document that was turned into JSON, so that one reader serves both.
type yamlSource struct {
	text    []byte
	root    *yaml.Node
	json    []byte
	origins []origin // of each key and value in json, in order
	values  int      // visited so far
}

type origin struct{ offset, line, column int32 }

// position returns the line and column in the YAML for an offset in the JSON.
func (y *yamlSource) position(offset int) (line, column int) {
	after := sort.Search(len(y.origins), func(i int) bool { return int(y.origins[i].offset) > offset })
	at := y.origins[max(0, after-1)]
	return int(at.line), int(at.column)
}

// A yamlError is a problem at a place in the YAML text.
type yamlError struct {
	line, column int
	message, fix string
}

func badNode(n *yaml.Node, message, fix string) *yamlError {
	return &yamlError{n.Line, n.Column, message, fix}
}

// scanYAML is like scan, for YAML.
func (d *decoder) scanYAML(text []byte) value {
	y := &yamlSource{text: text}
	bad := y.parse()
	if bad == nil {
		bad = y.checkEnd(d.previous)
	}
	if bad == nil {
		bad = y.write(y.root, 1)
	}
	if bad != nil {
		at := cursor{text: text}
		d.errorAt(place{offset: int32(at.seek(bad.line, bad.column))}, bad.message, bad.fix)
		return nil
	}
	if d.outline == nil {
		y.root = nil // most of the memory
	}
	d.yaml, d.extended = y, false
	return d.scan(y.json)
}

func (y *yamlSource) parse() *yamlError {
	values := 0 // an estimate, so that the parser is not given too many
	for _, sign := range []string{",", ":", ":", "- ", "-\n", "-\r", "-\t", "[", "{", "?"} {
		values += bytes.Count(y.text, []byte(sign))
	}
	if len(y.text) > maxYAMLSize || values > maxYAMLValues {
		return &yamlError{1, 1, fmt.Sprintf("the document is larger than YAML may be: %d MiB, or about %d values", maxYAMLSize>>20, maxYAMLValues),
			"write it as JSON, or split it between several sources"}
	}
	in := yaml.NewDecoder(bytes.NewReader(y.text))
	for {
		var document yaml.Node
		switch err := in.Decode(&document); {
		case errors.Is(err, io.EOF) && y.root == nil:
			return &yamlError{1, 1, "the document is empty", "write [] for no rules"}
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return y.explain(err)
		case len(document.Content) == 0 || isEmpty(document.Content[0]): // as after a last "---"
		case y.root != nil:
			return badNode(&document, "a second YAML document starts here", "put all rules in one list, or those of several kinds in one bundle")
		default:
			y.root = document.Content[0]
		}
	}
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 }

// explain turns an error of the parser into a message and a fix.
func (y *yamlSource) explain(err error) *yamlError {
	bad, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &yamlError{1, 1, "invalid YAML: " + printable(clip(err.Error())), ""}
	}
	e := &yamlError{bad.Mark.Line, bad.Mark.Column, "invalid YAML: " + printable(clip(bad.Message)), ""}
	if bad.Mark.Line == 0 { // a bad byte, for which the parser has only an offset
		before := y.text[:min(bad.Mark.Index, len(y.text))]
		e.line, e.column = 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	}
	at := cursor{text: y.text}
	lineBefore, lineStart := at.seek(e.line-1, 1), at.seek(e.line, 1)
	line, _, _ := bytes.Cut(y.text[lineStart:], []byte("\n"))
	switch {
	case !utf8.Valid(y.text):
		e.fix = "save the document as UTF-8"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		e.fix = "indent with spaces, not tabs"
	case bytes.ContainsAny(y.text[lineBefore:lineStart+len(line)], "\u00a0\u3000：，“”"):
		e.fix = "this line or the one before has a no-break space or full-width punctuation; retype it in plain ASCII"
	default:
		e.fix = `check the indentation, and put quotes around text that has ": " or " #", or starts with a symbol such as * or {`
	}
	return e
}

// checkEnd refuses YAML that seems to have been cut off. See [WithPrevious].
func (y *yamlSource) checkEnd(previous []byte) *yamlError {
	previous, _ = toUTF8(previous)
	if !startsAsYAML(previous) || hasEndMarker(y.text) {
		return nil
	}
	cutOff := &yamlError{line: 1 + bytes.Count(y.text, []byte("\n")), column: 1}
	switch {
	case hasEndMarker(previous):
		cutOff.message = `the file seems cut off: it lacks the last line "...", which it had before`
		cutOff.fix = `write all of it, and end it with a line "..."`
	case bytes.HasSuffix(previous, []byte("\n")) && !y.lastLineIsWhole():
		cutOff.message = "the file seems cut off: it stops in the middle of a line"
		cutOff.fix = "write all of it, and end the last line with a newline"
	default:
		return nil
	}
	return cutOff
}

// lastLineIsWhole reports whether the text ends with a newline, which many editors
// don't add, or with the bracket that closes a value such as {resource: a, count: 5}.
func (y *yamlSource) lastLineIsWhole() bool {
	last := y.root
	for last.Style&yaml.FlowStyle == 0 && len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	end := y.text[len(y.text)-1]
	return end == '\n' || last.Style&yaml.FlowStyle != 0 && (end == '}' || end == ']')
}

func hasEndMarker(text []byte) bool { return bytes.HasSuffix(bytes.TrimSpace(text), []byte("\n...")) }

// visit counts a value against the limits. With aliases, a short text can expand to billions of values.
func (y *yamlSource) visit(n *yaml.Node, depth int) *yamlError {
	if y.values++; y.values > maxYAMLValues || len(y.json) > MaxSize {
		return badNode(n, fmt.Sprintf("with its aliases written out, the document has over %d values or %d MiB", maxYAMLValues, MaxSize>>20),
			"use fewer aliases, or split it between several sources")
	}
	if depth > maxDepth {
		return badNode(n, fmt.Sprintf("lists and objects are nested over %d deep", maxDepth), "check that no alias refers to a value that holds it")
	}
	return nil
}

func (y *yamlSource) mark(n *yaml.Node) {
	y.origins = append(y.origins, origin{int32(len(y.json)), int32(n.Line), int32(n.Column)})
}

// write appends a value as JSON.
func (y *yamlSource) write(n *yaml.Node, depth int) *yamlError {
	if bad := y.visit(n, depth); bad != nil {
		return bad
	}
	y.mark(n)
	n = resolve(n)
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}, n.Tag) {
		return badNode(n, "the tag "+quote(n.Tag)+" is not supported", `remove it, or put quotes around text that starts with "!"`)
	}
	switch n.Kind {
	case yaml.MappingNode:
		return y.writeObject(n, depth)
	case yaml.SequenceNode:
		y.json = append(y.json, '[')
		for _, item := range n.Content {
			if bad := y.write(item, depth+1); bad != nil {
				return bad
			}
			y.json = append(y.json, ',')
		}
		y.close(']')
	default:
		y.writeScalar(n)
	}
	return nil
}

func (y *yamlSource) close(bracket byte) {
	y.json = append(bytes.TrimSuffix(y.json, []byte(",")), bracket)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// writeScalar keeps a value's text as it was typed, and leaves its meaning to the
// field that reads it. So "no" stays a name, and 1.10 does not become 1.1.
func (y *yamlSource) writeScalar(n *yaml.Node) {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		y.json = append(y.json, "null"...)
	case tag != "!!str" && (n.Value == "true" || n.Value == "false" || isJSONNumber(n.Value)):
		y.json = append(y.json, n.Value...)
	default:
		y.json, _ = jsontext.AppendQuote(y.json, n.Value) // the parser has checked the UTF-8
	}
}

func isJSONNumber(text string) bool {
	v := jsontext.Value(text)
	return v.Kind() == '0' && v.IsValid()
}

func (y *yamlSource) writeObject(n *yaml.Node, depth int) *yamlError {
	pairs, bad := y.members(n, depth)
	if bad != nil {
		return bad
	}
	y.json = append(y.json, '{')
	for pair := range slices.Chunk(pairs, 2) {
		name := resolve(pair[0])
		if name.Kind != yaml.ScalarNode {
			return badNode(pair[0], "a key must be text", `put quotes around a value that starts with "{", and fill in any template`)
		}
		y.mark(pair[0])
		y.json, _ = jsontext.AppendQuote(y.json, name.Value)
		y.json = append(y.json, ':')
		if bad := y.write(pair[1], depth+1); bad != nil {
			return bad
		}
		y.json = append(y.json, ',')
	}
	y.close('}')
	return nil
}

func isMergeKey(n *yaml.Node) bool { return n.Value == "<<" && n.Style == 0 }

// members returns a mapping's keys and values in turn: its own, then those that
// it takes from others with "<<" and does not have already.
func (y *yamlSource) members(n *yaml.Node, depth int) ([]*yaml.Node, *yamlError) {
	if !slices.ContainsFunc(n.Content, isMergeKey) {
		return n.Content, nil
	}
	var pairs, merged []*yaml.Node
	has := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch from := resolve(pair[1]); {
		case !isMergeKey(pair[0]):
			pairs, has[strings.ToLower(pair[0].Value)] = append(pairs, pair...), true
		case from.Kind == yaml.SequenceNode:
			merged = append(merged, from.Content...)
		default:
			merged = append(merged, pair[1])
		}
	}
	for _, from := range merged {
		if resolve(from).Kind != yaml.MappingNode {
			return nil, badNode(from, `"<<" needs an object`, "give it an alias such as *defaults")
		}
		y.values += len(resolve(from).Content)
		if bad := y.visit(from, depth); bad != nil {
			return nil, bad
		}
		inherited, bad := y.members(resolve(from), depth+1)
		if bad != nil {
			return nil, bad
		}
		for pair := range slices.Chunk(inherited, 2) {
			if name := strings.ToLower(pair[0].Value); !has[name] {
				pairs, has[name] = append(pairs, pair...), true
			}
		}
	}
	return pairs, nil
}

// A cursor turns lines and columns into offsets, quickly if they come in order.
type cursor struct {
	text                 []byte
	line, column, offset int
}

func (c *cursor) seek(line, column int) int {
	if c.line == 0 || line < c.line || line == c.line && column < c.column {
		c.line, c.column, c.offset = 1, 1, 0
	}
	for c.offset < len(c.text) && (c.line < line || c.line == line && c.column < column) {
		r, size := utf8.DecodeRune(c.text[c.offset:])
		c.offset += size
		c.column++
		loneReturn := r == '\r' && !bytes.HasPrefix(c.text[c.offset:], []byte("\n"))
		if loneReturn || r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' { // YAML's line breaks
			c.line, c.column = c.line+1, 1
		}
	}
	return c.offset
}
