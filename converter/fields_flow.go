package converter

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// Fields that several kinds have.
var (
	resource = declare("resource", "Resource", text{}, required, "the name of what the rule guards")
	regex    = declare("regex", "Regex", flag{}, 0, "whether the resource is a pattern for whole names")
	count    = declare("count", "Count", number{}, required|ownDialect, "the limit")
	grade    = declare("grade", "Grade", measures, ownDialect, "what is limited")
	behavior = declare("controlBehavior", "Behavior", behaviors, 0, "how a rate is enforced")
	maxWait  = declare("maxQueueingTimeMs", "MaxQueueingTime", millis, 0, "the longest wait in the queue")
	mode     = declare("mode", "Mode", modes, extension, "what becomes of the rule's refusals")

	limitApp = declare("limitApp", "LimitApp", text{blankIsDefault: true}, ownDialect,
		`whose calls: "default" for all together, a caller's name, or "other" for each caller that no rule names`)
	unusedLimitApp = declare(limitApp.name, limitApp.to, limitApp.codec, 0, "in this kind it only tells rules apart")

	threshold  = declare("threshold", "Count", number{}, required|ownDialect, count.about)
	metricType = declare("metricType", "Grade", measures, ownDialect, grade.about)

	measures  = numbered(choice(core.InFlight, "calls in flight"), choice(core.Rate, "rate"))
	behaviors = numbered(choice(core.Reject, "reject"), choice(core.WarmUp, "warm up"),
		choice(core.Queue, "queue"), choice(core.WarmUpQueue, "warm up and queue"))
	modes = codes{
		choice(core.Enforce, "refuse calls").as(`"enforce"`),
		choice(core.Shadow, "only report").as(`"shadow"`),
		choice(core.Off, "do nothing").as(`"off"`),
	}
)

// golangBehavior is sentinel-golang's controlBehavior, in which 1 is the queue.
func golangBehavior(reject, queue core.Behavior) field {
	return declare(behavior.name, behavior.to, numbered(choice(reject, "reject"), choice(queue, "queue")), 0, behavior.about)
}

// Cluster mode.
var (
	clusterMode   = declare("clusterMode", "ClusterMode", flag{}, ownDialect, "whether the limit is shared across instances")
	clusterFields = []field{
		declare("flowId", "FlowID", whole, optional, "names the shared counter; required in cluster mode"),
		declare("thresholdType", "Global", numbered(choice(false, "for each instance"), choice(true, "in total")), 0,
			"what the count stands for"),
		declare("fallbackToLocalWhenFail", "PassWhenDown", flag{inverse: true}, 0,
			"whether to limit locally in an outage, instead of letting all pass"),
		declare("sampleCount", "SampleCount", whole, zeroIsUnset, "buckets in the window"),
		declare("windowIntervalMs", "Window", millis, zeroIsUnset, "the length of the window"),
	}
)

func clusterConfig(defaults core.ClusterConfig, more ...field) field {
	config := relate(newShape(defaults, slices.Concat(clusterFields, more)...))
	return declare("clusterConfig", "Cluster", nested{config, clusterMode.key}, optional|ownDialect, "how the limit is shared")
}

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

	javaFlow = newShape(flowDefaults, slices.Concat([]field{
		resource, regex, limitApp, grade, count, flowStrategy, refResource,
		behavior, warmUpPeriod, maxWait, allowZeroWait, clusterMode,
		clusterConfig(flowDefaults.Cluster,
			declare("strategy", "", selector("normal"), 0, "for Java's token server"),
			declare("resourceTimeout", "ResourceTimeout", millis, zeroIsUnset, "for Java's token server"),
			declare("resourceTimeoutStrategy", "ResourceTimeoutStrategy", whole, 0, "for Java's token server"),
			declare("acquireRefuseStrategy", "AcquireRefuseStrategy", whole, 0, "for Java's token server"),
			declare("clientOfflineTime", "ClientOfflineTime", millis, zeroIsUnset, "for Java's token server"),
		),
	}, memoryFields, flowExtensions)...).then(finishJavaFlow)

	tokenStrategy = declare("tokenCalculateStrategy", "", selector("direct", "warm up", "by memory"),
		marker|ownDialect, "how the limit is found")
	golangFlow = variants(3, golangFlowShape)

	isolation = newShape(withGrade(flowDefaults, core.InFlight), resource, regex,
		declare(metricType.name, "Grade", measures[:1], ownDialect, metricType.about),
		declare(threshold.name, "Count", whole, threshold.traits, threshold.about), mode,
	).then(finishIsolation)

	flowFormat = newFormat(core.KindFlow, "Flow", []*shape{javaFlow}, append(golangFlow, isolation), chooseFlow)
)

func withGrade(r core.FlowRule, grade core.Measure) core.FlowRule { r.Grade = grade; return r }

func golangFlowShape(strategy int) *shape {
	const warmsUp, byMemory = 1, 2
	defaults := flowDefaults
	defaults.WarmUpPeriod, defaults.MaxQueueingTime = 0, 0
	fields := []field{
		resource, regex, threshold, tokenStrategy, refResource, maxWait,
		declare("relationStrategy", "Strategy", relations[:2], marker|ownDialect, flowStrategy.about),
	}
	if strategy == warmsUp {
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
	if pacesWithoutWaiting(r) {
		if allowed, _ := d.boolean(o.find(allowZeroWait.key)); !allowed {
			d.refuse(o, o.find(maxWait.key),
				`above 0 in a queueing rule, or have "allowZeroWait": true beside it (Java drops such a rule)`)
		}
	}
	if d.rule.kind == KindIsolation && r.Grade != core.InFlight {
		d.fault(d.at(o.value), "this is a rate limit in Java's dialect, not an isolation rule",
			`add "grade": 0, or read the document as flow`)
	}
}

func finishIsolation(d *decoder, o *object) {
	if v := o.find(threshold.key); v != nil && typed[core.FlowRule](o).Count <= 0 {
		d.refuse(o, v, "above 0 in an isolation rule")
	}
}

func pacesWithoutWaiting(r *core.FlowRule) bool {
	return r.MaxQueueingTime == 0 && r.Grade == core.Rate && (r.Behavior == core.Queue || r.Behavior == core.WarmUpQueue)
}

func spellZeroWait(rule any) string {
	if r, _ := rule.(*core.FlowRule); pacesWithoutWaiting(r) {
		return "true"
	}
	return ""
}
