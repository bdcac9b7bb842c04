package converter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/jsonc"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a document.
const (
	MaxSize   = 16 << 20 // bytes
	maxDepth  = 32       // lists and objects inside each other
	maxValues = 2 << 20  // of all types and at all depths
	maxKeys   = 10_000   // different unknown keys
)

// errRefused ends a scan that has reported its error.
var errRefused = errors.New("refused")

// A scanner lays a document's values out as tokens.
type scanner struct {
	original []byte      // the document in UTF-8, less a byte order mark
	text     []byte      // the same with comments and trailing commas blanked out
	extended bool        // it had a byte order mark, comments or trailing commas
	yaml     *yamlSource // if set, original and text are the JSON that it was turned into

	tokens  []token
	ownKeys map[string]key // spellings that the vocabulary lacks
}

// scanDocument returns the one value of a document as it was stored, or reports
// an error and returns nil.
func (d *decoder) scanDocument(data []byte) value {
	if len(data) > MaxSize {
		d.errorAt(place{}, fmt.Sprintf("the document is larger than %d MiB", MaxSize>>20), "split it between several sources")
		return nil
	}
	data, d.extended = toUTF8(data)
	d.original = data
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")):
		d.errorAt(place{}, "the document is XML or HTML", "write the rules as JSON or YAML")
		return nil
	case startsAsYAML(data):
		return d.scanYAML(data)
	}
	return d.scan(data)
}

// toUTF8 returns a document's text without a byte order mark, and whether it had one.
func toUTF8(data []byte) (text []byte, marked bool) {
	text = data
	if len(data) > 0 && data[0] >= utf8.RuneSelf {
		text, _, _ = transform.Bytes(textunicode.BOMOverride(transform.Nop), data) // it replaces what it can't decode
		marked = !bytes.Equal(text, data)
	}
	if bytes.IndexByte(text, '\r') >= 0 && bytes.IndexByte(text, '\n') < 0 { // so that comments end, and lines count
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, marked
}

// scan returns the one value of JSON in UTF-8, or reports an error and returns nil.
func (d *decoder) scan(data []byte) value {
	d.original, d.text = data, data
	d.tokens = make([]token, 0, min(maxValues, 2+bytes.Count(data, []byte(","))+bytes.Count(data, []byte("{"))))

	err := d.tokenize()
	if err != nil && !errors.Is(err, errRefused) {
		d.text, d.extended = jsonc.ToJSON(d.original), true
		err = d.tokenize()
	}
	if err != nil {
		d.badSyntax(err)
		return nil
	}
	return d.tokens
}

func (d *decoder) tokenize() error {
	d.tokens = d.tokens[:0]
	// Repeated keys are found later, without regard to letter case.
	in := jsontext.NewDecoder(bytes.NewBuffer(d.text), jsontext.AllowDuplicateNames(true))
	if err := d.scanValue(in, token{}, 1); err != nil {
		return err
	}
	if rest := bytes.TrimLeft(d.text[in.InputOffset():], " \t\r\n"); len(rest) > 0 {
		return &jsontext.SyntacticError{ByteOffset: int64(len(d.text) - len(rest)), Err: errTrailing}
	}
	return nil
}

var (
	errTrailing  = errors.New("there is text after the end of the rules")
	errLoneComma = errors.New("a comma follows no value")
)

// scanValue appends the next value. t has its key, if it is a member.
func (d *decoder) scanValue(in *jsontext.Decoder, t token, depth int) error {
	t.kind, t.size = byte(in.PeekKind()), 1
	if len(d.tokens) == maxValues {
		return d.exceeded(in, fmt.Sprintf("the document has over %d values", maxValues), "split it between several sources")
	}
	if t.kind != '{' && t.kind != '[' {
		raw, err := in.ReadValue()
		t.end = int32(in.InputOffset())
		t.start = t.end - int32(len(raw))
		d.tokens = append(d.tokens, t)
		return err
	}

	if _, err := in.ReadToken(); err != nil {
		return err
	}
	if depth > maxDepth {
		return d.exceeded(in, fmt.Sprintf("lists and objects are nested over %d deep", maxDepth), "rules need no more than 6")
	}
	t.start = int32(in.InputOffset()) - 1
	self := len(d.tokens)
	d.tokens = append(d.tokens, t)
	for next := in.PeekKind(); next != '}' && next != ']'; next = in.PeekKind() {
		var child token
		if t.kind == '{' {
			if err := d.scanKey(in, &child); err != nil {
				return err
			}
		}
		if err := d.scanValue(in, child, depth+1); err != nil {
			return err
		}
	}
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	t.end, t.size = int32(in.InputOffset()), int32(len(d.tokens)-self)
	d.tokens[self] = t
	// jsonc takes the comma of "[,]" for a trailing one, which would clear the rules.
	if t.size == 1 && d.extended && bytes.ContainsRune(jsonc.ToJSON(d.original[t.start:t.end-1]), ',') {
		return &jsontext.SyntacticError{ByteOffset: int64(t.start), Err: errLoneComma}
	}
	return nil
}

func (d *decoder) scanKey(in *jsontext.Decoder, t *token) error {
	raw, err := in.ReadValue()
	if err != nil {
		return err
	}
	t.keyEnd = int32(in.InputOffset())
	t.keyStart = t.keyEnd - int32(len(raw))
	if t.key = vocabulary.keys[string(raw[1:len(raw)-1])]; t.key != noKey {
		return nil
	}
	if t.key = d.ownKeys[string(raw)]; t.key != noKey {
		return nil
	}
	if d.ownKeys == nil {
		d.ownKeys = map[string]key{}
	}
	lower := strings.ToLower(unquote(raw))
	if t.key = vocabulary.keys[lower]; t.key == noKey {
		if t.key = d.ownKeys[":"+lower]; t.key == noKey { // no raw spelling starts with a colon
			t.key = knownKeys + key(len(d.ownKeys))
			d.ownKeys[":"+lower] = t.key
		}
	}
	d.ownKeys[string(raw)] = t.key
	if len(d.ownKeys) > 2*maxKeys {
		return d.exceeded(in, fmt.Sprintf("the document has over %d different keys", maxKeys), "keep other data elsewhere")
	}
	return nil
}

func (d *decoder) exceeded(in *jsontext.Decoder, message, fix string) error {
	d.errorAt(place{offset: int32(max(0, in.InputOffset()-1))}, message, fix)
	return errRefused
}

func (d *decoder) badSyntax(err error) {
	bad, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errRefused):
	case !isSyntax:
		d.errorAt(place{}, "the document is empty", "write [] for no rules")
	case bytes.IndexByte(d.text[:min(4, len(d.text))], 0) >= 0:
		d.errorAt(place{}, "the document is in UTF-32, in UTF-16 with no byte order mark, or is not text", "save it as UTF-8")
	case errors.Is(err, io.ErrUnexpectedEOF):
		d.errorAt(place{offset: int32(len(bytes.TrimRight(d.text, " \t\r\n")))}, "the document ends too early",
			"close each quote, brace and bracket, and check that none of it was cut off")
	default:
		d.errorAt(place{offset: int32(bad.ByteOffset)}, bad.Err.Error(), fixForSyntax(bad.Err, d.text[bad.ByteOffset:]))
	}
}

// fixForSyntax guesses the cause of a syntax error from the text that follows.
func fixForSyntax(err error, rest []byte) string {
	switch r, size := utf8.DecodeRune(rest); {
	case r == utf8.RuneError && size == 1:
		return "save the document as UTF-8"
	case r == '\'':
		return "use double quotes"
	case r == '`':
		return "remove the backquotes, such as a Markdown fence around the document"
	case bytes.HasPrefix(rest, []byte("NaN")), bytes.HasPrefix(rest, []byte("Inf")):
		return "use a finite number, since JSON has no NaN or Infinity"
	case r == '#':
		return "start a comment with //"
	case bytes.HasPrefix(rest, []byte("/*")):
		return "close the comment with */"
	case errors.Is(err, errTrailing):
		return "put all rules in one list, or those of several kinds in one bundle"
	case r == '\\':
		return `write a backslash as \\`
	case r == '\n' || r == '\r' || r == '\t':
		return "close the string with a double quote"
	case unicode.IsLetter(r):
		return `write JSON, with keys and text in double quotes, or start the document with a line "---" if it is YAML`
	case r >= utf8.RuneSelf:
		return fmt.Sprintf("replace %U with plain ASCII: JSON has no full-width or curly punctuation, and no special spaces", r)
	default:
		return "check the commas, colons, quotes and brackets here"
	}
}
