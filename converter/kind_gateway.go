package converter

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// Gateway flow rules.
var (
	gatewayDefaults = core.GatewayFlowRule{MaxQueueingTime: flowDefaults.MaxQueueingTime}.WithDefaults()

	matches = numbered(choice(core.MatchEqual, "equal"), choice(core.MatchPrefix, "prefix"),
		choice(core.MatchRegex, "regex"), choice(core.MatchContains, "contains"))
	pattern       = declare("pattern", "Pattern", text{}, 0, "what to match")
	matchStrategy = declare("matchStrategy", "Match", matches, 0, "how the pattern is compared")

	gatewayParam = relate(newShape(core.GatewayParam{Part: core.ClientIP},
		declare("parseStrategy", "Part", numbered(choice(core.ClientIP, "client IP"), choice(core.HostHeader, "host"),
			choice(core.Header, "header"), choice(core.QueryParam, "query parameter"), choice(core.Cookie, "cookie")),
			0, "the part of the request"),
		declare("fieldName", "Field", text{}, optional, "the name of the header, query parameter or cookie"),
		pattern.with(optional), matchStrategy,
	))

	intervalSec  = declare("intervalSec", "Interval", seconds, marker|javaLong, duration.about)
	intervalUnit = declare("intervalUnit", "", selector("seconds", "minutes", "hours", "days"), foreign|marker, "the dashboard's unit of interval")
	intervals    = []time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour}

	javaGateway   = gatewayShape(gatewayDefaults.Interval, intervalSec)
	entityGateway = variants(len(intervals), func(unit int) *shape {
		return gatewayShape(intervals[unit], intervalUnit,
			declare("interval", "Interval", integer{intervals[unit]}, foreign|marker, "the dashboard's form of intervalSec"))
	})

	gatewayFormat = newFormat(kindOf[core.GatewayFlowRule]{
		shapes: slices.Concat([]*shape{javaGateway}, entityGateway),
		choose: func(d *decoder, _ bool) *shape {
			if d.rule.find(intervalSec.key) != nil {
				return javaGateway
			}
			return d.variant(intervalUnit.key, entityGateway)
		},
		review: (*decoder).reviewGateway, compareJava: (*decoder).compareGateway,
	})
)

func gatewayShape(interval time.Duration, intervalFields ...field) *shape {
	defaults := gatewayDefaults
	defaults.Interval = interval
	return newShape(defaults, slices.Concat([]field{
		resource,
		declare("resourceMode", "IsGroup", numbered(choice(false, "route"), choice(true, "API group")), marker, "what the resource names"),
		grade, count,
	}, intervalFields, []field{
		declare("burst", "Burst", whole, marker, "requests allowed above the limit in a burst"),
		behavior,
		usedIf(declare("maxQueueingTimeoutMs", maxWait.to, millis, marker, maxWait.about),
			func(r *core.GatewayFlowRule) bool { return r.Behavior == core.Queue }),
		declare("paramItem", "Param", nested{shape: gatewayParam}, optional|marker, "limits each value of a part of the request apart"),
		clusterMode.with(extension | lenient), clusterConfig(gatewayDefaults.Cluster).with(foreign | lenient), mode,
	})...)
}

func (d *decoder) reviewGateway(r *core.GatewayFlowRule) {
	d.reviewName("Resource", r.Resource)
	d.reviewLimit(r.Count, r.Grade, r.Behavior)
	d.reviewUnusedCallers()
	if r.Grade == core.Rate && r.ClusterMode {
		d.reviewShared("Behavior", r.Behavior != core.Reject)
	} else if r.Grade == core.Rate {
		d.reviewBucket(r.Count, r.Behavior, r.Burst, r.MaxQueueingTime)
	}
	if d.isOn(regex.key) {
		d.warnKey(regex.key, "is ignored in a gateway rule", "use a flow rule, or an API group")
	}
	if r.Behavior == core.Queue {
		d.warnKey(maxWait.key, "is ignored in a gateway rule", `use "maxQueueingTimeoutMs"`)
	}
	if r.Interval != time.Second && d.locate("Interval", 0).member == nil {
		d.warnField("Interval", "is absent, so it is taken as 1", "add it")
	}
	if r.Param.Match == core.MatchRegex {
		d.reviewRegex("Param.Pattern", 0, r.Param.Pattern)
	}
	if r.Param.Part == core.ClientIP && r.Param.Field != "" {
		d.warnField("Param.Field", "is ignored while the rule limits by client IP", `set "parseStrategy" to 2, 3 or 4`)
	}
}

func (d *decoder) compareGateway(r *core.GatewayFlowRule) {
	if r.Interval != gatewayDefaults.Interval && d.rule.shape != javaGateway {
		d.noteJavaOnce(d.locate("Interval", 0).place, `Java ignores "interval" and "intervalUnit", and uses 1 second`)
	}
	if r.Grade == core.Rate {
		d.compareBucket(r.Count, r.Interval, r.Behavior)
	}
	if earlierRule(d, d.rules.GatewayFlow, r.Resource) != nil {
		d.noteDifference("Resource", spendsWhenRefused)
	}
	if r.Param.Part == core.WholeRequest {
		return
	}
	if first := earlierRule(d, d.rules.GatewayFlow, "paramItem\x00"+r.Resource); first != nil && first.IsGroup != r.IsGroup {
		d.noteJavaField("IsGroup", `Java skips all gateway rules of a resource whose rules disagree on "resourceMode"`, "give them the same one")
	}
	switch ip, _ := netip.ParseAddr(r.Param.Pattern); {
	case r.Param.Pattern == "":
	case r.Param.Match == core.MatchPrefix:
		d.noteJavaField("Param.Match", "Java has no prefix match here, and limits every value", "use a regex")
	case r.Param.Match == core.MatchRegex:
		d.compareRegex("Param.Pattern", 0, r.Param.Pattern)
	case r.Param.Part == core.ClientIP && r.Param.Match == core.MatchEqual && ip.Is6() && r.Param.Pattern != javaAddress(ip):
		d.noteJavaField("Param.Pattern", "Java compares addresses as text, so this one never matches", "write "+quote(javaAddress(ip)))
	}
}

// javaAddress spells an IPv6 address as Java does: all eight groups, with no leading zeros.
func javaAddress(ip netip.Addr) string {
	if ip.Is4In6() {
		return ip.Unmap().String()
	}
	groups := strings.Split(ip.StringExpanded(), ":")
	for i, group := range groups {
		groups[i] = cmp.Or(strings.TrimLeft(group, "0"), "0")
	}
	return strings.Join(groups, ":")
}
