package core

import "fmt"

// String explains the rule in a plain sentence.
func (r FlowRule) String() string { return fmt.Sprintf("%s rule on %q", r.Kind(), r.Resource) }

// String explains the rule in a plain sentence.
func (r DegradeRule) String() string { return fmt.Sprintf("%s rule on %q", r.Kind(), r.Resource) }

// String explains the rule in a plain sentence.
func (r ParamFlowRule) String() string { return fmt.Sprintf("%s rule on %q", r.Kind(), r.Resource) }

// String explains the rule in a plain sentence.
func (r AuthorityRule) String() string { return fmt.Sprintf("%s rule on %q", r.Kind(), r.Resource) }

// String explains the rule in a plain sentence.
func (r GatewayFlowRule) String() string { return fmt.Sprintf("%s rule on %q", r.Kind(), r.Resource) }

// String explains the rule in a plain sentence.
func (r SystemRule) String() string { return "system rule on inbound calls" }

// String explains the group in a plain sentence.
func (r APIGroup) String() string { return fmt.Sprintf("API group %q", r.Name) }
