package core

import "iter"

// Kind names a family of rules, spelt as in documents and on the command line.
type Kind string

// The kinds of rule.
const (
	KindFlow        Kind = "flow"
	KindDegrade     Kind = "degrade"
	KindParamFlow   Kind = "param-flow"
	KindAuthority   Kind = "authority"
	KindSystem      Kind = "system"
	KindGatewayFlow Kind = "gw-flow"
	KindAPIGroup    Kind = "gw-api-group"
)

// Mode says what becomes of a rule's refusals.
type Mode uint8

// The modes of a rule.
const (
	Enforce Mode = iota // refuse calls
	Shadow              // count and report what the rule would refuse, but let it pass
	Off                 // ignore the rule
)

// A Rule is a [FlowRule], [DegradeRule], [ParamFlowRule], [AuthorityRule],
// [SystemRule], [GatewayFlowRule] or [APIGroup], always as a value.
//
// Each has an Extra field that means nothing to the engine. The converter keeps
// a document's unknown fields there, so that they survive an edit.
type Rule interface {
	Kind() Kind
	// String explains the rule in a plain sentence, with users' text quoted.
	String() string
}

// Rules is all that one source publishes. The zero value is no rules.
type Rules struct {
	Flow        []FlowRule
	Degrade     []DegradeRule
	ParamFlow   []ParamFlowRule
	Authority   []AuthorityRule
	System      []SystemRule
	GatewayFlow []GatewayFlowRule
	APIGroups   []APIGroup
}

// Len returns the number of rules of all kinds.
func (r Rules) Len() int {
	return len(r.Flow) + len(r.Degrade) + len(r.ParamFlow) + len(r.Authority) +
		len(r.System) + len(r.GatewayFlow) + len(r.APIGroups)
}

// All yields the rules kind by kind, each kind in its own order.
func (r Rules) All() iter.Seq[Rule] {
	return func(yield func(Rule) bool) {
		_ = each(r.Flow, yield) && each(r.Degrade, yield) && each(r.ParamFlow, yield) &&
			each(r.Authority, yield) && each(r.System, yield) &&
			each(r.GatewayFlow, yield) && each(r.APIGroups, yield)
	}
}

func each[R Rule](rules []R, yield func(Rule) bool) bool {
	for _, rule := range rules {
		if !yield(rule) {
			return false
		}
	}
	return true
}

// Kind returns [KindFlow].
func (FlowRule) Kind() Kind { return KindFlow }

// Kind returns [KindDegrade].
func (DegradeRule) Kind() Kind { return KindDegrade }

// Kind returns [KindParamFlow].
func (ParamFlowRule) Kind() Kind { return KindParamFlow }

// Kind returns [KindAuthority].
func (AuthorityRule) Kind() Kind { return KindAuthority }

// Kind returns [KindSystem].
func (SystemRule) Kind() Kind { return KindSystem }

// Kind returns [KindGatewayFlow].
func (GatewayFlowRule) Kind() Kind { return KindGatewayFlow }

// Kind returns [KindAPIGroup].
func (APIGroup) Kind() Kind { return KindAPIGroup }
