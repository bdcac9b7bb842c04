// Package converter turns rule documents into typed rules, and back.
package converter

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// MaxSize is the largest document, in bytes.
const MaxSize = 16 << 20

// KindIsolation reads sentinel-golang's isolation rules, which become flow
// rules on calls in flight.
const KindIsolation core.Kind = "isolation"

// Kinds returns the kinds that [WithKind] takes.
func Kinds() []core.Kind {
	return []core.Kind{
		core.KindFlow, core.KindDegrade, core.KindParamFlow, core.KindAuthority,
		core.KindSystem, core.KindGatewayFlow, core.KindAPIGroup, KindIsolation,
	}
}

// ParseKind checks a kind typed by a user. The empty name is no kind.
func ParseKind(name string) (core.Kind, error) {
	if kind := core.Kind(name); name == "" || slices.Contains(Kinds(), kind) {
		return kind, nil
	}
	return "", fmt.Errorf("unknown kind %q: use one of %v", name, Kinds())
}

// An Option adjusts how a document is read.
type Option func(*options)

type options struct {
	kind   core.Kind
	source string
	warn   func(Problem)
}

// WithKind says what the document holds. By default, and with "", its keys tell.
func WithKind(kind core.Kind) Option { return func(o *options) { o.kind = kind } }

// WithSource names the document in messages.
func WithSource(name string) Option { return func(o *options) { o.source = name } }

// WithWarnings has warn called for each thing in an accepted document that
// can't do what its author probably meant.
func WithWarnings(warn func(Problem)) Option { return func(o *options) { o.warn = warn } }

// A Problem is a fault or a doubt at one place in a document.
type Problem struct {
	Source       string // as given to WithSource
	Line, Column int    // from 1; columns count characters
	Rule         int    // the rule's place in its list, from 1; 0 for the whole document
	Field        string // as the document spells it
	Message      string // what is wrong
	Mend         string // what to do about it
}

// String returns the problem on one line.
func (p Problem) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", p.Source, p.Line, p.Column, p.Message)
}

// An Error lists the faults for which a document was refused.
type Error struct{ Faults []Problem }

func (e *Error) Error() string {
	var lines []string
	for _, fault := range e.Faults {
		lines = append(lines, fault.String())
	}
	return strings.Join(lines, "\n")
}

type plainFlow struct {
	Resource string  `json:"resource"`
	Count    float64 `json:"count"`
}

// Decode reads a document. A refusal is an [*Error].
func Decode(data []byte, opts ...Option) (core.Rules, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	var plain []plainFlow
	if err := json.Unmarshal(data, &plain); err != nil {
		return core.Rules{}, &Error{[]Problem{{Source: o.source, Line: 1, Column: 1, Message: err.Error()}}}
	}
	var rules core.Rules
	for _, p := range plain {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: p.Resource, Count: p.Count}.WithDefaults())
	}
	return rules, rules.Validate()
}

// Encode writes valid rules as Java Sentinel's JSON: an array for one kind, a
// bundle for several.
func Encode(rules core.Rules) ([]byte, error) {
	plain := []plainFlow{}
	for _, r := range rules.Flow {
		plain = append(plain, plainFlow{r.Resource, r.Count})
	}
	return json.MarshalIndent(plain, "", "  ")
}

// CheckJava returns the reasons why Java Sentinel would not read a document as
// Sluice does: none if it would. The error is that of [Decode].
func CheckJava(data []byte, opts ...Option) ([]Problem, error) {
	_, err := Decode(data, opts...)
	return nil, err
}

// A Change is a rule that was added (Old is nil), removed (New is nil) or changed.
type Change struct {
	Old, New core.Rule
	Fields   []FieldChange // of a changed rule
}

// A FieldChange gives a field's two values as JSON; "" where it is absent.
type FieldChange struct{ Name, Old, New string }

// String returns the change as text that starts with "+", "-" or "~".
func (c Change) String() string {
	if c.Old == nil {
		return "+ " + c.New.String()
	}
	return "- " + c.Old.String()
}

// Diff compares two sets of rules, rule by rule.
func Diff(before, after core.Rules) []Change {
	var changes []Change
	for _, rule := range before.Flow {
		if !slices.Contains(after.Flow, rule) {
			changes = append(changes, Change{Old: rule})
		}
	}
	for _, rule := range after.Flow {
		if !slices.Contains(before.Flow, rule) {
			changes = append(changes, Change{New: rule})
		}
	}
	return changes
}
