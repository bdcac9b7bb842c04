package core

import (
	"reflect"
	"strings"
	"testing"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/meter"
)

// A kind that is added to Rules but not to the table would be loaded by nobody.
func TestEveryListOfRulesIsInTheTable(t *testing.T) {
	lists := reflect.TypeFor[Rules]().NumField()
	for i := range lists {
		var rules Rules
		list := reflect.ValueOf(&rules).Elem().Field(i)
		list.Set(reflect.MakeSlice(list.Type(), 1, 1))
		if rules.Len() != 1 {
			t.Errorf("%s needs a line in kinds", list.Type().Elem())
		}
	}
	places := map[uint8]bool{checkCause: true}
	for _, k := range kinds {
		if places[k.cause()] || k.cause() >= meter.Causes {
			t.Errorf("%s needs a place of its own, below %d", k.name(), meter.Causes)
		}
		places[k.cause()] = true
	}
}

// A field that identity leaves out could be edited with no effect. And what a loaded rule
// shares with the caller's could change under the engine.
func TestEveryFieldIsPartOfARulesIdentity(t *testing.T) {
	for i := range reflect.TypeFor[Rules]().NumField() {
		var rules Rules
		list := reflect.ValueOf(&rules).Elem().Field(i)
		fill(list)
		load := func() *rule {
			l := loader{engine: &Engine{path: testPath}, found: make(map[uint64]*rule)}
			for _, k := range kinds {
				k.load(&rules, &l)
			}
			return l.rules[0]
		}
		eachLeaf(list, list.Type().Elem().Name(), func(name string, leaf reflect.Value) {
			before := load()
			kept := before.spec.String()
			saved := reflect.ValueOf(leaf.Interface())
			change(leaf)
			if same := load().identity == before.identity; same != strings.HasSuffix(name, ".Extra") {
				t.Errorf("after a change of %s, the identity is the same: %v", name, same)
			}
			if before.spec.String() != kept {
				t.Errorf("a loaded rule shares %s with the caller", name)
			}
			leaf.Set(saved)
		})
	}
}

var testPath = call.NewPath(nil, 1)

// fill gives v, and all inside it, a value that is not zero.
func fill(v reflect.Value) {
	eachLeaf(v, "", func(_ string, leaf reflect.Value) { change(leaf) })
}

func change(leaf reflect.Value) {
	switch {
	case leaf.Type() == reflect.TypeFor[Value]():
		leaf.Set(reflect.ValueOf(ValueOf(leaf.Interface().(Value).String() + "x")))
	case leaf.CanInt():
		leaf.SetInt(leaf.Int() + 1)
	case leaf.CanUint():
		leaf.SetUint(leaf.Uint() + 1)
	case leaf.CanFloat():
		leaf.SetFloat(leaf.Float() + 1)
	case leaf.Kind() == reflect.Bool:
		leaf.SetBool(!leaf.Bool())
	default:
		leaf.SetString(leaf.String() + "x")
	}
}

// eachLeaf visits the scalars in v. It gives an empty slice one element, and a nil pointer a value.
func eachLeaf(v reflect.Value, name string, visit func(name string, leaf reflect.Value)) {
	switch {
	case strings.Count(name, ".Descriptors") > 2: // the type holds itself
	case v.Kind() == reflect.Slice:
		if v.Len() == 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		eachLeaf(v.Index(0), name, visit)
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		eachLeaf(v.Elem(), name, visit)
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[Value]():
		for i := range v.NumField() {
			eachLeaf(v.Field(i), name+"."+v.Type().Field(i).Name, visit)
		}
	default:
		visit(name, v)
	}
}
