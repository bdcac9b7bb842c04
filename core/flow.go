package core

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// KindFlow is the kind of a [FlowRule].
const KindFlow Kind = "flow"

// Strategy is whose traffic a flow rule measures.
type Strategy uint8

// The strategies of a flow rule.
const (
	Direct  Strategy = iota // the resource's own
	Related                 // that of RefResource
	Chain                   // the resource's calls that came through the entrance RefResource
)

// Values of [FlowRule.LimitApp] that name no single caller.
const (
	AllCallers   = "default" // every call, counted together
	OtherCallers = "other"   // each caller that no flow rule of the resource names, counted apart
)

// DefaultEntrance is the entrance of a call that names none.
const DefaultEntrance = call.DefaultEntrance

// A FlowRule limits a resource's calls per second, or its calls in flight.
// Resource and Count are enough for a rate limit.
type FlowRule struct {
	Resource string
	Regex    bool    // Resource is a pattern for whole names; each match is limited apart
	Count    float64 // the limit; 0 refuses everything
	Grade    Measure
	LimitApp string // a caller's name, OtherCallers, or by default AllCallers

	Strategy    Strategy
	RefResource string // for Related and Chain

	Behavior        Behavior
	WarmUpPeriod    time.Duration // default 10 s
	ColdFactor      int           // a cold resource gets Count/ColdFactor; default 3
	MaxQueueingTime time.Duration // 0 paces calls without making any wait

	StatInterval time.Duration // the period that Count applies to; default 1 s
	Memory       MemoryLimit   // if not zero, replaces Count

	// Adaptive has the engine find the limit on calls in flight from their latency. Count
	// is then only a ceiling, and may be NoCeiling. Calls over the limit wait for a short
	// time, by priority: at most MaxQueueingTime, which here defaults to 500 ms; see NoWait.
	Adaptive bool
	// Priorities is a pointer so that flow rules can be compared with ==.
	Priorities *Priorities

	// Throttle is for an outbound resource. It refuses some of the calls
	// while their server is overloaded; see Entry.Overloaded.
	Throttle bool
	// RetryBudget lets the idempotent calls to an outbound resource be retried. It is the
	// retries allowed for each call, such as 0.1; see Retry. The default is none.
	RetryBudget float64

	ClusterMode bool
	Cluster     ClusterConfig

	Mode  Mode
	Extra string
}

// A MemoryLimit slides a limit from LowUsageCount down to HighUsageCount as the
// process's resident memory grows from LowWaterMark to HighWaterMark bytes.
type MemoryLimit struct {
	LowUsageCount, HighUsageCount int64
	LowWaterMark, HighWaterMark   int64
}

// WithDefaults returns the rule with each unset field at its default.
func (r FlowRule) WithDefaults() FlowRule {
	r.LimitApp = cmp.Or(r.LimitApp, AllCallers)
	r.WarmUpPeriod = cmp.Or(r.WarmUpPeriod, 10*time.Second)
	r.ColdFactor = cmp.Or(r.ColdFactor, 3)
	r.StatInterval = cmp.Or(r.StatInterval, time.Second)
	if r.Adaptive {
		r.MaxQueueingTime = cmp.Or(r.MaxQueueingTime, defaultAdaptiveWait)
	}
	r.Cluster.setDefaults()
	r.Cluster.ResourceTimeout = cmp.Or(r.Cluster.ResourceTimeout, 2*time.Second)
	r.Cluster.ClientOfflineTime = cmp.Or(r.Cluster.ClientOfflineTime, 2*time.Second)
	return r
}

// Kind returns [KindFlow].
func (FlowRule) Kind() Kind { return KindFlow }

// String explains the rule in a plain sentence.
func (r FlowRule) String() string {
	r = r.WithDefaults()
	shared := r.ClusterMode && r.Strategy != Related
	if shared {
		r.Behavior, r.Memory = Reject, MemoryLimit{} // a shared limit ignores these
		r.Count, r.StatInterval = r.Cluster.inWindow(r.Count, r.Grade, r.StatInterval)
	}
	limit := describeLimit(r.Count, r.Grade, r.StatInterval)
	if m := r.Memory; m != (MemoryLimit{}) {
		limit = fmt.Sprintf("from %d down to %s, as memory grows from %d to %d bytes", m.LowUsageCount,
			describeLimit(float64(m.HighUsageCount), r.Grade, r.StatInterval), m.LowWaterMark, m.HighWaterMark)
	}
	if r.Adaptive && r.Count > 0 {
		limit = describeAdaptive(r.Count)
	}
	var callers string
	switch r.LimitApp {
	case AllCallers:
	case OtherCallers:
		callers = " from each caller that no rule names"
	default:
		callers = " from " + quote(r.LimitApp)
	}

	s := describeResource(r.Resource, r.Regex)
	switch r.Strategy {
	case Related:
		s += " admits calls" + callers + " only while " + quote(r.RefResource) + " is under " + limit
	case Chain:
		s += " admits " + limit + callers + " through the entrance " + quote(r.RefResource)
	default:
		s += " admits " + limit + callers
	}
	if shared {
		s += r.Cluster.describe()
	} else if r.ClusterMode {
		s += " on each instance"
	}
	if r.warmsUp() {
		s += fmt.Sprintf(", warming up from 1/%d of that over %s", r.ColdFactor, describeTime(r.WarmUpPeriod))
	}
	if r.queues() {
		s += describeQueue(r.MaxQueueingTime)
	}
	return s + r.describeOverload() + r.Mode.describe()
}

// Faults lists what is wrong with the rule as it stands, so an unset field
// that has a default is a fault: call WithDefaults first to allow it.
func (r FlowRule) Faults() []Fault { return r.check().faults }

func (r FlowRule) check() checker {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.limit(r.Count, r.Grade, r.Behavior)
	c.known("Strategy", r.Strategy <= Chain)
	if (r.Strategy == Related || r.Strategy == Chain) && blank(r.RefResource) {
		c.conflict("RefResource", "Strategy", "the name of the related resource or of the entrance")
	}
	c.between("ColdFactor", int64(r.ColdFactor), 1, maxSetting)
	if r.Grade == Rate && r.Behavior.WarmsUp() {
		c.period("WarmUpPeriod", r.WarmUpPeriod)
		c.need("ColdFactor", r.ColdFactor != 1, "above 1 for a warm-up")
	}
	if r.queues() {
		c.wait("MaxQueueingTime", r.MaxQueueingTime)
	}
	c.period("StatInterval", r.StatInterval)
	if r.Memory != (MemoryLimit{}) {
		c.memory(&r.Memory)
	}
	c.overload(&r)
	if r.Regex {
		c.plainForRegex(r.Behavior, r.ClusterMode)
	}
	if r.ClusterMode {
		c.cluster(&r.Cluster)
		c.between("Cluster.ResourceTimeoutStrategy", int64(r.Cluster.ResourceTimeoutStrategy), 0, 2)
		c.between("Cluster.AcquireRefuseStrategy", int64(r.Cluster.AcquireRefuseStrategy), 0, 2)
		if r.Grade == InFlight {
			c.period("Cluster.ResourceTimeout", r.Cluster.ResourceTimeout)
			c.period("Cluster.ClientOfflineTime", r.Cluster.ClientOfflineTime)
		}
	}
	return c
}

func (c *checker) memory(m *MemoryLimit) {
	c.need("Memory.HighUsageCount", m.HighUsageCount > 0, "above 0")
	if m.LowUsageCount <= max(m.HighUsageCount, 0) {
		c.conflict("Memory.LowUsageCount", "Memory.HighUsageCount", "above the limit at high memory use")
	}
	c.need("Memory.LowWaterMark", m.LowWaterMark > 0, "above 0")
	if m.HighWaterMark <= max(m.LowWaterMark, 0) {
		c.conflict("Memory.HighWaterMark", "Memory.LowWaterMark", "above the low water mark")
	}
}

func (r FlowRule) normal() FlowRule { return r.WithDefaults() }

func (r FlowRule) clone() FlowRule {
	if r.Priorities != nil {
		r.Priorities = new(slices.Clone(*r.Priorities))
	}
	return r
}

func (r FlowRule) header() header {
	h := header{resource: r.Resource, regex: r.Regex, mode: r.Mode, period: periodOf(r.Grade, r.StatInterval)}
	if r.ClusterMode {
		h.shared.flowID = r.Cluster.FlowID
	}
	if r.LimitApp == AllCallers {
		h.order = 1 // after the rules for some callers
	}
	return h
}

func (r FlowRule) identity(seed maphash.Seed) uint64 {
	priorities := r.Priorities.hash(seed)
	r.Extra, r.Priorities = "", nil
	if !r.ClusterMode { // dashboards write a clusterConfig on every rule
		r.Cluster = ClusterConfig{}
	}
	return call.Combine(maphash.Comparable(seed, r), priorities)
}

func (r FlowRule) subject(seed maphash.Seed) uint64 {
	counted := FlowRule{Resource: r.Resource, Regex: r.Regex, LimitApp: r.LimitApp, Strategy: r.Strategy, Grade: r.Grade, Behavior: r.Behavior}
	if r.Strategy != Direct {
		counted.RefResource = r.RefResource
	}
	return maphash.Comparable(seed, counted)
}

func (r FlowRule) sharedLimit() (SharedLimit, bool) {
	return SharedLimit{
		Kind: KindFlow, Resource: r.Resource, Grade: r.Grade, Count: r.Count, Period: periodOf(r.Grade, r.StatInterval),
		PerValue: r.LimitApp == OtherCallers && r.Strategy == Direct, Config: r.Cluster,
	}, r.ClusterMode && r.Strategy != Related
}

// fullCount is the rule's limit when nothing lowers it.
func (r FlowRule) fullCount() float64 {
	if r.Memory != (MemoryLimit{}) {
		return float64(r.Memory.LowUsageCount)
	}
	return r.Count
}

func (r FlowRule) queues() bool {
	return r.Grade == Rate && r.Behavior.Queues()
}

// warmsUp is false below a call a second, since only the last second's calls warm a resource.
func (r FlowRule) warmsUp() bool {
	return r.Grade == Rate && r.Behavior.WarmsUp() &&
		r.fullCount() >= max(1, r.StatInterval.Seconds())
}
