package core

import (
	"errors"
	"fmt"
	"math"
	"regexp/syntax"
	"strings"
	"time"
)

// Bounds that keep the engine's sums from overflowing and its windows small.
const (
	maxDuration = math.MaxInt32 * time.Second // Java's longest, about 68 years
	maxSetting  = math.MaxInt32
	maxBurst    = 1 << 53
	maxBuckets  = 1000
)

// Faults lists what is wrong with the rule as it stands, so an unset field
// that has a default is a fault: call WithDefaults first to allow it.
func (r FlowRule) Faults() []Fault { return r.faults() }

func (r *FlowRule) faults() []Fault {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.limit(r.Count, r.Grade, r.Behavior)
	c.known("Strategy", r.Strategy <= Chain)
	if (r.Strategy == Related || r.Strategy == Chain) && blank(r.RefResource) {
		c.conflict("RefResource", "Strategy", "the name of the related resource or of the entrance")
	}
	c.between("ColdFactor", int64(r.ColdFactor), 1, maxSetting)
	if r.Grade == Rate && (r.Behavior == WarmUp || r.Behavior == WarmUpQueue) {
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

// Faults is like [FlowRule.Faults].
func (r DegradeRule) Faults() []Fault {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.known("Grade", r.Grade <= ErrorCount)
	if r.Grade == ErrorRatio {
		c.ratio("Count", r.Count)
	} else {
		c.amount("Count", r.Count)
	}
	if r.Grade == SlowRatio || math.IsNaN(r.SlowRatioThreshold) {
		c.ratio("SlowRatioThreshold", r.SlowRatioThreshold)
	}
	c.between("MinRequests", int64(r.MinRequests), 1, maxSetting)
	c.period("StatInterval", r.StatInterval)
	c.between("StatBuckets", int64(r.StatBuckets), 1, maxBuckets)
	c.period("OpenFor", r.OpenFor)
	c.between("Probes", int64(r.Probes), 1, maxSetting)
	c.wait("Timeout", r.Timeout)
	return c
}

// Faults is like [FlowRule.Faults].
func (r ParamFlowRule) Faults() []Fault {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.between("ParamIdx", int64(r.ParamIdx), -maxSetting, maxSetting)
	if r.ParamKey != "" && r.ParamIdx > 0 {
		c.conflict("ParamKey", "ParamIdx", "left out when the position is above 0")
	}
	c.limit(r.Count, r.Grade, r.Behavior)
	c.period("Duration", r.Duration)
	c.between("Burst", r.Burst, 0, maxBurst)
	c.wait("MaxQueueingTime", r.MaxQueueingTime)
	c.between("Capacity", int64(r.Capacity), 0, maxSetting)
	for i, exception := range r.Exceptions {
		from, value := len(c), exception.Value
		isNaN := value.kind == RealValue && math.IsNaN(math.Float64frombits(value.bits))
		c.need("Exceptions.Value", value.kind != NullValue && value.kind != ListValue && !isNaN, "a string, number or boolean")
		c.need("Exceptions.Count", exception.Count >= 0, "0 or more")
		c[from:].inItem(i)
	}
	if r.Regex {
		c.plainForRegex(r.Behavior, r.ClusterMode)
	}
	if r.ClusterMode {
		c.cluster(&r.Cluster)
	}
	return c
}

// Faults lists what is wrong with the rule.
func (r AuthorityRule) Faults() []Fault {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.need("LimitApp", !blank(r.LimitApp), "callers' names, joined by commas")
	return c
}

// Faults lists what is wrong with the rule.
func (r SystemRule) Faults() []Fault {
	var c checker
	if r.QPS != nil {
		c.amount("QPS", *r.QPS)
	}
	if r.MaxThread != nil {
		c.need("MaxThread", *r.MaxThread >= 0, "0 or more")
	}
	if r.AvgRT != nil {
		c.wait("AvgRT", *r.AvgRT)
	}
	if r.Load != nil {
		c.amount("Load", *r.Load)
	}
	if r.CPU != nil {
		c.ratio("CPU", *r.CPU)
	}
	c.known("Shedding", r.Shedding <= ShedBacklog)
	c.known("Mode", r.Mode <= Off)
	return c
}

// Faults is like [FlowRule.Faults].
func (r GatewayFlowRule) Faults() []Fault {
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
	return c
}

// Faults lists what is wrong with the group.
func (r APIGroup) Faults() []Fault {
	var c checker
	c.need("Name", !blank(r.Name), "a name")
	c.known("Mode", r.Mode <= Off)
	for i, path := range r.Paths {
		from := len(c)
		c.need("Paths.Pattern", !blank(path.Pattern), "a path or a pattern")
		c.known("Paths.Match", path.Match <= MatchRegex)
		if path.Match == MatchRegex {
			c.regex("Paths.Pattern", path.Pattern)
		}
		c[from:].inItem(i)
	}
	return c
}

// A checker gathers the faults of one rule.
type checker []Fault

func (c *checker) need(field string, ok bool, want string) {
	if !ok {
		c.conflict(field, "", want)
	}
}

func (c *checker) conflict(field, with, want string) {
	*c = append(*c, Fault{Field: field, With: with, Want: want})
}

func (c checker) inItem(index int) {
	for i := range c {
		c[i].Item = index
	}
}

func (c *checker) known(field string, ok bool) { c.need(field, ok, "one of its type's constants") }

func (c *checker) amount(field string, n float64) {
	c.need(field, n >= 0 && n <= math.MaxFloat64, "a finite number, 0 or more")
}

func (c *checker) ratio(field string, n float64) {
	c.need(field, n >= 0 && n <= 1, "a share from 0 to 1, such as 0.8 for 80%")
}

func (c *checker) period(field string, d time.Duration) {
	c.need(field, d >= time.Millisecond && d <= maxDuration, "a time from 1 ms to 68 years")
}

func (c *checker) wait(field string, d time.Duration) {
	c.need(field, d >= 0 && d <= maxDuration, "a time from 0 to 68 years")
}

func (c *checker) between(field string, n, least, most int64) {
	if n < least || n > most {
		c.outside(field, least, most)
	}
}

// outside is apart so that between is inlined.
func (c *checker) outside(field string, least, most int64) {
	c.conflict(field, "", fmt.Sprintf("from %d to %d", least, most))
}

func (c *checker) resource(name string, regex bool, mode Mode) {
	c.need("Resource", !blank(name), "a name")
	c.known("Mode", mode <= Off)
	if regex {
		c.regex("Resource", name)
	}
}

func (c *checker) limit(count float64, grade Measure, behavior Behavior) {
	c.amount("Count", count)
	c.known("Grade", grade <= InFlight)
	c.known("Behavior", behavior <= WarmUpQueue)
}

// regex parses a pattern, which is the only step of compiling that can fail.
func (c *checker) regex(field, pattern string) {
	_, err := syntax.Parse(pattern, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		c.conflict(field, "", fmt.Sprintf("a regex in Go's syntax (%s: %s)", bad.Code, quote(bad.Expr)))
	}
}

func (c *checker) plainForRegex(behavior Behavior, clusterMode bool) {
	if behavior != Reject {
		c.conflict("Behavior", "Regex", "plain rejection in a regex rule")
	}
	if clusterMode {
		c.conflict("ClusterMode", "Regex", "false in a regex rule")
	}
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

func (c *checker) cluster(config *ClusterConfig) {
	if config.FlowID <= 0 {
		c.conflict("Cluster.FlowID", "ClusterMode", "a number above 0 that no other rule of the kind has")
	}
	c.between("Cluster.SampleCount", int64(config.SampleCount), 1, maxBuckets)
	c.period("Cluster.Window", config.Window)
	if n := config.SampleCount; n > 0 && n <= maxBuckets && config.Window%(time.Duration(n)*time.Millisecond) != 0 {
		c.conflict("Cluster.SampleCount", "Cluster.Window", "a divisor of the window's milliseconds")
	}
}

func blank(s string) bool {
	startsVisibly := s != "" && s[0] > ' ' && s[0] <= '~'
	return !startsVisibly && strings.TrimSpace(s) == ""
}
