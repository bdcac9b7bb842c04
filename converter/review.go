package converter

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/core"
)

// review warns where a valid rule can't do what its author probably meant.
func (d *decoder) review(rule typedRule) {
	switch r := rule.(type) {
	case *core.FlowRule:
		d.reviewFlow(r)
	case *core.DegradeRule:
		d.reviewDegrade(r)
	case *core.ParamFlowRule:
		d.reviewParam(r)
	case *core.AuthorityRule:
		d.reviewAuthority(r)
	case *core.SystemRule:
		d.reviewSystem(r)
	case *core.GatewayFlowRule:
		d.reviewGateway(r)
	case *core.APIGroup:
		d.reviewGroup(r)
	}
}

func (d *decoder) doubt(at place, message, mend string) {
	if d.warn != nil {
		d.report(&d.warnings, at, message, mend)
	}
}

// doubtField warns of a typed field. The message follows the field's name.
func (d *decoder) doubtField(path, message, mend string) { d.doubtItem(path, 0, message, mend) }

func (d *decoder) doubtItem(path string, item int, message, mend string) {
	if !d.warnings.full() {
		at := d.locate(path, item).place
		d.doubt(at, quote(at.field)+" "+message, mend)
	}
}

// doubtKey warns of a key, if the rule has it.
func (d *decoder) doubtKey(k key, message, mend string) {
	if m := d.rule.find(k); m != nil {
		d.doubt(d.at(m), quote(d.name(m))+" "+message, mend)
	}
}

// reviewUnknown looks at an unknown key of a rule, the first time it is met.
func (d *decoder) reviewUnknown(m value) {
	name := d.name(m)
	if slices.Contains([]string{"enable", "enabled", "disable", "disabled", "active"}, simplify(name)) {
		d.doubt(d.at(m), quote(name)+" is ignored: the rule is in force whatever it says", `"mode": "off" switches a rule off`)
		return
	}
	for _, f := range formats {
		if meant := closest(name, f.java.family); meant.field != nil && meant.field.has(marker) {
			d.doubt(d.at(m), fmt.Sprintf("%s is ignored in a %s rule", quote(name), d.rule.kind),
				fmt.Sprintf("did you mean a %s rule, with %s?", f.kind, quote(meant.field.name)))
			return
		}
	}
}

func (d *decoder) reviewResource(name string, isRegex bool) {
	switch {
	case d.reviewName("Resource", name):
	case isRegex:
		d.reviewRegex("Resource", 0, name)
	case strings.IndexByte(name, '*') >= 0:
		d.doubtField("Resource", `is an exact name, in which "*" is no wildcard`, `for a pattern, use "regex": true and ".*"`)
	}
}

// reviewName warns of a name that looks like another, and reports whether it did.
func (d *decoder) reviewName(path, name string) (doubted bool) {
	if doubted = padded(name) || strings.ContainsFunc(name, invisible); doubted {
		d.doubtField(path, "has spaces around it or an invisible character, which calls must have too", "retype it")
	}
	return doubted
}

func (d *decoder) reviewRegex(path string, item int, pattern string) {
	if strings.Contains(pattern, "/*") {
		d.doubtItem(path, item, `is a regex, in which "/*" means any number of slashes`, `write "/.*" for anything after a slash`)
	}
	if strings.Contains(pattern, "&&") && strings.Contains(pattern, "[") {
		d.doubtItem(path, item, `has "&&", which intersects classes in Java but is plain text in Go`, "list the characters instead")
	}
}

// reviewLimit looks at what flow, hot-parameter and gateway rules have in common.
func (d *decoder) reviewLimit(count float64, grade core.Measure, behavior core.Behavior, clustered bool) {
	if grade != core.InFlight {
		return
	}
	if behavior != core.Reject {
		d.doubtField("Behavior", "has no effect on a limit of calls in flight", "set it to 0, or limit the rate")
	}
	if count > 0 && count < 1 {
		d.doubtField("Count", "is below one call in flight, so every call is refused", "use a whole number")
	}
	if clustered {
		d.doubtField("ClusterMode", "can't share a limit of calls in flight, so each instance enforces it alone", "limit the rate instead")
	}
}

func (d *decoder) reviewFlow(r *core.FlowRule) {
	d.reviewResource(r.Resource, r.Regex)
	d.reviewLimit(r.Count, r.Grade, r.Behavior, r.ClusterMode)
	if strings.IndexByte(r.LimitApp, ',') >= 0 {
		d.doubtField("LimitApp", "is one caller's name in a flow rule, not a list", "write a rule for each caller")
	} else if r.LimitApp != core.AllCallers && r.LimitApp != core.OtherCallers {
		if plain := strings.ToLower(strings.TrimSpace(r.LimitApp)); plain == core.AllCallers || plain == core.OtherCallers {
			d.doubtField("LimitApp", "names a caller, so other calls are not limited", "did you mean "+quote(plain)+"?")
		} else {
			d.reviewName("LimitApp", r.LimitApp)
		}
	}
	if r.Strategy != core.Direct {
		d.reviewName("RefResource", r.RefResource)
	} else if r.RefResource != "" {
		d.doubtField("RefResource", "has no effect while the rule measures its own traffic", "set the strategy, or remove it")
	}
	if r.Grade != core.Rate {
		return
	}
	if r.Behavior == core.Queue && r.Count > 0 && r.MaxQueueingTime > 0 &&
		r.StatInterval.Seconds()/r.Count > 2*r.MaxQueueingTime.Seconds() {
		d.doubtField("MaxQueueingTime", "is far shorter than the gap between calls, so hardly any call can queue", "raise it")
	}
	if r.ClusterMode {
		d.reviewShared("Behavior", r.Behavior != core.Reject)
		d.reviewShared("LimitApp", r.LimitApp != core.AllCallers)
		d.reviewShared("Strategy", r.Strategy != core.Direct)
		d.reviewShared("Memory.LowUsageCount", r.Memory != core.MemoryLimit{})
	}
}

func (d *decoder) reviewShared(path string, set bool) {
	if set {
		d.doubtField(path, "has no effect on a shared limit, which counts every call and rejects the excess",
			"put it in a second rule, not in cluster mode")
	}
}

func (d *decoder) reviewDegrade(r *core.DegradeRule) {
	d.reviewResource(r.Resource, r.Regex)
	d.reviewUnusedCallers()
	if r.StatInterval.Milliseconds()%int64(r.StatBuckets) != 0 {
		d.doubtField("StatBuckets", "does not divide the interval, so it acts as 1", "use a divisor")
	}
	if d.rule.golang {
		return
	}
	has := func(k key) bool { return d.rule.find(k) != nil }
	if !has(grade.key) {
		d.doubtKey(breakerStrategy.key, "is ignored in Java's dialect, so the rule watches slow calls", `use "grade"`)
	}
	d.doubtKey(slowRun, "has been ignored since Sentinel 1.8", `use "slowRatioThreshold" and "minRequestAmount"`)
	switch {
	case r.Grade == core.SlowRatio && r.Count > 0 && r.Count < 1:
		d.doubtField("Count", "looks like a ratio, but is the milliseconds above which a call is slow",
			`put the ratio in "slowRatioThreshold", or use "grade": 1 for errors`)
	case r.Grade == core.SlowRatio && d.locate("SlowRatioThreshold", 0).member == nil:
		d.doubtField("SlowRatioThreshold", "is absent, so the breaker opens only when every call is slow", "add it, such as 0.5")
	case r.Grade == core.ErrorCount && r.Count > 0 && r.Count < 1:
		d.doubtField("Count", "looks like a ratio, but is a number of errors", `use "grade": 1 for a ratio`)
	case r.Grade == core.ErrorCount && !has(statInterval.key):
		d.doubtField("StatInterval", "is absent, so errors are counted per second; before Sentinel 1.8 it was per minute", "add it")
	}
	if r.OpenFor >= 1000*time.Second && r.OpenFor%(500*time.Second) == 0 && r.OpenFor%time.Hour != 0 && !has(retryTimeout.key) {
		d.doubtField("OpenFor", fmt.Sprintf("is in seconds, so the breaker stays open for %v", r.OpenFor), "divide milliseconds by 1000")
	}
}

func (d *decoder) reviewUnusedCallers() {
	if m := d.rule.find(limitApp.key); m.is('"') && len(d.content(m)) > 0 && string(d.content(m)) != core.AllCallers {
		d.doubtKey(limitApp.key, "is ignored: the rule applies to every caller", "remove it")
	}
}

// reviewBucket looks at what hot-parameter and gateway rules have in common.
func (d *decoder) reviewBucket(count float64, behavior core.Behavior, burst int64, wait time.Duration) {
	if count > 1 && count != math.Floor(count) {
		d.doubtField("Count", "loses its fraction", "use a whole number, over a longer period if need be")
	}
	switch {
	case behavior == core.WarmUp || behavior == core.WarmUpQueue:
		d.doubtField("Behavior", "acts as 0, since this kind has no warm-up", "use 0 to reject or 2 to queue")
	case behavior == core.Queue && burst > 0:
		d.doubtField("Burst", "has no effect in a queueing rule", "remove it, or reject instead")
	case count > 0 && count < 1 && burst > 0:
		d.doubtField("Burst", "has no effect with a count below 1", "use a whole count, over a longer period")
	case behavior == core.Queue && wait == 0 && !d.rule.golang:
		d.doubtField("MaxQueueingTime", "is 0, so no call can queue", "set it")
	}
}

func (d *decoder) reviewParam(r *core.ParamFlowRule) {
	d.reviewResource(r.Resource, r.Regex)
	d.reviewLimit(r.Count, r.Grade, r.Behavior, r.ClusterMode)
	d.reviewUnusedCallers()
	switch {
	case r.Grade == core.Rate && r.ClusterMode:
		d.reviewShared("Behavior", r.Behavior != core.Reject)
		d.reviewShared("Burst", r.Burst > 0)
		if r.Duration != time.Second {
			d.doubtField("Duration", "has no effect on a shared limit, whose count is for each second",
				`give the count for a second, and the period as "windowIntervalMs"`)
		}
	case r.Grade == core.Rate:
		d.reviewBucket(r.Count, r.Behavior, r.Burst, r.MaxQueueingTime)
	case d.rule.golang && d.rule.find(metricType.key) == nil:
		d.doubtField("Grade", "is absent, so calls in flight are limited, not their rate", "add it")
	}
	if len(r.Exceptions) < 2 {
		return
	}
	seen := make(map[core.Value]bool, len(r.Exceptions))
	for i, e := range r.Exceptions {
		if seen[e.Value] {
			d.doubtItem("Exceptions.Count", i, "replaces an earlier limit for "+quote(e.Value.String()), "keep one")
		}
		seen[e.Value] = true
	}
}

func (d *decoder) reviewAuthority(r *core.AuthorityRule) {
	d.reviewResource(r.Resource, r.Regex)
	if strings.ContainsAny(r.LimitApp, ";，、；") {
		d.doubtField("LimitApp", "is split only at plain commas", `join the names with ","`)
	}
	if strings.Trim(r.LimitApp, ", ") == "" && !r.Deny {
		d.doubtField("LimitApp", "names nobody, so every call is refused", "list the callers")
	}
	for name := range strings.SplitSeq(r.LimitApp, ",") {
		if name = strings.TrimSpace(name); name == core.AllCallers || name == core.OtherCallers || name == "*" {
			d.doubtField("LimitApp", "has "+quote(name)+", which is only a caller's name here", "list the callers")
			return
		}
	}
}

func (d *decoder) reviewSystem(r *core.SystemRule) {
	if r.QPS == nil && r.MaxThread == nil && r.AvgRT == nil && r.Load == nil && r.CPU == nil {
		d.doubt(d.at(d.rule.value), "every threshold is off, so the rule does nothing", "set one, or remove the rule")
	}
	for _, f := range systemLimits {
		if n, ok := d.number(d.rule.find(f.key)); ok && n == 0 {
			d.doubtKey(f.key, "is 0, which refuses nearly every inbound call", "use -1 to switch it off")
		}
	}
	if d.rule.shape == javaSystem {
		d.doubtKey(avgLoad.key, `is ignored beside "highestSystemLoad"`, "keep one")
	}
	d.doubtKey(resource.key, "is ignored: a system rule guards all inbound calls", "remove it")
}

func (d *decoder) reviewGateway(r *core.GatewayFlowRule) {
	d.reviewName("Resource", r.Resource)
	d.reviewLimit(r.Count, r.Grade, r.Behavior, false)
	d.reviewUnusedCallers()
	if r.Grade == core.Rate {
		d.reviewBucket(r.Count, r.Behavior, r.Burst, r.MaxQueueingTime)
	}
	for _, k := range []key{clusterMode.key, regex.key} {
		if on, _ := d.boolean(d.rule.find(k)); on {
			d.doubtKey(k, "is ignored in a gateway rule", "use a flow rule")
		}
	}
	if r.Behavior == core.Queue {
		d.doubtKey(maxWait.key, "is ignored in a gateway rule", `use "maxQueueingTimeoutMs"`)
	}
	if r.Interval != time.Second && d.locate("Interval", 0).member == nil {
		d.doubtField("Interval", "is absent, so it is taken as 1", "add it")
	}
	if r.Param.Match == core.MatchRegex {
		d.reviewRegex("Param.Pattern", 0, r.Param.Pattern)
	}
	if r.Param.Part == core.ClientIP && r.Param.Field != "" {
		d.doubtField("Param.Field", "is ignored while the rule limits by client IP", `set "parseStrategy" to 2, 3 or 4`)
	}
}

func (d *decoder) reviewGroup(r *core.APIGroup) {
	d.reviewName("Name", r.Name)
	if len(r.Paths) == 0 {
		d.doubtField("Paths", "has no pattern, so the group matches nothing", "add one")
	}
	for i, path := range r.Paths {
		if path.Match == core.MatchRegex {
			d.reviewRegex("Paths.Pattern", i, path.Pattern)
		} else if path.Match == core.MatchEqual && hasWildcard(path.Pattern) {
			d.doubtItem("Paths.Pattern", i, "is compared as plain text, wildcards included", `set "matchStrategy" to 1`)
		}
	}
	for item := range d.rule.find(predicates.key).children() {
		if isNestedGroup(item) {
			d.doubt(d.at(item.member(groupKey)), `nested "items" are left out, since Java never matches them`,
				`move the patterns up into "predicateItems"`)
		}
	}
}

func padded(name string) bool { return len(strings.TrimSpace(name)) != len(name) }

func invisible(r rune) bool { return r < ' ' || r > '~' && !unicode.IsPrint(r) }

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?{") }
