package converter

import (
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
		declare("slowRatioThreshold", "SlowRatioThreshold", number{}, marker|ownDialect, "the share of slow calls above which the breaker opens"),
		timeWindow, retryTimeout, minRequests, statInterval, opensAtThreshold,
	}, degradeShared)...).then(finishJavaDegrade)

	breakerStrategy = declare("strategy", "Grade", triggers, 0, "what is measured")
	golangDegrade   = variants(len(triggers), golangDegradeShape)

	degradeFormat = newFormat(core.KindDegrade, "Degrade", []*shape{javaDegrade}, golangDegrade,
		func(d *decoder, golang bool) *shape {
			if golang {
				return d.variant(breakerStrategy.key, golangDegrade)
			}
			return javaDegrade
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
