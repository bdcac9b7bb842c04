package core

import "iter"

// Kind names a family of rules, spelt as in documents and on the command line.
type Kind string

// Mode says what becomes of a rule's refusals.
type Mode uint8

// The modes of a rule.
const (
	Enforce Mode = iota // refuse calls
	Shadow              // count and report what the rule would refuse, but let it pass
	Off                 // ignore the rule
)

// A Rule is a [FlowRule], [DegradeRule], [ParamFlowRule], [AuthorityRule],
// [SystemRule], [GatewayFlowRule], [APIGroup], [QuotaRule] or [EnvoyRule], always as a value.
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
	Quota       []QuotaRule
	Envoy       []EnvoyRule
}

// Len returns the number of rules of all kinds.
func (r Rules) Len() (n int) {
	for _, k := range kinds {
		n += k.count(&r)
	}
	return n
}

// All yields the rules kind by kind, each kind in its own order.
func (r Rules) All() iter.Seq[Rule] {
	return func(yield func(Rule) bool) {
		for _, k := range kinds {
			if !k.each(&r, yield) {
				return
			}
		}
	}
}

// OfKind returns only the rules of one kind. They share their list with r.
func (r Rules) OfKind(kind Kind) (only Rules) {
	if k := kindNamed(kind); k != nil {
		k.copy(&only, &r)
	}
	return only
}

// SoleKind returns the kind of the rules, or "" if there are none or they are of several kinds.
func (r Rules) SoleKind() (kind Kind) {
	for rule := range r.All() {
		if kind != "" && kind != rule.Kind() {
			return ""
		}
		kind = rule.Kind()
	}
	return kind
}

// Add appends each rule to the list of its kind.
func (r *Rules) Add(rules ...Rule) {
	for _, rule := range rules {
		kindNamed(rule.Kind()).add(r, rule)
	}
}
