package core

import (
	"slices"

	"github.com/sluice/sluice/core/internal/call"
)

// arguments are what a call carries for the steps of the kinds, and their scratch space.
type arguments struct {
	positional []Value
	names      []string
	named      []Value // by the positions of names
	request    Request

	fixedPriority bool // an option has set it, so no rule may

	derived []Value       // values that steps have worked out; they stay until the call ends
	grants  []sharedGrant // what shared limits have granted
	sources []uint64      // of the values that have been claimed as in flight
	place   queuePlace    // in the queue that the call is about to join
	changes []BreakerChange
	text    []byte // of the value that a quota is reading

	quotas         []quotaUse
	reservedQuotas int // so many of the first quotas have asked the cluster, and are not checked again
	freeLinks      []quotaList
	overload       overloadNotes
}

func argumentsOf(c *call.Call) *arguments {
	r, _ := c.Args.(*record)
	return &r.args
}

func (a *arguments) reset() {
	a.positional, a.names, a.named, a.request = a.positional[:0], a.names[:0], a.named[:0], nil
	a.derived, a.grants, a.reservedQuotas, a.fixedPriority = a.derived[:0], a.grants[:0], 0, false
	a.overload.reset()
	a.Restart()
}

// Restart forgets what the last run of the checks noted.
func (a *arguments) Restart() {
	a.sources, a.quotas, a.overload.waits = a.sources[:0], a.quotas[:a.reservedQuotas], false
}

// at returns the values of the argument at a position: itself, or a list's elements.
// A negative position counts from the end.
func (a *arguments) at(position int) []Value {
	if position < 0 {
		position += len(a.positional)
	}
	if position < 0 || position >= len(a.positional) {
		return nil
	}
	return elements(a.positional[position : position+1])
}

func (a *arguments) byName(name string) []Value {
	if i := slices.Index(a.names, name); i >= 0 {
		return elements(a.named[i : i+1])
	}
	return nil
}

// elements returns the values that a slice of one argument stands for.
func elements(argument []Value) []Value {
	switch argument[0].kind {
	case NullValue:
		return nil
	case ListValue:
		return *argument[0].list
	default:
		return argument
	}
}

// derive returns v as a slice that is good until the call ends.
func (a *arguments) derive(v Value) []Value {
	a.derived = append(a.derived, v)
	return a.derived[len(a.derived)-1:]
}

func (a *arguments) field(part RequestPart, name string) (string, bool) {
	if a.request == nil {
		return "", false
	}
	return a.request.Field(part, name)
}

// A picker chooses the values of a call that a rule limits. With none, the rule does not apply.
type picker interface {
	// pick also returns a number that is equal for pickers that read the same thing.
	pick(c *call.Call) (values []Value, source uint64)
}
