package converter

import (
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// Flow rules.
var (
	flowDefaults = core.FlowRule{MaxQueueingTime: 500 * time.Millisecond}.WithDefaults()

	relations = numbered(choice(core.Direct, "the resource's own"), choice(core.Related, "that of refResource"),
		choice(core.Chain, "calls through the entrance refResource"))
	flowStrategy = declare("strategy", "Strategy", relations, ownDialect, "which traffic is measured")
	refResource  = declare("refResource", "RefResource", text{}, optional, "the related resource, or the entrance")
	warmUpPeriod = declare("warmUpPeriodSec", "WarmUpPeriod", seconds, zeroIsUnset, "how long the warm-up takes")

	flowExtensions = []field{
		declare("statIntervalInMs", "StatInterval", millis, extension|marker|zeroIsDefault, "the period that the limit applies to"),
		declare("warmUpColdFactor", "ColdFactor", whole, extension|marker|zeroIsDefault, "a cold resource gets the limit divided by this"),
		mode,
	}
	memoryFields = []field{
		declare("lowMemUsageThreshold", "Memory.LowUsageCount", whole, extension, "the limit while memory use is low"),
		declare("highMemUsageThreshold", "Memory.HighUsageCount", whole, extension, "the limit while memory use is high"),
		declare("memLowWaterMarkBytes", "Memory.LowWaterMark", whole, extension, "the memory use at which the limit starts to fall"),
		declare("memHighWaterMarkBytes", "Memory.HighWaterMark", whole, extension, "the memory use at which the limit stops falling"),
	}
	allowZeroWait = declare("allowZeroWait", "", flag{}, extension,
		"lets a queueing rule have a wait of 0, to pace calls without making any wait").spelt(spellZeroWait)

	flowWait = usedIf(declare(maxWait.name, maxWait.to, waitMillis{millis}, 0, maxWait.about),
		func(r *core.FlowRule) bool { return queues(r) || r.Adaptive })

	javaFlow = newShape(flowDefaults, slices.Concat([]field{
		resource, regex, limitApp, grade, count, flowStrategy, refResource,
		behavior, usedIf(warmUpPeriod, warmsUp), flowWait, allowZeroWait, clusterMode,
		clusterConfig(flowDefaults.Cluster,
			declare("strategy", "", selector("normal"), 0, "for Java's token server"),
			declare("resourceTimeout", "ResourceTimeout", millis, zeroIsUnset|javaLong, "for Java's token server"),
			declare("resourceTimeoutStrategy", "ResourceTimeoutStrategy", whole, 0, "for Java's token server"),
			declare("acquireRefuseStrategy", "AcquireRefuseStrategy", whole, 0, "for Java's token server"),
			declare("clientOfflineTime", "ClientOfflineTime", millis, zeroIsUnset|javaLong, "for Java's token server"),
		),
	}, memoryFields, overloadFields, flowExtensions)...).then(finishJavaFlow)
	bundledFlow = withoutCeiling(javaFlow)

	tokenStrategy = declare("tokenCalculateStrategy", "", selector("direct", "warm up", "by memory"),
		marker|ownDialect, "how the limit is found")
	golangFlow = variants(3, golangFlowShape)

	isolation = newShape(withGrade(flowDefaults, core.InFlight), resource, regex,
		declare(metricType.name, "Grade", measures[:1], ownDialect, metricType.about),
		declare(threshold.name, "Count", whole, threshold.traits, threshold.about), mode,
	).then(finishIsolation)

	flowFormat = newFormat(kindOf[core.FlowRule]{
		shapes: []*shape{javaFlow, bundledFlow}, golang: append(golangFlow, isolation), choose: chooseFlow,
		review: (*decoder).reviewFlow, compareJava: (*decoder).compareFlow, javaHasID: true,
	})
)

func withGrade(r core.FlowRule, grade core.Measure) core.FlowRule { r.Grade = grade; return r }

func golangFlowShape(strategy int) *shape {
	const warmUp, byMemory = 1, 2
	defaults := flowDefaults
	defaults.WarmUpPeriod, defaults.MaxQueueingTime = 0, 0
	fields := []field{
		resource, regex, threshold, tokenStrategy, refResource, maxWait,
		declare("relationStrategy", "Strategy", relations[:2], marker|ownDialect, flowStrategy.about),
	}
	if strategy == warmUp {
		defaults.Behavior = core.WarmUp
		fields = append(fields, golangBehavior(core.WarmUp, core.WarmUpQueue), warmUpPeriod.with(required))
	} else {
		fields = append(fields, golangBehavior(core.Reject, core.Queue), warmUpPeriod)
	}
	if strategy == byMemory {
		for _, f := range memoryFields {
			fields = append(fields, f.with(required))
		}
	}
	return newShape(defaults, slices.Concat(fields, flowExtensions)...).then(func(d *decoder, o *object) {
		if o.find(warmUpPeriod.key) == nil {
			d.keep(warmUpPeriod.key, []byte("0"))
		}
		if first := o.find(memoryFields[0].key); strategy == byMemory && first != nil &&
			typed[core.FlowRule](o).Memory == (core.MemoryLimit{}) {
			d.refuse(o, first, "above 0, like the other three keys of a limit by memory")
		}
	})
}

func chooseFlow(d *decoder, golang bool) *shape {
	if !golang && d.inBundle && d.needsNoCeiling() {
		return bundledFlow
	}
	if !golang {
		return javaFlow
	}
	marked := slices.ContainsFunc(d.rule.members, func(m value) bool { return m[0].key.marks() != "" && !m.is('n') })
	if d.rule.kind == KindIsolation || !marked && d.rule.find(metricType.key) != nil {
		return isolation
	}
	return d.variant(tokenStrategy.key, golangFlow)
}

func finishJavaFlow(d *decoder, o *object) {
	r := typed[core.FlowRule](o)
	if r.Adaptive && r.MaxQueueingTime == 0 {
		r.MaxQueueingTime = core.NoWait
	}
	if pacesWithoutWaiting(r) {
		if allowed, _ := d.boolean(o.find(allowZeroWait.key)); !allowed {
			d.refuse(o, o.find(maxWait.key),
				`above 0 in a queueing rule, or have "allowZeroWait": true beside it (Java drops such a rule)`)
		}
	}
	if d.rule.kind == KindIsolation && r.Grade != core.InFlight {
		d.errorAt(d.at(o.value), "this is a rate limit in Java's dialect, not an isolation rule",
			`add "grade": 0, or read the document as flow`)
	}
}

func finishIsolation(d *decoder, o *object) {
	if v := o.find(threshold.key); v != nil && typed[core.FlowRule](o).Count <= 0 {
		d.refuse(o, v, "above 0 in an isolation rule")
	}
}

func warmsUp(r *core.FlowRule) bool {
	return r.Grade == core.Rate && r.Behavior.WarmsUp()
}

func queues(r *core.FlowRule) bool {
	return r.Grade == core.Rate && r.Behavior.Queues()
}

func pacesWithoutWaiting(r *core.FlowRule) bool {
	return r.MaxQueueingTime == 0 && queues(r)
}

func spellZeroWait(rule any) string {
	if r, _ := rule.(*core.FlowRule); pacesWithoutWaiting(r) {
		return "true"
	}
	return ""
}

func (d *decoder) reviewFlow(r *core.FlowRule) {
	d.reviewResource(r.Resource, r.Regex)
	d.reviewLimit(r.Count, r.Grade, r.Behavior)
	if strings.IndexByte(r.LimitApp, ',') >= 0 {
		d.warnField("LimitApp", "is one caller's name in a flow rule, not a list", "write a rule for each caller")
	} else if namesCaller(*r) {
		if plain := strings.ToLower(strings.TrimSpace(r.LimitApp)); plain == core.AllCallers || plain == core.OtherCallers {
			d.warnField("LimitApp", "names a caller, so other calls are not limited", "did you mean "+quote(plain)+"?")
		} else {
			d.reviewName("LimitApp", r.LimitApp)
		}
	}
	if r.Strategy != core.Direct {
		d.reviewName("RefResource", r.RefResource)
	} else if r.RefResource != "" {
		d.warnField("RefResource", "has no effect while the rule measures its own traffic", "set the strategy, or remove it")
	}
	if r.ClusterMode && r.Strategy == core.Related {
		d.warnField("ClusterMode", "can't share a limit on another resource's traffic, so each instance enforces it alone", "remove it")
	}
	if r.Grade != core.Rate {
		return
	}
	if r.Behavior == core.Queue && r.Count > 0 && r.MaxQueueingTime > 0 &&
		r.StatInterval.Seconds()/r.Count > 2*r.MaxQueueingTime.Seconds() {
		d.warnField("MaxQueueingTime", "is far shorter than the gap between calls, so hardly any call can queue", "raise it")
	}
	if r.ClusterMode {
		d.reviewShared("Behavior", r.Behavior != core.Reject)
		d.reviewShared("Memory.LowUsageCount", r.Memory != core.MemoryLimit{})
	}
}

func (d *decoder) compareFlow(r *core.FlowRule) {
	switch fraction := r.Grade == core.Rate && r.Count > 0 && r.Count < 1; {
	case pacesWithoutWaiting(r):
		d.noteJavaField("MaxQueueingTime", "Java drops a queueing rule whose wait is 0", `set "maxQueueingTimeMs" to 1`)
	case fraction && r.Behavior == core.Queue && r.Count < 0.5:
		d.noteJavaField("Count", "Java rejects the whole document, since a queue has a count below 0.5", keepFromJava)
	case fraction && !queues(r):
		d.noteJavaField("Count", "Java refuses every call under a count below 1", keepFromJava)
	case warmsUp(r) && queues(r) && r.Count == 0:
		d.noteJavaField("Count", "Java admits every call when a count of 0 warms up and queues", `set "controlBehavior" to 0`)
	case warmsUp(r) && r.Count > 0 && r.Count < 3:
		d.noteJavaField("Count", "Java starts a warm-up with a count below 3 at under one call a second, and may stay there",
			"raise the count, or do not warm up")
	case warmsUp(r) && queues(r):
		d.comparePace("Count", 0, r.Count, time.Second)
	}

	if r.ClusterMode && (r.LimitApp != core.AllCallers || r.Strategy == core.Chain) {
		d.noteDifference("ClusterMode", `Java counts every call against a shared limit, whatever "limitApp" and "strategy" say`)
	}
	if first := earlierRule(d, d.rules.Flow, r.Resource); first != nil && (queues(first) || queues(r)) {
		d.noteDifference("Resource", "beside a queue, Java does not check the resource's other limits again after the wait, and a refused call keeps its place")
	}
	if r.Regex && r.LimitApp == core.OtherCallers && !d.java.said[core.OtherCallers] {
		d.java.said[core.OtherCallers] = true
		d.afterAllRules(func() {
			if slices.ContainsFunc(d.rules.Flow, namesCaller) {
				d.noteDifference("LimitApp", `in Java, a regex rule for "other" may also limit callers that have a rule of their own`)
			}
		})
	}
}

func namesCaller(r core.FlowRule) bool {
	return r.LimitApp != core.AllCallers && r.LimitApp != core.OtherCallers
}
