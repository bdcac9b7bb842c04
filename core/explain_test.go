package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

func TestRulesExplainThemselves(t *testing.T) {
	for want, rule := range map[string]core.Rule{
		`"a\n\x1b" admits no calls (off)`: core.FlowRule{Resource: "a\n\x1b", Mode: core.Off},
		`each resource that matches "a.*" admits 1 call at a time from each caller that no rule names`: core.FlowRule{
			Resource: "a.*", Regex: true, Count: 1, Grade: core.InFlight, LimitApp: core.OtherCallers, Behavior: core.Queue,
		},
		`"a" admits calls from "web" only while "b" is under 60 calls every 1 min`: core.FlowRule{
			Resource: "a", Count: 60, LimitApp: "web", Strategy: core.Related, RefResource: "b", StatInterval: time.Minute,
		},
		`"a" admits 2.5 calls a second through the entrance "b", warming up from 1/3 of that over 10 s, evenly spaced, each waiting up to 1500 ms`: core.FlowRule{
			Resource: "a", Count: 2.5, Strategy: core.Chain, RefResource: "b", Behavior: core.WarmUpQueue, MaxQueueingTime: 1500 * time.Millisecond,
		},
		`"a" admits 9 calls a second across the fleet (flow ID 4; in an outage each instance keeps to its share)`: core.FlowRule{
			Resource: "a", Count: 9, ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 4, Global: true},
		},
		`"a" admits 1 call every 1 min for each value of argument 0 across the fleet (flow ID 4; in an outage each instance keeps to its share), with bursts of 9 more`: core.ParamFlowRule{
			Resource: "a", Count: 1.5, Duration: time.Minute, Burst: 9, ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 4, Global: true},
		},
		`"a" admits from 90 down to 10 calls a second, as memory grows from 1024 to 4096 bytes`: core.FlowRule{
			Resource: "a", Memory: core.MemoryLimit{LowUsageCount: 90, HighUsageCount: 10, LowWaterMark: 1024, HighWaterMark: 4096},
		},
		`"a" is cut off for 20 s when more than 35% of its calls take over 350 ms within 1 s (given 5 calls or more)`: core.DegradeRule{
			Resource: "a", Count: 350, SlowRatioThreshold: 0.35, OpenFor: 20 * time.Second,
		},
		`"a" is cut off for 1 h when all its calls fail within 1 s (given 1 call or more), until 3 probes in a row succeed`: core.DegradeRule{
			Resource: "a", Grade: core.ErrorRatio, Count: 1, MinRequests: 1, OpenFor: time.Hour, Probes: 3,
		},
		`"a" admits 2 calls a second for each value of the last argument, with bursts of 3 more, but 9 for 7 and 0 for "7"`: core.ParamFlowRule{
			Resource: "a", ParamIdx: -1, Count: 2.5, Burst: 3,
			Exceptions: []core.ParamException{{Value: core.ValueOf(7), Count: 9}, {Value: core.ValueOf("7")}},
		},
		`"a" refuses calls from "b", "c", "d", "e", "f" or 2 more (shadow: only reports what it would refuse)`: core.AuthorityRule{
			Resource: "a", LimitApp: "b, c,,d,e,f,g,h", Deny: true, Mode: core.Shadow,
		},
		`inbound calls are refused while the host's load is above 4 with a backlog of calls, or CPU use is above 70%`: core.SystemRule{
			Load: new(4.0), CPU: new(0.7),
		},
		`API group "g" admits 5 calls a second for each value of the cookie "c" that starts with "x"`: core.GatewayFlowRule{
			Resource: "g", IsGroup: true, Count: 5, Param: core.GatewayParam{Part: core.Cookie, Field: "c", Pattern: "x", Match: core.MatchPrefix},
		},
		`API group "g" holds each path that is "/a" or fits "/b/**"`: core.APIGroup{
			Name: "g", Paths: []core.PathPattern{{Pattern: "/a"}, {Pattern: "/b/**", Match: core.MatchPrefix}},
		},
	} {
		assert.Equal(t, want, rule.String())
	}
}
