package core

import (
	"errors"
	"fmt"
	"sync"
)

// A Fault is a field whose value makes a rule invalid.
type Fault struct {
	Field string // its path in the rule, such as "Count", "Cluster.FlowID" or "Paths.Pattern"
	Item  int    // the index in the list, if the path leads through one
	With  string // the path of the field that it conflicts with, if any
	Want  string // what it must be, such as "0 or more"
}

// A RuleError is a fault in one of a list of rules.
type RuleError struct {
	Kind  Kind
	Index int    // in the list of its kind
	Name  string // of the resource or API group
	Fault
}

func (e *RuleError) Error() string {
	rule := fmt.Sprintf("%s rule %d", e.Kind, e.Index+1)
	if e.Name != "" {
		rule += " (" + quote(e.Name) + ")"
	}
	return rule + ": " + e.Field + " must be " + e.Want
}

// Validate reports all that an engine would refuse in the rules, as joined
// [*RuleError] values. Unset fields count as their defaults.
func (r Rules) Validate() error {
	var v validation
	for i := range r.Flow {
		rule := r.Flow[i].WithDefaults()
		v.add(KindFlow, i, rule.Resource, rule.faults())
	}
	for i := range r.Degrade {
		v.add(KindDegrade, i, r.Degrade[i].Resource, r.Degrade[i].WithDefaults().Faults())
	}
	for i := range r.ParamFlow {
		v.add(KindParamFlow, i, r.ParamFlow[i].Resource, r.ParamFlow[i].WithDefaults().Faults())
	}
	for i := range r.Authority {
		v.add(KindAuthority, i, r.Authority[i].Resource, r.Authority[i].Faults())
	}
	for i := range r.System {
		v.add(KindSystem, i, "", r.System[i].Faults())
	}
	for i := range r.GatewayFlow {
		v.add(KindGatewayFlow, i, r.GatewayFlow[i].Resource, r.GatewayFlow[i].WithDefaults().Faults())
	}
	for i := range r.APIGroups {
		v.add(KindAPIGroup, i, r.APIGroups[i].Name, r.APIGroups[i].Faults())
	}
	checkFlowIDs(&v, r.Flow)
	checkFlowIDs(&v, r.ParamFlow)
	return errors.Join(v...)
}

type validation []error

func (v *validation) add(kind Kind, index int, name string, faults []Fault) {
	for _, fault := range faults {
		*v = append(*v, &RuleError{kind, index, name, fault})
	}
}

// clusterRule is a pointer to a rule that has a cluster mode.
type clusterRule[R any] interface {
	*R
	Rule
	// shared returns the flow ID that the rule claims, or 0, and its resource.
	shared() (flowID int64, resource string)
	sameAs(*R) bool
}

// flowIDOwners lends the maps from a flow ID to the first rule that has it.
var flowIDOwners = sync.Pool{New: func() any { return map[int64]int{} }}

// checkFlowIDs finds different rules that would spend one shared counter.
func checkFlowIDs[R any, P clusterRule[R]](v *validation, rules []R) {
	owners, _ := flowIDOwners.Get().(map[int64]int)
	defer flowIDOwners.Put(owners)
	defer clear(owners)
	for i := range rules {
		rule := P(&rules[i])
		id, resource := rule.shared()
		if id <= 0 {
			continue
		}
		if first, taken := owners[id]; !taken {
			owners[id] = i
		} else if !rule.sameAs(&rules[first]) {
			want := fmt.Sprintf("unique, and rule %d has the same", first+1)
			v.add(rule.Kind(), i, resource, []Fault{{Field: "Cluster.FlowID", Want: want}})
		}
	}
}
