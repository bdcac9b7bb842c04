package converter

import (
	"slices"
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

	intervalSec  = declare("intervalSec", "Interval", seconds, marker, duration.about)
	intervalUnit = declare("intervalUnit", "", selector("seconds", "minutes", "hours", "days"), foreign|marker, "the dashboard's unit of interval")
	intervals    = []time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour}

	javaGateway   = gatewayShape(gatewayDefaults.Interval, intervalSec)
	entityGateway = variants(len(intervals), func(unit int) *shape {
		return gatewayShape(intervals[unit], intervalUnit,
			declare("interval", "Interval", integer{intervals[unit]}, foreign|marker, "the dashboard's form of intervalSec"))
	})

	gatewayFormat = newFormat(core.KindGatewayFlow, "GatewayFlow", slices.Concat([]*shape{javaGateway}, entityGateway), nil,
		func(d *decoder, _ bool) *shape {
			if d.rule.find(intervalSec.key) != nil {
				return javaGateway
			}
			return d.variant(intervalUnit.key, entityGateway)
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
		declare("maxQueueingTimeoutMs", maxWait.to, millis, marker, maxWait.about),
		declare("paramItem", "Param", nested{shape: gatewayParam}, optional|marker, "limits each value of a part of the request apart"),
		mode,
	})...)
}

// API groups.
var (
	apiName    = declare("apiName", "Name", text{}, required|marker, "the group's name, which rules use as their resource")
	predicates = declare("predicateItems", "Paths", list{pathPattern, isNestedGroup}, required|marker, "the group's paths")

	pathPattern = relate(newShape(core.PathPattern{}, pattern.with(required),
		declare(matchStrategy.name, "Match", matches[:3], 0, matchStrategy.about)))

	apiGroupFormat = newFormat(core.KindAPIGroup, "APIGroups", []*shape{newShape(core.APIGroup{}, apiName, predicates, mode)}, nil, nil)
)

// isNestedGroup recognises {"items": [...]}, which Java never matches.
func isNestedGroup(item value) bool {
	return item.member(groupKey).is('[') && item.member(pattern.key) == nil
}
