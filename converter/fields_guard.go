package converter

import (
	"slices"

	"github.com/sluice/sluice/core"
)

// Authority rules.
var authorityFormat = newFormat(core.KindAuthority, "Authority", []*shape{
	newShape(core.AuthorityRule{}, resource, regex,
		declare(limitApp.name, "LimitApp", text{}, required, "callers' names, joined by commas"),
		declare("strategy", "Deny", numbered(choice(false, "allow only these"), choice(true, "deny these")), 0, "what the list means"),
		mode,
	).then(finishAuthority),
}, nil, nil)

// limitKeys are those that show a rule to be a limit, not a list of callers.
var limitKeys = []key{count.key, threshold.key, grade.key}

func finishAuthority(d *decoder, o *object) {
	for _, k := range limitKeys {
		if v := o.find(k); v != nil {
			d.fault(d.at(v), quote(d.name(v))+" belongs to a limit, but the kind is authority",
				"read the document as its own kind, such as flow, or remove the key")
			return
		}
	}
}

// System rules.
var (
	// systemLimits is in the order of sentinel-golang's metricType.
	systemLimits = []field{
		declare("highestSystemLoad", "Load", limit{number{}}, marker|ownDialect, "the host's one-minute load; -1 is off"),
		declare("avgRt", "AvgRT", limit{millis}, marker|ownDialect, "the average milliseconds of inbound calls; -1 is off"),
		declare("maxThread", "MaxThread", limit{whole}, marker|ownDialect, "inbound calls in flight; -1 is off"),
		declare("qps", "QPS", limit{number{}}, marker|ownDialect, "inbound calls a second; -1 is off"),
		declare("highestCpuUsage", "CPU", limit{number{}}, marker|ownDialect, "the share of CPU in use, up to 1; -1 is off"),
	}
	avgLoad  = declare("avgLoad", "Load", limit{number{}}, foreign|marker|ownDialect, "an old dashboard's name for highestSystemLoad")
	shedding = declare("strategy", "Shedding", codes{
		choice(core.ShedAll, "refuse every call").as("0"),
		choice(core.ShedAll, "the same").as("-1"),
		choice(core.ShedBacklog, "refuse only a backlog, as in BBR").as("1"),
	}, extension, "what is refused while load or CPU is too high")

	javaSystem   = newShape(core.SystemRule{}, slices.Concat(systemLimits, []field{shedding, mode})...).then(finishJavaSystem)
	entitySystem = newShape(core.SystemRule{}, slices.Concat(systemLimits[1:], []field{avgLoad, shedding, mode})...)

	systemMetric = declare(metricType.name, "", selector("load", "average time", "calls in flight", "rate", "CPU"),
		ownDialect, "what is measured")
	golangSystem = variants(len(systemLimits), golangSystemShape)

	systemFormat = newFormat(core.KindSystem, "System", []*shape{javaSystem, entitySystem}, golangSystem, chooseSystem)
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

func finishJavaSystem(d *decoder, o *object) {
	if slices.ContainsFunc(systemLimits, func(f field) bool { return o.find(f.key) != nil || d.hasFailed(o.value, f.key) }) {
		return
	}
	var names []string
	for _, f := range systemLimits {
		names = append(names, quote(f.name))
	}
	d.fault(d.at(o.value), "the rule has no threshold", "add "+oneOf(names))
}
