package core

import (
	"context"

	"github.com/sluice/sluice/core/internal/call"
)

// An inheritance is what a call passes on to the calls made inside it.
type inheritance struct {
	origin, entrance string
	quotas           quotaList // for Charge
	priority         Priority
	web              bool
}

// A scope is a context that carries an inheritance.
type scope struct {
	context.Context
	inheritance
}

type scopeKey struct{}

func (s *scope) Value(key any) any {
	if _, ok := key.(scopeKey); ok {
		return s
	}
	return s.Context.Value(key)
}

// scopeOf returns the innermost scope of a context, or nil.
func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

// NewContext returns a context whose calls have that origin and entrance. It is
// for work that does not begin with an [Entry]; see [Entry.Context].
func NewContext(ctx context.Context, origin, entrance string) context.Context {
	return &scope{ctx, inheritance{origin: call.Clip(origin), entrance: entranceNamed(entrance), priority: PriorityOf(ctx)}}
}

// entranceNamed returns an entrance as the call path has it.
func entranceNamed(name string) string {
	if name == DefaultEntrance {
		return ""
	}
	return call.Clip(name)
}
