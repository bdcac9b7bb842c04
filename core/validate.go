package core

import (
	"errors"
	"fmt"
)

// Validate reports every rule that an engine would refuse.
func (r Rules) Validate() error {
	var faults []error
	for i, rule := range r.Flow {
		if rule.Resource == "" || !(rule.Count >= 0) {
			faults = append(faults, fmt.Errorf("flow rule %d needs a resource and a count of 0 or more", i+1))
		}
	}
	return errors.Join(faults...)
}
