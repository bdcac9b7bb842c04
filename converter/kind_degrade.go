package converter

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
)

// Circuit breakers.
var (
	triggers = numbered(choice(core.SlowRatio, "slow-call ratio"), choice(core.ErrorRatio, "error ratio"),
		choice(core.ErrorCount, "error count"))

	timeWindow = declare("timeWindow", "OpenFor", seconds, required|marker|ownDialect,
		"the seconds for which the breaker stays open").spelt(spellTimeWindow)
	retryTimeout = declare("retryTimeoutMs", "", millis, extension|marker,
		"the milliseconds for which the breaker stays open, in place of timeWindow").spelt(spellRetryTimeout)
	minRequests      = declare("minRequestAmount", "MinRequests", whole, marker, "fewer calls in the interval never open the breaker")
	statInterval     = declare("statIntervalMs", "StatInterval", millis, marker, "the milliseconds over which calls are counted")
	opensAtThreshold = declare("opensAtThreshold", "OpensAtThreshold", flag{}, extension, "whether to open at the threshold, not only above it")
	slowRun          = declareMarker("rtSlowRequestAmount", core.KindDegrade) // before Sentinel 1.8

	degradeShared = []field{
		unusedLimitApp.with(optional),
		declare("statSlidingWindowBucketCount", "StatBuckets", whole, extension|marker|zeroIsDefault, "the steps by which the interval slides"),
		declare("probeNum", "Probes", whole, extension|marker|zeroIsDefault, "the good probes that close the breaker"),
		declare("timeoutMs", "Timeout", millis, extension, "a deadline for calls that Sluice runs itself"),
		mode,
	}

	degradeDefaults = core.DegradeRule{SlowRatioThreshold: 1}.WithDefaults()
	javaDegrade     = newShape(degradeDefaults, slices.Concat([]field{
		resource, regex,
		declare(grade.name, "Grade", triggers, ownDialect, "what is measured"),
		declare(count.name, "Count", number{}, count.traits,
			"by grade, the milliseconds above which a call is slow, the error ratio, or the number of errors"),
		usedIf(declare("slowRatioThreshold", "SlowRatioThreshold", number{}, marker|ownDialect,
			"the share of slow calls above which the breaker opens"), func(r *core.DegradeRule) bool { return r.Grade == core.SlowRatio }),
		timeWindow, retryTimeout, minRequests, statInterval, opensAtThreshold,
	}, degradeShared)...).then(finishJavaDegrade)

	breakerStrategy = declare("strategy", "Grade", triggers, 0, "what is measured")
	golangDegrade   = variants(len(triggers), golangDegradeShape)

	degradeFormat = newFormat(kindOf[core.DegradeRule]{
		shapes: []*shape{javaDegrade}, golang: golangDegrade,
		choose: func(d *decoder, golang bool) *shape {
			if golang {
				return d.variant(breakerStrategy.key, golangDegrade)
			}
			return javaDegrade
		},
		review: (*decoder).reviewDegrade, compareJava: (*decoder).compareDegrade, javaHasID: true,
	})
)

// declareMarker declares a key that tells the kind, but has no effect.
func declareMarker(name string, kind core.Kind) key {
	k := declareKey(name)
	vocabulary.marks[k] = kind
	return k
}

func golangDegradeShape(strategy int) *shape {
	defaults := degradeDefaults
	defaults.MinRequests, defaults.OpensAtThreshold = 1, true
	measure := []field{declare(threshold.name, "Count", number{}, threshold.traits, "the ratio, or the number of errors, that opens the breaker")}
	if core.Trigger(strategy) == core.SlowRatio {
		measure[0].to = "SlowRatioThreshold"
		measure = append(measure,
			declare("maxAllowedRtMs", "Count", whole, required|marker|ownDialect, "the milliseconds above which a call is slow"))
	}
	return newShape(defaults, slices.Concat([]field{
		resource, regex, breakerStrategy,
		declare(retryTimeout.name, "OpenFor", millis, required|marker, "the milliseconds for which the breaker stays open"),
		minRequests.with(zeroIsDefault), statInterval.with(required), opensAtThreshold.without(optional),
	}, measure, degradeShared)...)
}

// finishJavaDegrade lets retryTimeoutMs take the place of a valid timeWindow.
func finishJavaDegrade(d *decoder, o *object) {
	v := o.find(retryTimeout.key)
	switch ms, _ := d.integer(v); {
	case ms < 0:
		d.refuse(o, v, "0 or more")
	case ms > 0:
		if r := typed[core.DegradeRule](o); r.OpenFor > 0 {
			millis.set(reflect.ValueOf(&r.OpenFor).Elem(), ms)
		}
	}
}

func spellTimeWindow(rule any) string {
	r, _ := rule.(*core.DegradeRule)
	return strconv.FormatInt(int64((r.OpenFor+time.Second-1)/time.Second), 10)
}

func spellRetryTimeout(rule any) string {
	if r, _ := rule.(*core.DegradeRule); r.OpenFor%time.Second != 0 {
		return formatNumber(float64(r.OpenFor) / float64(time.Millisecond))
	}
	return ""
}

func (d *decoder) reviewDegrade(r *core.DegradeRule) {
	d.reviewResource(r.Resource, r.Regex)
	d.reviewUnusedCallers()
	if r.StatInterval.Milliseconds()%int64(r.StatBuckets) != 0 {
		d.warnField("StatBuckets", "does not divide the interval, so it acts as 1", "use a divisor")
	}
	if d.rule.golang {
		return
	}
	has := func(k key) bool { return d.rule.find(k) != nil }
	if !has(grade.key) {
		d.warnKey(breakerStrategy.key, "is ignored in Java's dialect, so the rule watches slow calls", `use "grade"`)
	}
	d.warnKey(slowRun, "has been ignored since Sentinel 1.8", `use "slowRatioThreshold" and "minRequestAmount"`)
	switch {
	case r.Grade == core.SlowRatio && r.Count > 0 && r.Count < 1:
		d.warnField("Count", "looks like a ratio, but is the milliseconds above which a call is slow",
			`put the ratio in "slowRatioThreshold", or use "grade": 1 for errors`)
	case r.Grade == core.SlowRatio && d.locate("SlowRatioThreshold", 0).member == nil:
		d.warnField("SlowRatioThreshold", "is absent, so the breaker opens only when every call is slow", "add it, such as 0.5")
	case r.Grade == core.ErrorCount && r.Count > 0 && r.Count < 1:
		d.warnField("Count", "looks like a ratio, but is a number of errors", `use "grade": 1 for a ratio`)
	case r.Grade == core.ErrorCount && !has(statInterval.key):
		d.warnField("StatInterval", "is absent, so errors are counted per second; before Sentinel 1.8 it was per minute", "add it")
	}
	if r.OpenFor >= 1000*time.Second && r.OpenFor%(500*time.Second) == 0 && r.OpenFor%time.Hour != 0 && !has(retryTimeout.key) {
		d.warnField("OpenFor", fmt.Sprintf("is in seconds, so the breaker stays open for %v", r.OpenFor), "divide milliseconds by 1000")
	}
}

func (d *decoder) compareDegrade(r *core.DegradeRule) {
	if s, _ := d.integer(d.rule.find(timeWindow.key)); r.OpenFor != time.Duration(s)*time.Second && d.rule.find(retryTimeout.key) != nil {
		d.noteJava(d.at(d.rule.find(retryTimeout.key)), `Java ignores "retryTimeoutMs", and stays open for "timeWindow"`, "remove the key")
	}
	if r.Grade == core.ErrorRatio && r.Count == 1 {
		d.noteJavaField("Count", "Java never opens a breaker whose error ratio is 1", "use 0.99")
	}
	same := fmt.Sprint(r.Resource, "\x00", r.LimitApp, r.Regex, r.Grade, r.Count, r.SlowRatioThreshold, r.OpenFor, r.MinRequests, r.StatInterval)
	if earlierRule(d, d.rules.Degrade, same) != nil {
		d.noteJava(d.at(d.rule.value), "in Java, a breaker that is listed twice never closes again after the next edit", "remove one")
	}
}
