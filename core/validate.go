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
	owners, _ := flowIDPool.Get().(flowIDs)
	defer flowIDPool.Put(owners)

	for i, rule := range r.Flow {
		rule.setDefaults()
		v.add(KindFlow, i, rule.Resource, rule.faults())
		if rule.ClusterMode && rule.Mode != Off {
			v.add(KindFlow, i, rule.Resource, claim(owners, rule.Cluster.FlowID, r.Flow, i, flowIdentity))
		}
	}
	clear(owners)
	for i, rule := range r.Degrade {
		v.add(KindDegrade, i, rule.Resource, rule.WithDefaults().Faults())
	}
	for i, rule := range r.ParamFlow {
		v.add(KindParamFlow, i, rule.Resource, rule.WithDefaults().Faults())
		if rule.ClusterMode && rule.Mode != Off {
			v.add(KindParamFlow, i, rule.Resource, claim(owners, rule.Cluster.FlowID, r.ParamFlow, i, paramIdentity))
		}
	}
	clear(owners)
	for i, rule := range r.Authority {
		v.add(KindAuthority, i, rule.Resource, rule.Faults())
	}
	for i, rule := range r.System {
		v.add(KindSystem, i, "", rule.Faults())
	}
	for i, rule := range r.GatewayFlow {
		v.add(KindGatewayFlow, i, rule.Resource, rule.WithDefaults().Faults())
	}
	for i, rule := range r.APIGroups {
		v.add(KindAPIGroup, i, rule.Name, rule.Faults())
	}
	return errors.Join(v...)
}

type validation []error

func (v *validation) add(kind Kind, index int, name string, faults []Fault) {
	for _, fault := range faults {
		*v = append(*v, &RuleError{kind, index, name, fault})
	}
}

// flowIDs maps a flow ID to the index of the first rule that has it.
type flowIDs map[int64]int

var flowIDPool = sync.Pool{New: func() any { return flowIDs{} }}

// claim gives a flow ID to rules[i], unless a different rule has it: they would
// spend one shared counter.
func claim[R any, I comparable](owners flowIDs, id int64, rules []R, i int, identify func(*R) I) []Fault {
	first, taken := owners[id]
	if !taken {
		owners[id] = i
	} else if id > 0 && identify(&rules[first]) != identify(&rules[i]) {
		return []Fault{{Field: "Cluster.FlowID", Want: fmt.Sprintf("unique, and rule %d has the same", first+1)}}
	}
	return nil
}
