package converter

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
)

// A Change is a rule that was added (Old is nil), removed (New is nil) or changed.
type Change struct {
	Old, New core.Rule
	Fields   []FieldChange // of a changed rule
}

// A FieldChange gives a field's two values as [Encode] writes them; "" where it
// is absent. A field of a nested object is named as in "clusterConfig.flowId".
type FieldChange struct{ Name, Old, New string }

// String returns the change on one line that starts with "+", "-" or "~".
func (c Change) String() string {
	switch {
	case c.Old == nil:
		return fmt.Sprintf("+ %s: %s", c.New.Kind(), c.New)
	case c.New == nil:
		return fmt.Sprintf("- %s: %s", c.Old.Kind(), c.Old)
	}
	fields := make([]string, len(c.Fields))
	for i, f := range c.Fields {
		fields[i] = printable(f.Name) + ": " + printable(cmp.Or(f.Old, "none")) + " -> " + printable(cmp.Or(f.New, "none"))
	}
	return fmt.Sprintf("~ %s: %s [%s]", c.New.Kind(), c.New, strings.Join(fields, ", "))
}

// printable escapes what a terminal or a log would act on.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Diff compares two sets of rules, kind by kind: the changed and added rules in
// their new order, then the removed. A rule counts as changed, not replaced, if
// one of its kind has the same resource. Unknown fields are compared too; the
// order of rules and of fields is not.
func Diff(before, after core.Rules) []Change {
	return new(encoder).diff(before, after)
}

func (e *encoder) diff(before, after core.Rules) (changes []Change) {
	for _, f := range formats {
		if f == envoyFormat {
			if limits := e.diffEnvoy(before.Envoy, after.Envoy); len(limits) > 0 {
				changes = append(changes, limits...)
				continue
			}
		}
		_, old, current := e.pair(f, f.in(&before), f.in(&after))
		changes = append(changes, diffLists(old, current)...)
	}
	return changes
}

// trimEqualEnds drops the rules that are equal at the start and at the end of both lists. That
// saves most of the work when a few rules of many were edited.
func trimEqualEnds(a, b reflect.Value) (start int, _, _ reflect.Value) {
	equal := func(i, j int) bool {
		x, y := a.Index(i).Interface(), b.Index(j).Interface()
		return a.Type().Elem().Comparable() && x == y || reflect.DeepEqual(x, y)
	}
	endA, endB := a.Len(), b.Len()
	for start < min(endA, endB) && equal(start, start) {
		start++
	}
	for start < min(endA, endB) && equal(endA-1, endB-1) {
		endA, endB = endA-1, endB-1
	}
	return start, a.Slice(start, endA), b.Slice(start, endB)
}

// A flatRule is a rule as names and values.
type flatRule struct {
	rule   core.Rule
	index  int
	names  []string // in the order written
	values map[string]string
	twin   *flatRule // on the other side
}

func (e *encoder) flattenAll(s *shape, rules reflect.Value) []*flatRule {
	flat := make([]*flatRule, rules.Len())
	for i := range flat {
		flat[i] = &flatRule{index: i, values: map[string]string{}}
		flat[i].rule, _ = rules.Index(i).Interface().(core.Rule)
		text, _ := e.item(s, rules.Index(i))
		var d decoder
		if v := d.scan([]byte(text)); v != nil {
			flat[i].add(&d, v, "")
		} else { // an invalid rule, such as one with NaN
			flat[i].names, flat[i].values["rule"] = []string{"rule"}, text
		}
	}
	return flat
}

func (r *flatRule) add(d *decoder, object value, prefix string) {
	for m := range object.children() {
		if name := prefix + d.name(m); m.is('{') && len(m) > 1 {
			r.add(d, m, name+".")
		} else {
			r.names, r.values[name] = append(r.names, name), string(d.raw(m))
		}
	}
}

// signature joins the values of some fields, or with nil, all names and values.
func (r *flatRule) signature(names []string) string {
	if names == nil {
		names = slices.Sorted(slices.Values(r.names))
	}
	var s strings.Builder
	for _, name := range names {
		s.WriteString(name + "\x00" + r.values[name] + "\x00")
	}
	return s.String()
}

// likenesses are the sets of fields that must be equal for an old and a new rule to be paired.
// The strictest set comes first.
var likenesses = [][]string{
	nil,
	{
		resource.name, apiName.name, regex.name, limitApp.name, grade.name, flowStrategy.name, refResource.name,
		paramIdx.name, "paramItem.parseStrategy", "paramItem.fieldName", "paramItem.pattern", quotaPeriod.name, "by",
		envoyDomain.name,
	},
	{resource.name, apiName.name, envoyDomain.name},
}

// pair finds each rule's twin in the other list. It leaves out the equal rules at
// both ends; start is how many came first.
func (e *encoder) pair(f *format, before, after reflect.Value) (start int, old, current []*flatRule) {
	start, before, after = trimEqualEnds(before, after)
	old, current = e.flattenAll(f.java, before), e.flattenAll(f.java, after)
	for _, names := range likenesses {
		waiting := map[string][]*flatRule{}
		for _, r := range old {
			if r.twin == nil {
				signature := r.signature(names)
				waiting[signature] = append(waiting[signature], r)
			}
		}
		for _, r := range current {
			if r.twin != nil {
				continue
			}
			if signature := r.signature(names); len(waiting[signature]) > 0 {
				r.twin, waiting[signature] = waiting[signature][0], waiting[signature][1:]
				r.twin.twin = r
			}
		}
	}
	return start, old, current
}

func diffLists(old, current []*flatRule) (changes []Change) {
	for _, r := range current {
		if r.twin == nil {
			changes = append(changes, Change{New: r.rule})
		} else if fields := diffFields(r.twin, r); fields != nil {
			changes = append(changes, Change{r.twin.rule, r.rule, fields})
		}
	}
	for _, r := range old {
		if r.twin == nil {
			changes = append(changes, Change{Old: r.rule})
		}
	}
	return changes
}

func diffFields(old, current *flatRule) (fields []FieldChange) {
	for _, name := range current.names {
		if old.values[name] != current.values[name] {
			fields = append(fields, FieldChange{name, old.values[name], current.values[name]})
		}
	}
	for _, name := range old.names {
		if current.values[name] == "" {
			fields = append(fields, FieldChange{Name: name, Old: old.values[name]})
		}
	}
	return fields
}
