// Package ruleset joins and divides sets of rules, whatever their kinds.
package ruleset

import (
	"reflect"

	"github.com/sluice/sluice/core"
)

// Join returns the rules of all the sets, in order.
func Join(sets ...core.Rules) (all core.Rules) {
	for _, set := range sets {
		for rule := range set.All() {
			add(&all, rule)
		}
	}
	return all
}

// Cut divides rules into those of one kind and the rest. The kind "" takes them all.
func Cut(rules core.Rules, kind core.Kind) (taken, rest core.Rules) {
	for rule := range rules.All() {
		if kind == "" || rule.Kind() == kind {
			add(&taken, rule)
		} else {
			add(&rest, rule)
		}
	}
	return taken, rest
}

// add appends a rule to the field that holds its type.
func add(rules *core.Rules, rule core.Rule) {
	for _, list := range reflect.ValueOf(rules).Elem().Fields() {
		if list.Type().Elem() == reflect.TypeOf(rule) {
			list.Set(reflect.Append(list, reflect.ValueOf(rule)))
		}
	}
}
