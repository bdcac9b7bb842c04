package core

import "context"

// A CallOption says more about a call than its resource. Options are plain
// values, so passing them allocates nothing.
type CallOption struct {
	what    optionKind
	name    string
	value   [1]Value // an array, so that rules can read it as a slice, in place
	request Request
}

type optionKind uint8

const (
	optionOrigin optionKind = iota + 1
	optionEntrance
	optionCount
	optionInbound // this and those below allow the shortcut
	optionArg
	optionNamedArg
	optionRequest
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
	o.what, o.value[0].bits = optionCount, uint64(n)
	return o
}

// Inbound marks a call that the process serves, so that system rules apply.
func Inbound() CallOption { return CallOption{what: optionInbound} }

// WithArg adds the call's next argument, for hot-parameter rules. The first one
// given has ParamIdx 0.
func WithArg[T Scalar](v T) (o CallOption) {
	o.what = optionArg
	o.value[0].kind, o.value[0].bits, o.value[0].text = unpack(v)
	return o
}

// WithValue is [WithArg] for any [Value], such as a list or null.
func WithValue(v Value) CallOption { return CallOption{what: optionArg, value: [1]Value{v}} }

// WithNamedArg adds an argument for hot-parameter rules with that ParamKey. It
// takes up no position.
func WithNamedArg[T Scalar](key string, v T) CallOption {
	return CallOption{what: optionNamedArg, name: key, value: [1]Value{ValueOf(v)}}
}

// WithRequest shows gateway rules the HTTP request behind a call.
func WithRequest(r Request) CallOption { return CallOption{what: optionRequest, request: r} }

// position resolves an argument's index, which counts from the end if negative.
func position(options []CallOption, index int) int {
	if index >= 0 {
		return index
	}
	for i := range options {
		if options[i].what == optionArg {
			index++
		}
	}
	return index
}

// argAt returns the values of an argument: itself, or a list's elements.
func argAt(options []CallOption, position int) []Value {
	for i := range options {
		if options[i].what == optionArg {
			if position == 0 {
				return options[i].values()
			}
			position--
		}
	}
	return nil
}

func argNamed(options []CallOption, key string) []Value {
	for i := range options {
		if options[i].what == optionNamedArg && options[i].name == key {
			return options[i].values()
		}
	}
	return nil
}

func (o *CallOption) values() []Value {
	switch o.value[0].kind {
	case NullValue:
		return nil
	case ListValue:
		return *o.value[0].list
	default:
		return o.value[:]
	}
}

func requestOf(options []CallOption) Request {
	for i := range options {
		if options[i].what == optionRequest {
			return options[i].request
		}
	}
	return nil
}

// A scope is a context that carries an origin and an entrance to nested calls.
type scope struct {
	context.Context
	origin, entrance string
	web              bool
}

type scopeKey struct{}

func (s *scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// NewContext returns a context whose calls have that origin and entrance. It is
// for work that does not begin with an [Entry]; see [Entry.Context].
func NewContext(ctx context.Context, origin, entrance string) context.Context {
	return &scope{Context: ctx, origin: origin, entrance: entrance}
}
