package core

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// KindGatewayFlow is the kind of a [GatewayFlowRule].
const KindGatewayFlow Kind = "gw-flow"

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

// WithDefaults returns the rule with each unset field at its default.
func (r GatewayFlowRule) WithDefaults() GatewayFlowRule {
	r.Interval = cmp.Or(r.Interval, time.Second)
	r.Cluster.setDefaults()
	return r
}

// Kind returns [KindGatewayFlow].
func (GatewayFlowRule) Kind() Kind { return KindGatewayFlow }

// String explains the rule in a plain sentence.
func (r GatewayFlowRule) String() string {
	r = r.WithDefaults()
	if r.ClusterMode {
		r.Behavior = Reject // a shared limit has no queue
		r.Count, r.Interval = r.Cluster.inWindow(r.Count, r.Grade, r.Interval)
	}
	s := "route "
	if r.IsGroup {
		s = "API group "
	}
	s += quote(r.Resource) + " admits " + describeLimit(wholeAboveOne(r.Count), r.Grade, r.Interval)
	switch field := quote(r.Param.Field); r.Param.Part {
	case WholeRequest:
	case ClientIP:
		s += " for each client IP"
	case HostHeader:
		s += " for each host"
	case Header:
		s += " for each value of the header " + field
	case QueryParam:
		s += " for each value of the query parameter " + field
	case Cookie:
		s += " for each value of the cookie " + field
	}
	if r.Param.Pattern != "" {
		s += " that " + r.Param.Match.describe(r.Param.Pattern)
	}
	if r.ClusterMode {
		s += r.limit().Config.describe()
	}
	return s + describeBucket(r.Count, r.Grade, r.Behavior, r.Burst, r.MaxQueueingTime) + r.Mode.describe()
}

// Faults is like [FlowRule.Faults].
func (r GatewayFlowRule) Faults() []Fault { return r.check().faults }

func (r GatewayFlowRule) check() checker {
	var c checker
	c.resource(r.Resource, false, r.Mode)
	c.limit(r.Count, r.Grade, r.Behavior)
	c.period("Interval", r.Interval)
	c.between("Burst", r.Burst, 0, maxBurst)
	c.wait("MaxQueueingTime", r.MaxQueueingTime)

	p := r.Param
	c.known("Param.Part", p.Part <= Cookie)
	c.known("Param.Match", p.Match <= MatchContains)
	c.need("Param.Part", p.Part != WholeRequest || p.Field == "" && p.Pattern == "", "set beside a field or a pattern")
	if p.Part >= Header && blank(p.Field) {
		c.conflict("Param.Field", "Param.Part", "the name of the header, query parameter or cookie")
	}
	if p.Match == MatchRegex {
		c.regex("Param.Pattern", p.Pattern)
	}
	if r.ClusterMode {
		c.between("Cluster.FlowID", r.Cluster.FlowID, 0, math.MaxInt64)
		c.sharedWindow(&r.Cluster)
	}
	return c
}

func (r GatewayFlowRule) normal() GatewayFlowRule { return r.WithDefaults() }

func (r GatewayFlowRule) clone() GatewayFlowRule { return r }

func (r GatewayFlowRule) header() header {
	h := header{resource: r.Resource, mode: r.Mode, period: periodOf(r.Grade, r.Interval)}
	if r.ClusterMode {
		h.shared = counterName{r.Cluster.FlowID, r.limit().Name}
	}
	return h
}

func (r GatewayFlowRule) identity(seed maphash.Seed) uint64 {
	r.Extra = ""
	if !r.ClusterMode {
		r.Cluster = ClusterConfig{}
	}
	return maphash.Comparable(seed, r)
}

func (r GatewayFlowRule) subject(seed maphash.Seed) uint64 {
	counted := GatewayFlowRule{Resource: r.Resource, Grade: r.Grade, Param: r.Param}
	if r.Behavior == Queue {
		counted.Behavior = Queue
	}
	return maphash.Comparable(seed, counted)
}

func (r GatewayFlowRule) sharedLimit() (SharedLimit, bool) { return r.limit(), r.ClusterMode }

// limit describes the rule's limit, whether it is shared or not.
func (r GatewayFlowRule) limit() SharedLimit {
	limit := SharedLimit{
		Kind: KindGatewayFlow, Resource: r.Resource, Grade: r.Grade, Count: r.Count,
		PerValue: r.Param.Part != WholeRequest, Config: r.Cluster,
	}
	if r.Grade == Rate {
		limit.Period, limit.Burst = r.Interval, r.Burst
	}
	if p := r.Param; r.ClusterMode && r.Cluster.FlowID == 0 {
		// This text names a counter in Redis, so it must never change.
		limit.Name = fmt.Sprintf("%q %d %d %q %d %q %t", r.Resource, limit.Period, p.Part, p.Field, p.Match, p.Pattern, r.Mode == Shadow)
		limit.Config.Global = true
	}
	return limit
}

// compile treats the rule as a hot-parameter rule on a part of the request, as Java does.
func (r GatewayFlowRule) compile(c *compiler) error {
	field, err := newFieldPicker(r.Param, c.path.Seed)
	if err == nil {
		c.add(call.Step{Checker: c.limitEachValue(field, r.limit(), r.Behavior, r.MaxQueueingTime)})
	}
	return err
}
