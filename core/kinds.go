package core

import (
	"hash/maphash"
	"time"
)

// kinds is the table of the kinds of rule, in the order in which they are listed.
// Counting, listing, validating and loading are all driven from it. The number is the
// kind's place in the order of checking, after custom checks, and is below meter.Causes.
var kinds = []kind{
	newKind(6, func(r *Rules) *[]FlowRule { return &r.Flow }),
	newKind(7, func(r *Rules) *[]DegradeRule { return &r.Degrade }),
	newKind(4, func(r *Rules) *[]ParamFlowRule { return &r.ParamFlow }),
	newKind(1, func(r *Rules) *[]AuthorityRule { return &r.Authority }),
	newKind(2, func(r *Rules) *[]SystemRule { return &r.System }),
	newKind(3, func(r *Rules) *[]GatewayFlowRule { return &r.GatewayFlow }),
	newKind(8, func(r *Rules) *[]APIGroup { return &r.APIGroups }),
	newKind(5, func(r *Rules) *[]QuotaRule { return &r.Quota }),
	newKind(9, func(r *Rules) *[]EnvoyRule { return &r.Envoy }),
}

// checkCause is the place of custom checks in the order of checking.
const checkCause = 0

// Kinds returns every kind of rule, in the order of [Rules.All].
func Kinds() []Kind {
	names := make([]Kind, len(kinds))
	for i, k := range kinds {
		names[i] = k.name()
	}
	return names
}

// A spec is what a type of rule, R, must do. All but normal expect the defaults to be
// filled in.
type spec[R any] interface {
	compilable
	// normal returns the rule with its defaults filled in.
	normal() R
	// clone returns a copy that shares no slice or pointer with the rule.
	clone() R
	check() checker
	// identity is equal for rules that are the same: alike in all but Extra.
	identity(maphash.Seed) uint64
}

// compilable is the part of a spec that the engine needs once a rule is loaded.
type compilable interface {
	Rule
	header() header
	// subject is equal for rules that count the same thing, whatever their limits. A new
	// rule takes over the state of one with its subject that leaves in the same load.
	subject(maphash.Seed) uint64
	// compile adds the rule's steps.
	compile(*compiler) error
}

// A header is what the engine needs to know of any rule.
type header struct {
	resource   string
	regex      bool // resource is a pattern
	everywhere bool // it has steps on every resource
	mode       Mode
	period     time.Duration // that it counts over, if any
	order      int64         // among a resource's rules of its kind, the lowest is checked first
	shared     counterName   // if it asks to be shared
}

// A kind is one row of the table.
type kind interface {
	name() Kind
	cause() uint8
	count(*Rules) int
	each(rules *Rules, yield func(Rule) bool) bool
	add(*Rules, Rule)
	copy(to, from *Rules)
	normal(Rule) Rule
	validate(*Rules, *validation)
	load(*Rules, *loader)
}

func kindNamed(name Kind) kind {
	for _, k := range kinds {
		if k.name() == name {
			return k
		}
	}
	return nil
}

// kindOfCause returns the kind that has a place in the order of checking.
func kindOfCause(cause uint8) Kind {
	for _, k := range kinds {
		if k.cause() == cause {
			return k.name()
		}
	}
	return KindCheck
}

type kindOf[R spec[R]] struct {
	place uint8
	list  func(*Rules) *[]R
}

func newKind[R spec[R]](place uint8, list func(*Rules) *[]R) kind { return kindOf[R]{place, list} }

func (k kindOf[R]) name() Kind {
	var rule R
	return rule.Kind()
}

func (k kindOf[R]) cause() uint8                         { return k.place }
func (k kindOf[R]) count(rules *Rules) int               { return len(*k.list(rules)) }
func (k kindOf[R]) add(rules *Rules, rule Rule)          { *k.list(rules) = append(*k.list(rules), rule.(R)) }
func (k kindOf[R]) copy(to, from *Rules)                 { *k.list(to) = *k.list(from) }
func (k kindOf[R]) normal(rule Rule) Rule                { return rule.(R).normal() }
func (k kindOf[R]) validate(rules *Rules, v *validation) { validateList(v, *k.list(rules)) }
func (k kindOf[R]) load(rules *Rules, l *loader)         { loadList(l, k.place, *k.list(rules)) }

func (k kindOf[R]) each(rules *Rules, yield func(Rule) bool) bool {
	for _, rule := range *k.list(rules) {
		if !yield(rule) {
			return false
		}
	}
	return true
}
