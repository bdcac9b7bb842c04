package converter

import (
	"slices"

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
		declare("flowId", "FlowID", whole, optional|javaLong, "names the shared counter; required in cluster mode"),
		declare("thresholdType", "Global", numbered(choice(false, "for each instance"), choice(true, "in total")), 0,
			"what the count stands for"),
		declare("fallbackToLocalWhenFail", "PassWhenDown", flag{inverse: true}, explicit,
			"whether to limit locally in an outage, instead of letting all pass"),
		declare("sampleCount", "SampleCount", whole, zeroIsUnset, "buckets in the window"),
		declare("windowIntervalMs", "Window", millis, zeroIsUnset, "the length of the window"),
	}
)

func clusterConfig(defaults core.ClusterConfig, more ...field) field {
	config := relate(newShape(defaults, slices.Concat(clusterFields, more)...))
	return declare("clusterConfig", "Cluster", nested{config, clusterMode.key}, optional|ownDialect, "how the limit is shared")
}
