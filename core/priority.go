package core

import (
	"context"
	"slices"

	"github.com/sluice/sluice/core/internal/pace"
)

// A Priority says which calls matter most. Of the calls that wait under one rule, those
// with the highest go first. Calls made inside another inherit its priority.
type Priority int8

// The priorities, highest first. The zero value is PriorityNormal.
const (
	PriorityCritical Priority = iota - 1
	PriorityNormal
	PriorityLow
	PriorityBulk
)

var priorityNames = [pace.Levels]string{"critical", "normal", "low", "bulk"}

// String returns "critical", "normal", "low" or "bulk".
func (p Priority) String() string { return priorityNames[p.level()] }

// ParsePriority reads what [Priority.String] returns. For any other text it gives PriorityNormal and false.
func ParsePriority(text string) (Priority, bool) {
	if level := slices.Index(priorityNames[:], text); level >= 0 {
		return priorityAt(level), true
	}
	return PriorityNormal, false
}

// level returns the priority as the call path has it, where 0 goes first.
func (p Priority) level() int {
	return int(min(max(p, PriorityCritical), PriorityBulk) - PriorityCritical)
}

func priorityAt(level int) Priority { return Priority(level) + PriorityCritical }

// WithPriority sets a call's priority, whatever a rule or its context says.
func WithPriority(p Priority) (o CallOption) {
	o.what, o.value.bits = optionPriority, uint64(p.level())
	return o
}

// InheritPriority sets the priority that a call has from its caller, such as one in a
// request's header. A rule may replace it.
func InheritPriority(p Priority) (o CallOption) {
	o.what, o.value.bits = optionInheritedPriority, uint64(p.level())
	return o
}

// ContextWithPriority returns a context whose calls inherit a priority.
func ContextWithPriority(ctx context.Context, p Priority) context.Context {
	s := &scope{Context: ctx}
	if outer := scopeOf(ctx); outer != nil {
		s.inheritance = outer.inheritance
	}
	s.priority = priorityAt(p.level())
	return s
}

// PriorityOf returns the priority that calls made with ctx inherit.
func PriorityOf(ctx context.Context) Priority {
	if s := scopeOf(ctx); s != nil {
		return s.priority
	}
	return PriorityNormal
}
