package converter

import (
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// CheckJava returns the reasons why Java Sentinel would not read a document as
// Sluice does: none if it would. It judges by Spring Cloud Alibaba's reader, the
// stricter of the usual two. The error is that of [Decode].
func CheckJava(data []byte, opts ...Option) ([]Problem, error) {
	d := decoder{java: new(javaNotes)}
	if _, err := d.decode(data, opts); err != nil {
		return nil, err
	}
	return d.located(d.java.problems), nil
}

type javaNotes struct {
	problems
	said map[string]bool // of what is said once for a whole document
}

const mendByFormatting = `"sluice fmt" writes it as Java reads it`

func (d *decoder) noteJava(at place, message, mend string) {
	d.report(&d.java.problems, at, message, mend)
}

// noteJavaOnce is for a habit of the whole document, which formatting mends.
func (d *decoder) noteJavaOnce(at place, message string) {
	if d.java.said == nil {
		d.java.said = map[string]bool{}
	}
	if !d.java.said[message] {
		d.java.said[message] = true
		d.noteJava(at, message, mendByFormatting)
	}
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
	if d.rule.golang {
		d.noteJavaOnce(d.at(o.value), "Java finds no threshold in sentinel-golang's dialect, so it refuses every call or ignores the rule")
		if m := o.find(mode.key); m != nil {
			d.compareForeignField(rule, o, o.shape.field(mode.key), m)
		}
		return
	}
	if wrapped := o.value.member(entityKey); wrapped != nil && d.hidesFields(o, wrapped) {
		d.noteJavaOnce(d.at(wrapped), `Java does not look under "rule", so it drops or misreads the rule`)
	}
	d.compareObjectWithJava(rule, o)
	f.compareJava(d, rule)

	switch r := rule.(type) {
	case *core.AuthorityRule:
		if slices.ContainsFunc(strings.Split(r.LimitApp, ","), padded) {
			d.noteJava(d.locate("LimitApp", 0).place, "Java takes the spaces as part of the callers' names", "remove them")
		}
	case *core.GatewayFlowRule:
		if r.Param.Match == core.MatchPrefix && r.Param.Pattern != "" {
			d.noteJava(d.locate("Param.Match", 0).place, "Java has no prefix match here, and limits every value", "use a regex")
		}
	case *core.APIGroup:
		for i, path := range r.Paths {
			if path.Match == core.MatchPrefix && !hasWildcard(path.Pattern) && !d.java.full() {
				d.noteJava(d.locate("Paths.Pattern", i).place, "in Java a prefix without a wildcard matches nothing", `end it with "/**"`)
			}
		}
	}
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

func (d *decoder) compareObjectWithJava(rule typedRule, o *object) {
	for _, m := range o.members {
		f := o.shape.field(m[0].key)
		switch {
		case f == nil:
		case m.is('n'):
			if !f.has(foreign) && d.changesAtZero(rule, o, f) {
				d.noteJava(d.at(m), "Java reads null in "+quote(f.name)+" as 0 or false", "remove the key")
			}
		case f.has(foreign):
			d.compareForeignField(rule, o, f, m)
		case d.name(m) != f.name && !d.isDefault(miss{o.shape, f}, m):
			d.noteJavaOnce(d.at(m), "Java ignores "+quote(d.name(m))+", since it knows only "+quote(f.name))
		default:
			d.comparePartsWithJava(rule, f, m, f.in(o.into))
		}
	}
}

func (d *decoder) comparePartsWithJava(rule typedRule, f *field, m value, into reflect.Value) {
	compare := func(s *shape, v value, into reflect.Value) {
		d.compareObjectWithJava(rule, &object{members: v.collect(), value: v, shape: s, into: into})
	}
	switch c := f.codec.(type) {
	case nested:
		compare(c.shape, m, into)
	case list:
		for i, item := range c.items(m) {
			compare(c.shape, item, into.Index(i))
		}
	}
}

func (d *decoder) compareForeignField(rule typedRule, o *object, f *field, m value) {
	ignored := "Java ignores " + quote(d.name(m))
	switch r, _ := rule.(*core.GatewayFlowRule); {
	case f.key == mode.key:
		if !o.shape.holdsDefault(f, o.into) {
			d.noteJava(d.at(m), ignored+": "+d.show(m)+", and enforces the rule", "keep the rule in a document that Java does not read")
		}
	case r != nil:
		if r.Interval != gatewayDefaults.Interval {
			d.noteJavaOnce(d.at(m), `Java ignores "interval" and "intervalUnit", and uses 1 second`)
		}
	case f.key == allowZeroWait.key:
		if f.spell(rule) != "" {
			d.noteJava(d.at(m), "Java drops a queueing rule whose wait is 0", `set "maxQueueingTimeMs" to 1`)
		}
	case f.key == retryTimeout.key:
		if ms, _ := d.integer(m); ms > 0 {
			if s, _ := d.integer(o.find(timeWindow.key)); ms != 1000*s {
				d.noteJava(d.at(m), ignored+`, and stays open for "timeWindow"`, "remove the key")
			}
		}
	case o.shape.holdsDefault(f, o.into):
	case f.key == avgLoad.key:
		d.noteJavaOnce(d.at(m), ignored)
	default:
		d.noteJava(d.at(m), ignored, "remove the key, or keep the rule in a document that Java does not read")
	}
}

// changesAtZero reports whether the rule would act otherwise, or be invalid, if
// a field were 0 or false. That is what Java makes of null.
func (d *decoder) changesAtZero(rule typedRule, o *object, f *field) bool {
	if f.index == nil {
		return false
	}
	zero := "0"
	switch f.codec.(type) {
	case text, nested, list:
		return false
	case flag:
		zero = "false"
	}
	into, meaning := f.in(o.into), rule.String()
	was := reflect.ValueOf(into.Interface())
	defer into.Set(was)
	var literal decoder
	f.codec.read(&literal, literal.scan([]byte(zero)), into)
	return !into.Equal(was) && (rule.String() != meaning || len(rule.Faults()) > 0)
}
