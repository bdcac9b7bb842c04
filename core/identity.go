package core

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// An identity is a comparable value that is equal for rules that are the same:
// alike in all but Extra once defaults are filled in. Those keep their state
// through a load.
type identity any

func flowIdentity(r *FlowRule) FlowRule {
	id := r.WithDefaults()
	id.Extra = ""
	if !id.ClusterMode { // dashboards write a clusterConfig on every rule
		id.Cluster = ClusterConfig{}
	}
	return id
}

func degradeIdentity(r *DegradeRule) DegradeRule {
	id := r.WithDefaults()
	id.Extra = ""
	return id
}

func authorityIdentity(r *AuthorityRule) AuthorityRule {
	id := *r
	id.Extra = ""
	return id
}

func gatewayIdentity(r *GatewayFlowRule) GatewayFlowRule {
	id := r.WithDefaults()
	id.Extra = ""
	return id
}

// paramID is a ParamFlowRule without its slice. It borrows the fields that
// gateway rules have too.
type paramID struct {
	limit           GatewayFlowRule
	regex           bool
	index, capacity int
	key, exceptions string
	limitApp        string
	cluster         ClusterConfig
}

func paramIdentity(rule *ParamFlowRule) paramID {
	r := rule.WithDefaults()
	id := paramID{
		limit: GatewayFlowRule{
			Resource: r.Resource, Count: r.Count, Grade: r.Grade, Interval: r.Duration,
			Burst: r.Burst, Behavior: r.Behavior, MaxQueueingTime: r.MaxQueueingTime, Mode: r.Mode,
		},
		regex: r.Regex, index: r.ParamIdx, capacity: r.Capacity, key: r.ParamKey, limitApp: r.LimitApp,
	}
	if r.ClusterMode {
		id.cluster = r.Cluster
	}
	var exceptions []byte
	for _, e := range r.Exceptions {
		exceptions = binary.AppendVarint(binary.AppendVarint(exceptions, e.Count), int64(len(e.Value.text)))
		exceptions = e.Value.AppendKey(exceptions)
	}
	id.exceptions = string(exceptions)
	return id
}

type systemID string

func systemIdentity(r *SystemRule) systemID {
	return systemID(fmt.Sprint(pointee(r.QPS), pointee(r.MaxThread), pointee(r.AvgRT),
		pointee(r.Load), pointee(r.CPU), r.Shedding, r.Mode))
}

// pointee returns the limit that p points to, or -1 for none.
func pointee[T ~int64 | ~float64](p *T) T {
	if p == nil || *p < 0 {
		return -1
	}
	return *p
}

type groupID string

func groupIdentity(g *APIGroup) groupID {
	var id strings.Builder
	fmt.Fprintf(&id, "%q %d", g.Name, g.Mode)
	for _, path := range g.Paths {
		fmt.Fprintf(&id, " %q %d", path.Pattern, path.Match)
	}
	return groupID(id.String())
}
