package converter

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// A JavaReport says how Java Sentinel 1.8 would treat a document differently
// from Sluice. It judges by Spring Cloud Alibaba's reader, the stricter of the
// two that are in common use.
type JavaReport struct {
	// Misreads are where Java rejects the document, drops a rule or enforces another limit.
	Misreads []Problem
	// Differences are where Java reads a rule correctly, but gives some calls
	// another verdict. Each is listed once, at the first rule that it concerns.
	Differences []Problem
}

// CompareJava compares Java's reading of a document with Sluice's. The error is that of [Decode].
func CompareJava(data []byte, opts ...Option) (JavaReport, error) {
	d := decoder{java: &javaNotes{said: map[string]bool{}, first: map[resourceOfKind]int{}}}
	if _, err := d.decode(data, opts); err != nil {
		return JavaReport{}, err
	}
	if envoy := len(d.rules.Envoy); envoy > 0 && envoy == d.rules.Len() {
		return JavaReport{}, nil // such a document is not meant for Java services
	}
	for _, last := range d.java.atEnd {
		last()
	}
	return JavaReport{d.located(d.java.misreads), d.located(d.java.differences)}, nil
}

// CheckJava returns the reasons why Java Sentinel would not read a document as
// Sluice does: none if it would. They are the Misreads of [CompareJava].
func CheckJava(data []byte, opts ...Option) ([]Problem, error) {
	report, err := CompareJava(data, opts...)
	return report.Misreads, err
}

type javaNotes struct {
	misreads, differences problems

	said  map[string]bool        // the messages that a document gets only once
	first map[resourceOfKind]int // the index of the first rule on each resource
	atEnd []func()               // comparisons that need all the rules
}

type resourceOfKind struct {
	kind     core.Kind
	resource string
}

const keepFromJava = "keep the rule in a document that Java does not read"

func (d *decoder) noteJava(at place, message, fix string) {
	d.report(&d.java.misreads, at, message, fix)
}

// noteJavaField notes a typed field, by its path as in core.Fault.
func (d *decoder) noteJavaField(path, message, fix string) {
	d.noteJava(d.locate(path, 0).place, message, fix)
}

// noteJavaOnce notes a misread only at its first place. It is for a way of writing that
// usually runs through the whole document, and that "sluice fmt" fixes.
func (d *decoder) noteJavaOnce(at place, message string) {
	if !d.java.said[message] {
		d.java.said[message] = true
		d.noteJava(at, message, `"sluice fmt" writes it as Java reads it`)
	}
}

func (d *decoder) noteDifference(path, message string) {
	if !d.java.said[message] {
		d.java.said[message] = true
		d.report(&d.java.differences, d.locate(path, 0).place, message, "")
	}
}

// afterAllRules runs compare once the whole document has been read. What compare reports is
// placed at the rule that is being read now.
func (d *decoder) afterAllRules(compare func()) {
	rule := d.rule.saved()
	d.java.atEnd = append(d.java.atEnd, func() {
		d.rule = rule
		compare()
	})
}

// earlierRule returns the first rule in list that is on a resource. If the rule being read,
// which is the last in list, is that first one, it returns nil.
func earlierRule[R core.Rule](d *decoder, list []R, resource string) *R {
	at := resourceOfKind{list[0].Kind(), resource}
	if i, ok := d.java.first[at]; ok {
		return &list[i]
	}
	d.java.first[at] = len(list) - 1
	return nil
}

func (d *decoder) compareDocumentWithJava(top value, bundle bool) {
	if d.yaml != nil {
		d.noteJava(place{}, "Java can't read YAML", `"sluice push" stores it as Java's JSON`)
	} else if d.extended {
		d.noteJavaOnce(place{}, "Java can't read comments, trailing commas, a byte order mark or UTF-16")
	}
	if bundle {
		d.noteJava(d.at(top), "Java can't read a bundle", "give each kind a document of its own")
	} else if top.is('{') {
		d.noteJavaOnce(d.at(top), "Java can't read a single rule outside a list")
	}
}

func (d *decoder) compareRuleWithJava(f *format, rule typedRule) {
	o := &d.rule.object
	switch {
	case f.notInJava:
		if d.rule.number == 1 {
			d.noteJava(d.at(o.value), "Java has no "+string(f.kind)+" rules", "keep them in a document that Java does not read")
		}
		return
	case d.rule.golang:
		d.noteJavaOnce(d.at(o.value), "Java finds no threshold in sentinel-golang's dialect, so it refuses every call or ignores the rule")
		if m := o.find(mode.key); m != nil {
			d.compareMode(o, m)
		}
		return
	}
	if wrapped := o.value.member(entityKey); wrapped != nil && d.hidesFields(o, wrapped) {
		d.noteJavaOnce(d.at(wrapped), `Java does not look under "rule", so it drops or misreads the rule`)
	}
	if id := o.value.member(idKey); id != nil && d.name(id) == "id" && f.javaHasID && !d.isJavaID(id) {
		d.noteJava(d.at(id), `Java rejects the whole document, since "id" is not a whole number`, `use a number, or call the key "name"`)
	}
	if d.isOn(regex.key) && o.shape.field(regex.key) != nil {
		d.compareRegex("Resource", 0, d.resourceName())
	}
	d.compareObjectWithJava(o)
	f.compareJava(d, rule)
}

// isJavaID reports whether Jackson reads a value as a Long, or as null.
func (d *decoder) isJavaID(v value) bool {
	text := strings.TrimSpace(d.string(v))
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return true
	}
	if v.is('"') {
		return text == "" || text == "null"
	}
	n, ok := d.number(v)
	return ok && math.Abs(n) < 1<<63
}

// hidesFields reports whether an entity has a field only under "rule", with a
// value that Java would not assume.
func (d *decoder) hidesFields(o *object, wrapped value) bool {
	for m := range wrapped.children() {
		f := o.shape.field(m[0].key)
		if f == nil || m.is('n') {
			continue
		}
		if outer := o.value.member(f.key); (outer == nil || hasRef(outer)) && !d.isDefault(miss{o.shape, f}, m) {
			return true
		}
	}
	return false
}

func (d *decoder) compareObjectWithJava(o *object) {
	for _, m := range o.members {
		f := o.shape.field(m[0].key)
		if m.is('n') { // a null does not choose the shape, but Java reads it
			f = o.shape.family[0].field(m[0].key)
		}
		switch {
		case f == nil:
		case m.is('n'):
			if !f.has(foreign) && !o.idle && d.name(m) == f.name && changesAtZero(o, f) {
				d.noteJava(d.at(m), "Java reads null in "+quote(f.name)+" as 0 or false", "remove the key")
			}
		case f.has(foreign):
			d.compareForeignField(o, f, m)
		case d.name(m) != f.name:
			if !o.idle && !d.isDefault(miss{o.shape, f}, m) {
				d.noteJavaOnce(d.at(m), "Java ignores "+quote(d.name(m))+", since it knows only "+quote(f.name))
			}
		default:
			d.compareValueWithJava(f, m, f.in(o.into))
		}
	}
}

// changesAtZero reports whether a rule would act otherwise, or be invalid, if a
// field were 0 or false and not at its default. That is what Java makes of null.
func changesAtZero(o *object, f *field) bool {
	switch f.codec.(type) {
	case text, scalar, nested, list:
		return false
	}
	byDefault, _ := f.codec.write(nil, f.in(o.shape.defaults))
	return byDefault != "0" && byDefault != "false" && f.isUsedIn(o.into)
}

func (d *decoder) compareValueWithJava(f *field, m value, into reflect.Value) {
	codec := f.codec
	if c, ok := codec.(limit); ok {
		codec = c.codec
	}
	switch c := codec.(type) {
	case nested:
		d.compareObjectWithJava(&object{members: m.collect(), value: m, shape: c.shape, into: into, idle: !d.isOn(c.gate)})
	case list:
		for i, item := range c.items(m) {
			d.compareObjectWithJava(&object{members: item.collect(), value: item, shape: c.shape, into: into.Index(i)})
		}
	case integer, waitMillis, codes:
		n, _ := d.integer(m)
		if _, err := strconv.ParseInt(strings.TrimSpace(d.string(m)), 10, 64); err != nil && m.is('"') {
			d.noteJavaOnce(d.at(m), "Java rejects the whole document, since a whole number in quotes has a point or an exponent")
		} else if n != int64(int32(n)) && !f.has(javaLong) {
			d.noteJava(d.at(m), "Java rejects the whole document, since "+quote(f.name)+" takes over 32 bits", "use at most 2147483647")
		}
	}
}

func (d *decoder) compareMode(o *object, m value) {
	if !o.shape.holdsDefault(o.shape.field(mode.key), o.into) {
		d.noteJava(d.at(m), "Java ignores "+quote(d.name(m))+": "+d.show(m)+", and enforces the rule", keepFromJava)
	}
}

// compareForeignField notes a key that Java ignores, unless that changes nothing.
// A key that replaces one of Java's, such as a gateway rule's "interval", is checked by its own kind.
func (d *decoder) compareForeignField(o *object, f *field, m value) {
	_, isPart := f.codec.(nested)
	switch ignored := "Java ignores " + quote(d.name(m)); {
	case f.key == mode.key:
		d.compareMode(o, m)
	case isPart, o.shape.holdsDefault(f, o.into):
	case f.has(additive):
		d.noteDifference(f.to, ignored+", and enforces only the rest of the rule")
	case f.has(optional):
		d.noteJava(d.at(m), ignored, "remove the key, or "+keepFromJava)
	}
}

// compareBucket notes how Java misreads the token bucket of a hot-parameter or gateway rule.
func (d *decoder) compareBucket(count float64, period time.Duration, behavior core.Behavior) {
	if count > 0 && count < 1 {
		d.noteJavaField("Count", "Java takes a count below 1 as 0, and refuses every call", "use a whole count, over a longer period")
	} else if behavior == core.Queue {
		d.comparePace("Count", 0, math.Floor(count), period)
	}
}

// comparePace notes a queue whose gap between calls Java rounds down by over 2%.
func (d *decoder) comparePace(path string, item int, count float64, period time.Duration) {
	if gap := 1000 * period.Seconds() / count; count > 0 && math.Round(gap) < 0.98*gap {
		d.noteJava(d.locate(path, item).place,
			fmt.Sprintf("Java rounds the %.3g ms between queued calls to %g ms, so it admits more", gap, math.Round(gap)),
			"use a count that leaves a whole number of milliseconds")
	}
}

const spendsWhenRefused = "in Java, a call that one rule refuses still spends the resource's other limits, which it checks in no fixed order"
