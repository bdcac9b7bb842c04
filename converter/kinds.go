package converter

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/prose"
)

// formats is the table of kinds, in the order of core.Rules. Reading, writing,
// patching, comparing and the schema are all driven from it. To add a kind,
// write its kind_*.go and list it here.
var formats = []*format{
	flowFormat,
	degradeFormat,
	paramFormat,
	authorityFormat,
	systemFormat,
	gatewayFormat,
	apiGroupFormat,
	quotaFormat,
	envoyFormat,
}

// A kindOf describes how documents spell the rules of type R. All but shapes is optional.
type kindOf[R core.Rule] struct {
	shapes []*shape // in Java's dialect; the first is the one that is written
	golang []*shape // in sentinel-golang's dialect

	// choose picks the shape of the rule being read. By default it is the first.
	choose func(d *decoder, golang bool) *shape
	// claims recognises a rule that has no marker key. A list with no markers is
	// of the first kind that claims all its rules, or else of the kind flow.
	claims func(d *decoder, item value) bool
	// review warns where a valid rule can't do what its author probably meant.
	review func(d *decoder, r *R)
	// compareJava notes where Java Sentinel would treat a valid rule differently.
	compareJava func(d *decoder, r *R)

	notInJava bool // the kind is Sluice's own
	javaHasID bool // Java reads "id" as a number
}

// A format is a [kindOf] without its type parameter, so that one table holds them all.
type format struct {
	kind core.Kind
	list int    // the index of its field in core.Rules
	java *shape // the spelling that is written

	javaOnly, golangOnly keySet
	notInJava, javaHasID bool

	choose              func(d *decoder, golang bool) *shape
	claims              func(d *decoder, item value) bool
	review, compareJava func(d *decoder, r typedRule)
}

func newFormat[R core.Rule](k kindOf[R]) *format {
	var zero R
	f := &format{
		kind: zero.Kind(), java: relate(slices.Concat(k.shapes, k.golang)...),
		notInJava: k.notInJava, javaHasID: k.javaHasID,
		choose: k.choose, claims: k.claims, review: forAnyRule(k.review), compareJava: forAnyRule(k.compareJava),
	}
	f.list = slices.IndexFunc(reflect.VisibleFields(reflect.TypeFor[core.Rules]()), func(list reflect.StructField) bool {
		return list.Type == reflect.TypeFor[[]R]()
	})
	for i, s := range f.java.family {
		s.fill = fillDefaults[R]
		only := &f.javaOnly
		if i >= len(k.shapes) {
			only = &f.golangOnly
		}
		for _, field := range s.fields {
			only[field.key] = only[field.key] || field.has(ownDialect)
			if field.has(marker) {
				vocabulary.marks[field.key] = f.kind
				vocabulary.markers = append(vocabulary.markers, field)
			}
		}
	}
	return f
}

func forAnyRule[R any](hook func(*decoder, *R)) func(*decoder, typedRule) {
	return func(d *decoder, rule typedRule) {
		if r, ok := any(rule).(*R); ok && hook != nil {
			hook(d, r)
		}
	}
}

func fillDefaults[R any](rule reflect.Value) {
	if r, ok := rule.Interface().(interface{ WithDefaults() R }); ok {
		rule.Set(reflect.ValueOf(r.WithDefaults()))
	}
}

// in returns the format's list in a set of rules.
func (f *format) in(rules *core.Rules) reflect.Value {
	return reflect.ValueOf(rules).Elem().Field(f.list)
}

func formatOf(kind core.Kind) *format {
	for _, f := range formats {
		if f.kind == kind {
			return f
		}
	}
	return flowFormat // of KindIsolation
}

// formatsIn returns the formats of which there are rules.
func formatsIn(rules *core.Rules) []*format {
	return slices.DeleteFunc(slices.Clone(formats), func(f *format) bool { return f.in(rules).Len() == 0 })
}

// KindIsolation reads sentinel-golang's isolation rules, which become flow
// rules on calls in flight. Without it they need their metricType.
const KindIsolation core.Kind = "isolation"

// Kinds returns the kinds that [WithKind] takes.
func Kinds() []core.Kind {
	var kinds []core.Kind
	for _, f := range formats {
		kinds = append(kinds, f.kind)
	}
	return append(kinds, KindIsolation)
}

// ParseKind checks a kind typed by a user. The empty name is no kind.
func ParseKind(name string) (core.Kind, error) {
	if kind := core.Kind(name); name == "" || slices.Contains(Kinds(), kind) {
		return kind, nil
	}
	return "", fmt.Errorf("unknown kind %s: use %s", quote(name), kindChoices())
}

func kindChoices() string {
	var names []string
	for _, kind := range Kinds() {
		names = append(names, string(kind))
	}
	return prose.List(names, "or")
}

// nearKind returns the kind that a bundle's key names, allowing for a typo.
func nearKind(name string) core.Kind {
	name = strings.TrimSuffix(simplify(name), "rules")
	for _, kind := range Kinds() {
		if _, near := nearMiss(name, simplify(string(kind))); near {
			return kind
		}
	}
	return ""
}
