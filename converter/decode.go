package converter

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// An Option adjusts how a document is read.
type Option func(*options)

type options struct {
	kind     core.Kind
	source   string
	previous []byte
	warn     func(Problem)
}

// WithKind says what the document holds. By default, and with "", its keys tell.
func WithKind(kind core.Kind) Option { return func(o *options) { o.kind = kind } }

// WithSource names the document in messages.
func WithSource(name string) Option { return func(o *options) { o.source = name } }

// WithWarnings calls warn for each part of an accepted document that probably does not do what
// its author meant. After 100, a last call says that there are more.
func WithWarnings(warn func(Problem)) Option { return func(o *options) { o.warn = warn } }

// Decode reads a document. The rules are valid, and in the document's order.
// A refusal is an [*Error].
func Decode(data []byte, opts ...Option) (core.Rules, error) {
	return new(decoder).decode(data, opts)
}

// A decoder reads one document.
type decoder struct {
	options
	scanner
	objectReader
	rules    core.Rules
	rule     currentRule
	inBundle bool

	errors, warnings problems
	java             *javaNotes // nil unless asked for
	unknown          unknownKeys
	outline          *outline // nil unless asked for
}

// currentRule is the rule being read.
type currentRule struct {
	object
	format *format
	kind   core.Kind // as asked for, so it may be KindIsolation
	number int
	isLast bool   // in its list
	name   string // found when a problem needs it
	golang bool
}

// saved returns a copy that stays valid while later rules are read.
func (r currentRule) saved() currentRule {
	r.members = slices.Clone(r.members)
	return r
}

func (d *decoder) decode(data []byte, opts []Option) (core.Rules, error) {
	for _, opt := range opts {
		opt(&d.options)
	}
	if _, err := ParseKind(string(d.kind)); err != nil {
		return core.Rules{}, err
	}
	if top := d.scanDocument(data); top != nil {
		d.readDocument(top)
		if len(d.errors) == 0 {
			d.validateTogether(top)
		}
	}
	if len(d.errors) > 0 {
		return core.Rules{}, &Error{d.located(d.errors)}
	}
	if d.warn != nil {
		for _, warning := range d.located(d.warnings) {
			d.warn(warning)
		}
	}
	return d.rules, nil
}

func (d *decoder) readDocument(top value) {
	bundle := top.is('{') && d.isBundle(top)
	if d.java != nil {
		d.compareDocumentWithJava(top, bundle)
	}
	d.inBundle = bundle
	switch {
	case bundle:
		d.readBundle(top)
	case top.is('['):
		d.readList(top.collect(), d.kind)
	case top.is('{'):
		d.readList([]value{top}, d.kind)
	default:
		d.errorAt(d.at(top), "the document can't be "+d.show(top), "it must be a list of rules; write [] for none")
	}
}

// isBundle tells a bundle from a single rule, which may have an unknown key
// that is spelt as a kind.
func (d *decoder) isBundle(top value) bool {
	var namesKind, isRule bool
	for m := range top.children() {
		switch k := m[0].key; {
		case m.is('n'), isNote(d.name(m)):
		case k < knownKeys:
			isRule = isRule || !bookkeeping.has(k)
		case m.is('[') && len(m) > 1 && m[1].kind == '{' && nearKind(d.name(m)) != "":
			return true
		default:
			namesKind = namesKind || m.is('[') || nearKind(d.name(m)) != ""
		}
	}
	return namesKind && !isRule
}

func (d *decoder) readBundle(top value) {
	for _, m := range d.gather(top) {
		d.rule = currentRule{}
		name := d.name(m)
		kind := core.Kind(strings.ToLower(name))
		switch {
		case m.is('n'), isNote(name), bookkeeping.has(m[0].key):
		case !slices.Contains(Kinds(), kind):
			fix := "use " + kindChoices()
			if near := nearKind(name); near != "" {
				fix = "did you mean " + quote(string(near)) + "?"
			}
			d.errorAt(d.at(m), quote(name)+" is not a kind, as the keys of a bundle must be", fix)
		case !m.is('['):
			d.badValue(m, "a list of rules")
		case len(m) > 1 && d.kind != "" && formatOf(kind) != formatOf(d.kind):
			d.errorAt(d.at(m), "the bundle has "+string(kind)+" rules, but the kind is "+string(d.kind), "give no kind for a bundle")
		default:
			d.readList(m.collect(), kind)
		}
	}
}

func (d *decoder) readList(items []value, kind core.Kind) {
	if len(items) == 0 {
		return
	}
	inferred := kind == ""
	if inferred {
		if kind = d.inferKind(items); kind == "" {
			return
		}
	}
	f := formatOf(kind)
	list := f.in(&d.rules)
	list.Grow(min(len(items), len(d.text)/32)) // capped, or a bad document of many {} would take much memory
	for i, item := range items {
		if d.errors.full() {
			return
		}
		d.rule = currentRule{kind: kind, number: i + 1, isLast: i == len(items)-1}
		if !item.is('{') {
			d.badValue(item, "an object")
			continue
		}
		errorsBefore := len(d.errors)
		d.readRule(f, item, appendTo(list))
		if inferred && len(items) > 1 && len(d.errors) > errorsBefore && !d.errors.full() {
			d.blameMixedKinds(errorsBefore)
		}
		if d.outline != nil {
			d.outline.add(f, &d.rule)
		}
	}
}

// A typedRule is a pointer to a rule of any kind.
type typedRule interface {
	core.Rule
	Faults() []core.Fault
}

func (d *decoder) readRule(f *format, v value, into reflect.Value) {
	defer d.release(len(d.stack))
	d.failed = d.failed[:0]
	errorsBefore := len(d.errors)

	d.rule.format = f
	d.rule.object = object{shape: f.java, value: v, into: into}
	d.rule.members = d.unwrap(v)
	if !d.tellDialect(f) {
		return
	}
	if f.choose != nil {
		d.rule.shape = f.choose(d, d.rule.golang)
	}
	d.readObject(&d.rule.object)

	rule, _ := d.rule.pointer().(typedRule)
	for _, fault := range rule.Faults() {
		d.badRange(fault)
	}
	if len(d.errors) > errorsBefore {
		return
	}
	if d.warn != nil && !d.warnings.full() {
		f.review(d, rule)
		if d.isOn(clusterMode.key) && !f.java.inFamily.has(clusterMode.key) && !f.notInJava {
			d.warnKey(clusterMode.key, "is ignored, since this kind of rule can't be shared", "remove it")
		}
	}
	if d.java != nil && !d.java.misreads.full() {
		d.compareRuleWithJava(f, rule)
	}
}

// validateTogether reports the errors that no rule has on its own, such as a flow
// ID that two rules claim, or patterns that together need too much memory.
func (d *decoder) validateTogether(top value) {
	joined, _ := d.rules.Validate().(interface{ Unwrap() []error })
	if joined == nil {
		return
	}
	// Read the rules again, this time noting where each is.
	d.rules, d.outline, d.warn, d.java = core.Rules{}, newOutline(), nil, nil
	d.readDocument(top)
	for _, err := range joined.Unwrap() {
		if bad, ok := errors.AsType[*core.RuleError](err); ok && !d.errors.full() {
			d.rule = d.outline.rules[formatOf(bad.Kind)][bad.Index]
			d.rule.members = d.unwrap(d.rule.value)
			d.badRange(bad.Fault)
		}
	}
}
