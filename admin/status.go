package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// StatusVersion is the format of a [Status]. Adding a field does not change it.
const StatusVersion = 1

// Status is what one process enforces, and why. No list in it is nil.
type Status struct {
	Version   int       `json:"version"`
	Host      string    `json:"host"`
	StartedAt time.Time `json:"startedAt"`
	Time      time.Time `json:"time"` // the process's clock, which its other times go by

	Sources  []datasource.Status `json:"sources"`
	Cluster  *ClusterStatus      `json:"cluster,omitempty"`
	Rules    []Rule              `json:"rules"`
	Breakers []Breaker           `json:"breakers"` // those that refuse calls come first
	Blocks   []Blocks            `json:"blocks"`   // newest first

	Adaptive []AdaptiveLimit `json:"adaptive"` // at most 1,000; those that are limiting come first

	// Evictions counts the live counts that the engine has dropped for lack of room.
	Evictions int64 `json:"evictions"`
}

// ClusterStatus is how a process sees its fleet.
type ClusterStatus struct {
	Namespace  string    `json:"namespace"`
	Connected  bool      `json:"connected"`
	Since      time.Time `json:"since,omitzero"`    // when Connected last changed
	Problem    string    `json:"problem,omitempty"` // why it is not connected
	FleetSize  int       `json:"fleetSize"`         // last known
	RoundTrips int64     `json:"roundTrips"`
	Fallbacks  int64     `json:"fallbacks"` // verdicts given without Redis

	FleetAssumed bool  `json:"fleetAssumed,omitempty"` // FleetSize is a default, since Redis has never answered
	Outages      int64 `json:"outages"`                // times that Redis became unreachable
	Restored     int64 `json:"restored"`               // counters that Redis lost, and this process put back
	Forgotten    int64 `json:"forgotten"`              // live counts that it dropped for lack of room
}

// A Rule is a loaded rule and how it has fared.
type Rule struct {
	Kind     core.Kind `json:"kind"`
	Resource string    `json:"resource,omitempty"`
	Text     string    `json:"text"` // the rule in plain words
	Mode     string    `json:"mode"` // "enforce", "shadow" or "off"
	Sources  []string  `json:"sources"`
	Blocked  int64     `json:"blocked"`            // calls that it refused, or as a shadow rule would have
	Unshared string    `json:"unshared,omitempty"` // why a rule in cluster mode is enforced locally
	Idle     string    `json:"idle,omitempty"`     // why it cannot apply in this process

	// Unmatched says that the rule has applied to no call. Nearest is then the
	// name, of those called, that is most like Resource. If it is Resource itself
	// the name is right, but no call has come since, or from the right caller.
	Unmatched bool   `json:"unmatched,omitempty"`
	Nearest   string `json:"nearest,omitempty"`
}

// A Breaker is one rule's circuit breaker on one resource.
type Breaker struct {
	Resource string    `json:"resource"`
	Rule     string    `json:"rule"`
	State    string    `json:"state"` // "closed", "open" or "half-open"
	Shadow   bool      `json:"shadow,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"` // when an open breaker lets a probe through
}

// Blocks sums up the calls that one rule refused on one resource in one second.
type Blocks struct {
	Time   time.Time `json:"time"`
	Count  int64     `json:"count"`
	Kind   core.Kind `json:"kind"`
	Reason string    `json:"reason"`
	Rule   string    `json:"rule,omitempty"`   // none for a custom check
	Shadow bool      `json:"shadow,omitempty"` // the calls went on

	// Resource is empty in a sum of many resources. Origin is that of the first call.
	Resource string `json:"resource"`
	Origin   string `json:"origin,omitempty"`
}

var modeNames = map[core.Mode]string{core.Enforce: "enforce", core.Shadow: "shadow", core.Off: "off"}

var reasons = map[core.Kind]string{
	core.KindFlow:        "over the limit",
	core.KindDegrade:     "the circuit breaker is open",
	core.KindParamFlow:   "an argument's value is over its limit",
	core.KindAuthority:   "the caller is not allowed",
	core.KindSystem:      "the process is overloaded",
	core.KindGatewayFlow: "over the route's limit",
	core.KindQuota:       "the quota is used up",
	core.KindEnvoy:       "over the descriptor's limit",
	core.KindCheck:       "refused by a custom check",
}

// severity orders a breaker's states, and is their value in the metrics.
var severity = map[core.BreakerState]int{core.BreakerClosed: 0, core.BreakerHalfOpen: 1, core.BreakerOpen: 2}

// Status returns what /status serves.
func (h *Handler) Status() Status {
	status := Status{
		Version: StatusVersion, Host: h.host, StartedAt: h.started, Evictions: h.engine.Evictions(),
		Sources: []datasource.Status{}, Rules: []Rule{}, Breakers: []Breaker{}, Blocks: []Blocks{}, Adaptive: []AdaptiveLimit{},
	}
	for _, source := range h.sources {
		status.Sources = append(status.Sources, source.Status())
	}
	status.Time = time.Now()
	if health, ok := h.engine.ClusterHealth(); ok {
		status.Cluster = clusterStatus(health)
	}
	status.addRules(h.rules())
	h.hints.fill(status.Rules, h.engine)
	status.addBreakers(h.engine)
	status.addBlocks(h.engine)
	status.addAdaptiveLimits(h.engine)
	return status
}

func clusterStatus(health core.ClusterHealth) *ClusterStatus {
	status := &ClusterStatus{
		Namespace: health.Namespace, Connected: health.Connected, Since: health.Since,
		FleetSize: health.FleetSize, RoundTrips: health.RoundTrips, Fallbacks: health.Fallbacks,
		FleetAssumed: health.FleetAssumed, Outages: health.Outages, Restored: health.Restored, Forgotten: health.Forgotten,
	}
	if health.Err != nil {
		status.Problem = health.Err.Error()
	}
	return status
}

func (s *Status) addRules(rules []core.RuleStatus) {
	for _, r := range rules {
		s.Rules = append(s.Rules, Rule{
			Kind: r.Rule.Kind(), Resource: r.Resource, Text: r.Rule.String(), Mode: modeNames[r.Mode],
			Sources: r.Sources, Blocked: r.Blocked, Unshared: r.Unshared, Idle: r.Idle,
			Unmatched: !r.Matched && r.Mode != core.Off,
		})
	}
}

func (s *Status) addBreakers(engine *core.Engine) {
	breakers := slices.SortedStableFunc(engine.Breakers(), func(a, b core.BreakerStatus) int {
		return cmp.Or(severity[b.State]-severity[a.State], cmp.Compare(a.Resource, b.Resource))
	})
	for _, b := range breakers {
		s.Breakers = append(s.Breakers, Breaker{
			Resource: traffic.Name(b.Resource), Rule: b.Rule.String(), State: b.State.String(),
			Shadow: b.Rule.Mode == core.Shadow, RetryAt: b.RetryAt,
		})
	}
}

func (s *Status) addBlocks(engine *core.Engine) {
	for _, b := range slices.Backward(engine.RecentBlocks()) {
		blocks := Blocks{
			Time: b.Time, Count: b.Count, Kind: b.Kind, Reason: cmp.Or(reasons[b.Kind], "refused by a rule"), Shadow: b.Shadow,
			Resource: b.Resource, Origin: b.Origin,
		}
		if b.Rule != nil {
			blocks.Rule = b.Rule.String()
		}
		s.Blocks = append(s.Blocks, blocks)
	}
}
