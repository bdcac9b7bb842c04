package dashboard

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// A kind is how the Dashboard sees the rules of type R.
type kind[R core.Rule] struct {
	in      func(*core.Rules) *[]R
	subject func(R) string // what an edit cannot change
	fields  string         // the JSON keys that the Dashboard sends back as it got them
	// approximate, if set, changes what would be invalid with those keys alone.
	approximate func(*R)
	// settle, if set, normalises the fields that the Dashboard changes by itself, so that they
	// do not look like edits.
	settle func(*R)
	// finish, if set, completes a rule that is about to replace stored, which
	// for a new rule is the zero value.
	finish func(edited *R, stored R)
}

// An object is a rule, or a part of one, as JSON.
type object map[string]json.RawMessage

// keep removes all but the keys, which are separated by spaces.
func (o object) keep(keys string) {
	kept := strings.Fields(keys)
	maps.DeleteFunc(o, func(key string, _ json.RawMessage) bool { return !slices.Contains(kept, key) })
}

// show returns a rule with only the fields that the Dashboard keeps: as JSON,
// and as it reads when the Dashboard sends it back.
func (k kind[R]) show(rule R) (text json.RawMessage, shown R, err error) {
	if k.approximate != nil {
		k.approximate(&rule)
	}
	var alone core.Rules
	*k.in(&alone) = []R{withoutExtra(rule)}
	data, err := converter.Encode(alone)
	if err != nil {
		return nil, shown, err
	}
	var list [1]object
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, shown, err
	}
	if list[0]["limitApp"] == nil { // the Dashboard will not save a breaker without it
		list[0]["limitApp"] = json.RawMessage(strconv.Quote(core.AllCallers))
	}
	list[0].keep(k.fields)
	var exceptions []object
	if json.Unmarshal(list[0]["paramFlowItemList"], &exceptions) == nil {
		for _, exception := range exceptions {
			exception.keep("object classType count")
		}
		list[0]["paramFlowItemList"], _ = json.Marshal(exceptions) // it was JSON just now
	}
	text, _ = json.Marshal(list[0])
	rules, err := k.decode(text)
	if err != nil {
		return nil, shown, err
	}
	return text, rules[0], nil
}

// decode validates rules from the Dashboard, and returns them in a form in which
// those that nobody edited are equal to those that were shown.
func (k kind[R]) decode(data []byte) ([]R, error) {
	var zero R
	all, err := converter.Decode(data, converter.WithKind(zero.Kind()), converter.WithSource("the Dashboard's list"))
	rules := *k.in(&all)
	for i := range rules {
		if rules[i] = withoutExtra(rules[i]); k.settle != nil {
			k.settle(&rules[i])
		}
	}
	return rules, err
}

// withoutExtra returns a rule of any kind without its unknown fields.
func withoutExtra[R core.Rule](rule R) R {
	reflect.ValueOf(&rule).Elem().FieldByName("Extra").SetString("")
	return rule
}

// withUnknownFields returns a copy of exceptions in which each has the unknown
// fields of the stored one for its value. Extra also holds the value's Java type
// and spelling, and in those the edit wins.
func withUnknownFields(stored, exceptions []core.ParamException) []core.ParamException {
	extras := make(map[core.Value]string, len(stored))
	for _, e := range stored {
		extras[e.Value] = e.Extra
	}
	exceptions = slices.Clone(exceptions)
	for i, e := range exceptions {
		var extra object
		if extras[e.Value] == e.Extra || json.Unmarshal([]byte(extras[e.Value]), &extra) != nil {
			continue
		}
		delete(extra, "object")
		delete(extra, "classType")
		_ = json.Unmarshal([]byte(e.Extra), &extra) // adds its keys, if it is not empty
		merged, _ := json.Marshal(extra)
		exceptions[i].Extra = string(merged)
	}
	return exceptions
}
