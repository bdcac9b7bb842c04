package converter

import (
	"slices"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/prose"
)

// System rules.
var (
	// systemLimits is in the order of sentinel-golang's metricType.
	systemLimits = []field{
		declare("highestSystemLoad", "Load", limit{number{}}, marker|ownDialect, "the host's one-minute load; -1 is off"),
		declare("avgRt", "AvgRT", limit{millis}, marker|ownDialect|javaLong, "the average milliseconds of inbound calls; -1 is off"),
		declare("maxThread", "MaxThread", limit{whole}, marker|ownDialect|javaLong, "inbound calls in flight; -1 is off"),
		declare("qps", "QPS", limit{number{}}, marker|ownDialect, "inbound calls a second; -1 is off"),
		declare("highestCpuUsage", "CPU", limit{number{}}, marker|ownDialect, "the share of CPU in use, up to 1; -1 is off"),
	}
	avgLoad  = declare("avgLoad", "Load", limit{number{}}, foreign|marker|ownDialect, "an old dashboard's name for highestSystemLoad")
	shedding = declare("strategy", "Shedding", codes{
		choice(core.ShedAll, "refuse every call").as("0"),
		choice(core.ShedAll, "the same").as("-1"),
		choice(core.ShedBacklog, "refuse only a backlog, as in BBR").as("1"),
	}, extension, "what is refused while load or CPU is too high")

	javaSystem   = newShape(core.SystemRule{}, slices.Concat(systemLimits, []field{shedding, adaptive, mode})...).then(finishJavaSystem)
	entitySystem = newShape(core.SystemRule{}, slices.Concat(systemLimits[1:], []field{avgLoad, shedding, adaptive, mode})...)

	systemMetric = declare(metricType.name, "", selector("load", "average time", "calls in flight", "rate", "CPU"),
		ownDialect, "what is measured")
	golangSystem = variants(len(systemLimits), golangSystemShape)

	systemFormat = newFormat(kindOf[core.SystemRule]{
		shapes: []*shape{javaSystem, entitySystem}, golang: golangSystem, choose: chooseSystem, claims: (*decoder).adaptsAllCalls,
		review: (*decoder).reviewSystem, compareJava: (*decoder).compareSystem, javaHasID: true,
	})
)

func golangSystemShape(metric int) *shape {
	to, unit := systemLimits[metric].to, whole
	if to == "AvgRT" {
		unit = millis
	}
	return newShape(core.SystemRule{Shedding: core.ShedAll}, systemMetric,
		declare("triggerCount", to, trigger{unit: unit}, required|marker|ownDialect, threshold.about),
		shedding.without(optional), mode)
}

func chooseSystem(d *decoder, golang bool) *shape {
	switch has := d.rule.find; {
	case golang:
		return d.variant(systemMetric.key, golangSystem)
	case has(avgLoad.key) != nil && has(systemLimits[0].key) == nil:
		return entitySystem
	default:
		return javaSystem
	}
}

// adaptsAllCalls recognises {"adaptive": true}, which has no marker.
func (*decoder) adaptsAllCalls(item value) bool {
	return item.is('{') && item.member(adaptive.key) != nil && item.member(resource.key) == nil
}

func finishJavaSystem(d *decoder, o *object) {
	if r := typed[core.SystemRule](o); r.Adaptive {
		if d.rule.isLast && !d.inBundle && hasNoThreshold(*r) && anyThreshold(d.rules.System) {
			d.errorAt(d.at(o.value), "a last rule with no threshold makes Java switch all system rules off",
				`move it up, or add "adaptive" to another rule`)
		}
		return
	}
	if slices.ContainsFunc(systemLimits, func(f field) bool { return o.find(f.key) != nil || d.hasFailed(o.value, f.key) }) {
		return
	}
	var names []string
	for _, f := range systemLimits {
		names = append(names, quote(f.name))
	}
	d.errorAt(d.at(o.value), "the rule has no threshold", "add "+prose.List(names, "or"))
}

func (d *decoder) reviewSystem(r *core.SystemRule) {
	if hasNoThreshold(*r) && !r.Adaptive {
		d.warnAt(d.at(d.rule.value), "every threshold is off, so the rule does nothing", "set one, or remove the rule")
	}
	for _, f := range systemLimits {
		if n, ok := d.number(d.rule.find(f.key)); ok && n == 0 {
			d.warnKey(f.key, "is 0, which refuses nearly every inbound call", "use -1 to switch it off")
		}
	}
	if d.rule.shape == javaSystem {
		d.warnKey(avgLoad.key, `is ignored beside "highestSystemLoad"`, "keep one")
	}
	d.warnKey(resource.key, "is ignored: a system rule guards all inbound calls", "remove it")
}

func hasNoThreshold(r core.SystemRule) bool {
	return r.QPS == nil && r.MaxThread == nil && r.AvgRT == nil && r.Load == nil && r.CPU == nil
}

func anyThreshold(rules []core.SystemRule) bool {
	return slices.ContainsFunc(rules, func(r core.SystemRule) bool { return !hasNoThreshold(r) })
}

func (d *decoder) compareSystem(r *core.SystemRule) {
	if d.rule.shape == entitySystem && r.Load != nil {
		d.noteJavaOnce(d.locate("Load", 0).place, `Java ignores "avgLoad"`)
	}
	if d.rule.isLast && hasNoThreshold(*r) && anyThreshold(d.rules.System) {
		d.noteJava(d.at(d.rule.value), "Java switches all system rules off when the last one has no threshold", "remove it")
	}
}
