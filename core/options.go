package core

import (
	"context"
	"fmt"
	"math"

	"github.com/sluice/sluice/core/internal/call"
)

// A CallOption says more about a call than its resource. Options are plain
// values, so passing them allocates nothing.
type CallOption struct {
	what    optionKind
	name    string
	value   Value
	request Request
}

type optionKind uint8

const (
	optionOrigin optionKind = iota + 1
	optionEntrance
	optionCount
	optionInbound
	optionEssential
	optionPriority
	optionInheritedPriority
	optionAlso
	optionArg
	optionNamedArg
	optionRequest
	optionRPC
)

// WithOrigin names the caller, for authority rules and flow rules with a
// LimitApp. It replaces an origin inherited from the context.
func WithOrigin(origin string) CallOption { return CallOption{what: optionOrigin, name: origin} }

// WithEntrance names the way by which a call came in, for chain rules. It
// replaces an entrance inherited from the context.
func WithEntrance(entrance string) CallOption {
	return CallOption{what: optionEntrance, name: entrance}
}

// WithCount makes a call weigh n, from 0 to 2³¹-1, instead of 1.
func WithCount(n int) (o CallOption) {
	o.what, o.value.bits = optionCount, uint64(n)
	return o
}

// Inbound marks a call that the process serves, so that system rules apply.
func Inbound() CallOption { return CallOption{what: optionInbound} }

// Essential marks a call that must not be shed, such as a health check. System rules
// do not refuse it, but a rule on its resource still applies.
func Essential() CallOption { return CallOption{what: optionEssential} }

// Also makes a call meet the rules of a further resource, such as a request's API group.
// The call is still one decision: if any rule refuses it, it spends nothing anywhere.
func Also(resource string) CallOption { return CallOption{what: optionAlso, name: resource} }

// WithArg adds the call's next argument, for hot-parameter rules. The first one
// given has ParamIdx 0.
func WithArg[T Scalar](v T) (o CallOption) {
	o.what = optionArg
	o.value.kind, o.value.bits, o.value.text = unpack(v)
	return o
}

// WithValue is [WithArg] for any [Value], such as a list or null.
func WithValue(v Value) CallOption { return CallOption{what: optionArg, value: v} }

// WithNamedArg adds an argument for hot-parameter rules with that ParamKey. It
// takes up no position.
func WithNamedArg[T Scalar](key string, v T) CallOption {
	return CallOption{what: optionNamedArg, name: key, value: ValueOf(v)}
}

// WithRequest shows rules the HTTP request behind a call. It is read only during Enter.
func WithRequest(r Request) CallOption { return CallOption{what: optionRequest, request: r} }

// WithRPC is [WithRequest] for a request that is not a web request, such as gRPC's. It
// does not come through the entrance that stands for all of those.
func WithRPC(r Request) CallOption { return CallOption{what: optionRPC, request: r} }

// apply sets up a call from its context and options.
func (r *record) apply(ctx context.Context, options []CallOption) error {
	r.Context, r.N, r.Level, r.Origin, r.Entrance = ctx, 1, PriorityNormal.level(), "", ""
	r.Inbound, r.Essential, r.Web = false, false, false
	r.args.reset()
	if outer := scopeOf(ctx); outer != nil {
		r.Origin, r.Entrance, r.Web, r.Level = outer.origin, outer.entrance, outer.web, outer.priority.level()
	}
	for i := range options {
		switch option := &options[i]; option.what {
		case optionOrigin:
			r.Origin = call.Clip(option.name)
		case optionEntrance:
			r.Entrance = entranceNamed(option.name)
		case optionCount:
			if r.N = int64(option.value.bits); r.N < 0 || r.N > math.MaxInt32 {
				return fmt.Errorf("count %d is not between 0 and %d", r.N, math.MaxInt32)
			}
		case optionInbound:
			r.Inbound = true
		case optionEssential:
			r.Essential = true
		case optionPriority:
			r.Level, r.args.fixedPriority = int(option.value.bits), true
		case optionInheritedPriority:
			if !r.args.fixedPriority {
				r.Level = int(option.value.bits)
			}
		case optionAlso:
			r.Also(option.name)
		case optionArg:
			r.args.positional = append(r.args.positional, option.value)
		case optionNamedArg:
			r.args.names, r.args.named = append(r.args.names, option.name), append(r.args.named, option.value)
		case optionRequest:
			r.args.request, r.Web = option.request, true
		case optionRPC:
			r.args.request = option.request
		}
	}
	return nil
}
