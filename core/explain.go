package core

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// String explains the rule in a plain sentence.
func (r FlowRule) String() string {
	r = r.WithDefaults()
	if r.ClusterMode && r.Grade == Rate { // a shared limit ignores these
		r.LimitApp, r.Strategy, r.Behavior, r.Memory = AllCallers, Direct, Reject, MemoryLimit{}
	}
	limit := describeLimit(r.Count, r.Grade, r.StatInterval)
	if m := r.Memory; m != (MemoryLimit{}) {
		limit = fmt.Sprintf("from %d down to %s, as memory grows from %d to %d bytes", m.LowUsageCount,
			describeLimit(float64(m.HighUsageCount), r.Grade, r.StatInterval), m.LowWaterMark, m.HighWaterMark)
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
	if r.ClusterMode {
		s += r.Cluster.describe(r.Grade)
	}
	if r.warmsUp() {
		s += fmt.Sprintf(", warming up from 1/%d of that over %s", r.ColdFactor, describeTime(r.WarmUpPeriod))
	}
	if r.queues() {
		s += describeQueue(r.MaxQueueingTime)
	}
	return s + r.Mode.describe()
}

// String explains the rule in a plain sentence.
func (r DegradeRule) String() string {
	r = r.WithDefaults()
	beyond := "more than "
	if r.OpensAtThreshold {
		beyond = "at least "
	}
	share := func(ratio float64) string {
		if ratio == 1 {
			return "all"
		}
		return beyond + percent(ratio) + " of"
	}
	var condition string
	switch r.Grade {
	case SlowRatio:
		condition = share(r.SlowRatioThreshold) + " its calls take over " + decimal(math.Round(r.Count)) + " ms"
	case ErrorRatio:
		condition = share(r.Count) + " its calls fail"
	default:
		condition = beyond + decimal(r.Count) + " of its calls fail"
	}

	s := fmt.Sprintf("%s is cut off for %s when %s within %s (given %s or more)", describeResource(r.Resource, r.Regex),
		describeTime(r.OpenFor), condition, describeTime(r.StatInterval), countOf(float64(r.MinRequests), "call"))
	if r.Probes > 1 {
		s += fmt.Sprintf(", until %d probes in a row succeed", r.Probes)
	}
	if r.Timeout > 0 {
		s += ", and its calls time out after " + describeTime(r.Timeout)
	}
	return s + r.Mode.describe()
}

// String explains the rule in a plain sentence.
func (r ParamFlowRule) String() string {
	r = r.WithDefaults()
	if r.ClusterMode && r.Grade == Rate { // a shared limit ignores these
		r.Duration, r.Burst, r.Behavior = time.Second, 0, Reject
	} else {
		r.Count = wholeAboveOne(r.Count)
	}
	argument := "argument " + strconv.Itoa(r.ParamIdx)
	if r.ParamIdx == -1 {
		argument = "the last argument"
	} else if r.ParamIdx < 0 {
		argument = fmt.Sprintf("argument %d from the end", -r.ParamIdx)
	}
	if r.ParamKey != "" {
		argument = "argument " + quote(r.ParamKey) + " (or else " + argument + ")"
	}

	s := describeResource(r.Resource, r.Regex) + " admits " +
		describeLimit(r.Count, r.Grade, r.Duration) + " for each value of " + argument
	if r.ClusterMode {
		s += r.Cluster.describe(r.Grade)
	}
	s += describeBucket(r.Count, r.Grade, r.Behavior, r.Burst, r.MaxQueueingTime)
	if len(r.Exceptions) > 0 {
		s += ", but " + listOf(r.Exceptions, "and", func(e ParamException) string {
			value := e.Value.String()
			if e.Value.Kind() == StringValue {
				value = quote(value)
			}
			return fmt.Sprintf("%d for %s", e.Count, value)
		})
	}
	return s + r.Mode.describe()
}

// String explains the rule in a plain sentence.
func (r AuthorityRule) String() string {
	verb := " admits only calls from "
	if r.Deny {
		verb = " refuses calls from "
	}
	callers := slices.DeleteFunc(strings.Split(r.LimitApp, ","), blank)
	return describeResource(r.Resource, r.Regex) + verb +
		listOf(callers, "or", func(name string) string { return quote(strings.TrimSpace(name)) }) + r.Mode.describe()
}

// String explains the rule in a plain sentence.
func (r SystemRule) String() string {
	var conditions []string
	add := func(condition string, needsBacklog bool) {
		if needsBacklog {
			condition += " with a backlog of calls"
		}
		conditions = append(conditions, condition)
	}
	if r.QPS != nil {
		add("they exceed "+decimal(*r.QPS)+" a second", false)
	}
	if r.MaxThread != nil {
		add(fmt.Sprintf("more than %d are in flight", *r.MaxThread), false)
	}
	if r.AvgRT != nil {
		add("they take over "+describeTime(*r.AvgRT)+" on average", false)
	}
	if r.Load != nil {
		add("the host's load is above "+decimal(*r.Load), r.Shedding != ShedAll)
	}
	if r.CPU != nil {
		add("CPU use is above "+percent(*r.CPU), r.Shedding == ShedBacklog)
	}
	if len(conditions) == 0 {
		return "inbound calls are not limited by this rule"
	}
	return "inbound calls are refused while " + strings.Join(conditions, ", or ") + r.Mode.describe()
}

// String explains the rule in a plain sentence.
func (r GatewayFlowRule) String() string {
	r = r.WithDefaults()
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
	return s + describeBucket(r.Count, r.Grade, r.Behavior, r.Burst, r.MaxQueueingTime) + r.Mode.describe()
}

// String explains the group in a plain sentence.
func (r APIGroup) String() string {
	s, mode := "API group "+quote(r.Name), r.Mode.describe()
	if r.Mode == Shadow {
		mode = " (shadow: no request enters it)"
	}
	if len(r.Paths) == 0 {
		return s + " holds no path" + mode
	}
	return s + " holds each path that " + listOf(r.Paths, "or", func(p PathPattern) string {
		if p.Match == MatchPrefix && strings.ContainsAny(p.Pattern, "*?{") {
			return "fits " + quote(p.Pattern)
		}
		return p.Match.describe(p.Pattern)
	}) + mode
}

func (m Mode) describe() string {
	switch m {
	case Shadow:
		return " (shadow: only reports what it would refuse)"
	case Off:
		return " (off)"
	default:
		return ""
	}
}

func (m Match) describe(pattern string) string {
	switch m {
	case MatchPrefix:
		return "starts with " + quote(pattern)
	case MatchRegex:
		return "matches " + quote(pattern)
	case MatchContains:
		return "contains " + quote(pattern)
	default:
		return "is " + quote(pattern)
	}
}

func (c ClusterConfig) describe(grade Measure) string {
	if grade == InFlight {
		return " on each instance"
	}
	scope, outage := " per instance, pooled across the fleet", "each instance keeps to its share"
	if c.Global {
		scope = " across the fleet"
	}
	if c.PassWhenDown {
		outage = "all pass"
	}
	return fmt.Sprintf("%s (flow ID %d; in an outage %s)", scope, c.FlowID, outage)
}

func describeResource(name string, regex bool) string {
	if regex {
		return "each resource that matches " + quote(name)
	}
	return quote(name)
}

func describeLimit(count float64, grade Measure, period time.Duration) string {
	calls := countOf(count, "call")
	switch {
	case count == 0:
		return "no calls"
	case grade == InFlight:
		return calls + " at a time"
	case period == time.Second:
		return calls + " a second"
	default:
		return calls + " every " + describeTime(period)
	}
}

// describeBucket tells how a hot-parameter or gateway rule spends its rate.
func describeBucket(count float64, grade Measure, behavior Behavior, burst int64, wait time.Duration) string {
	switch {
	case grade == Rate && behavior == Queue:
		return describeQueue(wait)
	case grade == Rate && burst > 0 && count >= 1:
		return fmt.Sprintf(", with bursts of %d more", burst)
	default:
		return ""
	}
}

func describeQueue(wait time.Duration) string {
	if wait == 0 {
		return ", evenly spaced, with no waiting"
	}
	return ", evenly spaced, each waiting up to " + describeTime(wait)
}

// describeTime uses the largest unit that needs no fraction.
func describeTime(d time.Duration) string {
	switch {
	case d == 0 || d%time.Second != 0:
		return decimal(float64(d)/float64(time.Millisecond)) + " ms"
	case d%time.Minute != 0:
		return decimal(d.Seconds()) + " s"
	case d%time.Hour != 0:
		return decimal(d.Minutes()) + " min"
	default:
		return decimal(d.Hours()) + " h"
	}
}

// listOf joins the descriptions of the first few items.
func listOf[T any](items []T, conjunction string, describe func(T) string) string {
	const shown = 5
	var parts []string
	for _, item := range items[:min(len(items), shown)] {
		parts = append(parts, describe(item))
	}
	if len(items) > shown {
		parts = append(parts, fmt.Sprintf("%d more", len(items)-shown))
	}
	switch last := len(parts) - 1; last {
	case -1:
		return "nobody"
	case 0:
		return parts[0]
	default:
		return strings.Join(parts[:last], ", ") + " " + conjunction + " " + parts[last]
	}
}

func wholeAboveOne(count float64) float64 {
	if count > 1 {
		return math.Floor(count)
	}
	return count
}

func countOf(n float64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return decimal(n) + " " + noun
}

func percent(ratio float64) string { return decimal(ratio*100) + "%" }

// decimal leaves out the digits that binary fractions add, as in 0.35 × 100.
func decimal(n float64) string { return strconv.FormatFloat(n, 'g', 15, 64) }

// quote makes a user's text safe and short enough for a log line or a terminal.
func quote(text string) string {
	const longest = 200
	if len(text) > longest {
		return strconv.Quote(strings.ToValidUTF8(text[:longest], "")) + "..."
	}
	return strconv.Quote(text)
}
