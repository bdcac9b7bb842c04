package core

import (
	"cmp"
	"time"
)

// A GatewayFlowRule limits the HTTP requests of a route or an [APIGroup] with a
// token bucket: one in all, or one for each value of a part of the request.
type GatewayFlowRule struct {
	Resource string
	IsGroup  bool // Resource names an API group; kept for Java, since Sluice goes by the name
	Count    float64
	Grade    Measure

	Interval        time.Duration // the period that Count applies to; default 1 s
	Burst           int64
	Behavior        Behavior
	MaxQueueingTime time.Duration

	Param GatewayParam // the zero value means one limit for all requests

	// Cluster may be left empty. The counter is then named after what the rule
	// counts, and Count is the fleet's total.
	ClusterMode bool
	Cluster     ClusterConfig

	Mode  Mode
	Extra string
}

// A GatewayParam picks the value that a gateway rule limits. Requests without
// the value, or with one that fails Pattern, pass.
type GatewayParam struct {
	Part    RequestPart
	Field   string // the name of the header, query parameter or cookie
	Pattern string // empty matches every value
	Match   Match
}

// RequestPart is a place in an HTTP request.
type RequestPart uint8

// The parts that a gateway rule can limit by.
const (
	WholeRequest RequestPart = iota
	ClientIP
	HostHeader
	Header
	QueryParam
	Cookie
)

// Match is how a pattern is compared with a text.
type Match uint8

// The ways to match.
const (
	MatchEqual    Match = iota
	MatchPrefix         // for a path, a pattern with wildcards is an Ant pattern
	MatchRegex          // the whole text
	MatchContains       // not for paths
)

// An APIGroup gives one resource name to all the paths that match any of its
// patterns.
type APIGroup struct {
	Name  string
	Paths []PathPattern

	Mode  Mode
	Extra string
}

// A PathPattern matches request paths, letter case included.
type PathPattern struct {
	Pattern string
	Match   Match
	Extra   string
}

// WithDefaults returns the rule with each unset field at its default.
func (r GatewayFlowRule) WithDefaults() GatewayFlowRule {
	r.Interval = cmp.Or(r.Interval, time.Second)
	r.Cluster.setDefaults()
	return r
}
