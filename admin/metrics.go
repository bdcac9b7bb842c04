package admin

import (
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

const (
	counter   = dto.MetricType_COUNTER
	gauge     = dto.MetricType_GAUGE
	summary   = dto.MetricType_SUMMARY
	histogram = dto.MetricType_HISTOGRAM
)

var (
	inboundPassed  = newFamily(counter, "sluice_inbound_passed_total", "Inbound calls admitted, each counted once.")
	inboundBlocked = newFamily(counter, "sluice_inbound_blocked_total", "Inbound calls refused, each counted once.")
	inboundTime    = newFamily(histogram, "sluice_inbound_response_seconds", "Response time of admitted inbound calls.")

	callsPassed   = newFamily(counter, "sluice_passed_total", "Calls admitted.", "resource")
	callsBlocked  = newFamily(counter, "sluice_blocked_total", "Calls refused, by the kind of rule.", "kind", "resource")
	callsShadowed = newFamily(counter, "sluice_shadow_blocked_total", "Calls that shadow rules would have refused, by the name or pattern in the rule.", "kind", "resource")
	quotaBlocked  = newFamily(counter, "sluice_quota_blocked_total", "Calls refused by each quota, by its name.", "quota", "resource")
	callsFailed   = newFamily(counter, "sluice_errors_total", "Admitted calls that failed.", "resource")
	responseTime  = newFamily(summary, "sluice_response_seconds", "Response time of admitted calls.", "resource")
	callsInFlight = newFamily(gauge, "sluice_in_flight", "Calls that have entered and not yet exited.", "resource")
	breakerState  = newFamily(gauge, "sluice_breaker_state", "The worst of a resource's circuit breakers: 0 closed, 1 half-open, 2 open.", "resource")
	rulesLoaded   = newFamily(gauge, "sluice_rules", "Rules in force or in shadow.", "kind")
	rulesUnshared = newFamily(gauge, "sluice_rules_unshared", "Rules in cluster mode that this instance enforces alone.")
	rulesIdle     = newFamily(gauge, "sluice_rules_idle", "Rules that cannot apply on this instance.")
	evictions     = newFamily(counter, "sluice_evictions_total", "Live counts that were dropped for lack of room.")

	adaptiveLimit    = newFamily(gauge, "sluice_adaptive_limit", "The adaptive limit on calls in flight. A shadow rule's is an estimate.", "mode", "resource")
	adaptiveLimiting = newFamily(gauge, "sluice_adaptive_limiting", "Whether the adaptive limit has found the service overloaded.", "mode", "resource")
	adaptiveWaiting  = newFamily(gauge, "sluice_adaptive_waiting", "Calls that wait for a place under the adaptive limit.", "mode", "resource")
	adaptiveLatency  = newFamily(gauge, "sluice_adaptive_unloaded_latency_seconds", "Mean latency of calls that meet no backlog.", "mode", "resource")
	adaptiveBlocked  = newFamily(counter, "sluice_adaptive_blocked_total", "Calls that adaptive limits refused, by priority.", "priority", "resource")

	sourceUp       = newFamily(gauge, "sluice_source_up", "Whether the store answered the latest read.", "source")
	sourceMissing  = newFamily(gauge, "sluice_source_missing", "Whether the store holds no such document.", "source")
	sourceRefusing = newFamily(gauge, "sluice_source_refusing", "Whether the store holds a document that was refused.", "source")
	sourceRefusals = newFamily(counter, "sluice_source_refusals_total", "Documents refused.", "source")
	sourceRules    = newFamily(gauge, "sluice_source_rules", "Rules in the document in force.", "source")
	sourceBaseline = newFamily(gauge, "sluice_source_on_baseline", "Whether the program's baseline rules stand in for the document.", "source")
	sourceNoCopy   = newFamily(gauge, "sluice_source_copy_failing", "Whether the last good copy cannot be written.", "source")
	sourceAge      = newFamily(gauge, "sluice_source_age_seconds", "Time since the rules in force were applied.", "source")
	sourceInfo     = newFamily(gauge, "sluice_source_info", "The digest of the document in force.", "digest", "source")

	clusterUp         = newFamily(gauge, "sluice_cluster_up", "Whether Redis is reachable.")
	clusterFleetSize  = newFamily(gauge, "sluice_cluster_fleet_size", "Instances that share the namespace, as last known.")
	clusterAssumed    = newFamily(gauge, "sluice_cluster_fleet_size_assumed", "Whether the fleet's size is a default, since Redis has never answered.")
	clusterRoundTrips = newFamily(counter, "sluice_cluster_round_trips_total", "Calls to Redis.")
	clusterFallbacks  = newFamily(counter, "sluice_cluster_fallbacks_total", "Verdicts on cluster rules given without Redis.")
	clusterOutages    = newFamily(counter, "sluice_cluster_outages_total", "Times that Redis became unreachable.")
	clusterRestored   = newFamily(counter, "sluice_cluster_restored_counters_total", "Counters that Redis lost, and this instance put back.")
	clusterForgotten  = newFamily(counter, "sluice_cluster_forgotten_counts_total", "Live counts of shared limits that were dropped for lack of room.")

	families = []*family{
		inboundPassed, inboundBlocked, inboundTime,
		callsPassed, callsBlocked, callsShadowed, quotaBlocked, callsFailed, responseTime, callsInFlight, breakerState,
		rulesLoaded, rulesUnshared, rulesIdle, evictions,
		adaptiveLimit, adaptiveLimiting, adaptiveWaiting, adaptiveLatency, adaptiveBlocked,
		sourceUp, sourceMissing, sourceRefusing, sourceRefusals, sourceRules, sourceBaseline, sourceNoCopy, sourceAge, sourceInfo,
		clusterUp, clusterFleetSize, clusterAssumed, clusterRoundTrips, clusterFallbacks, clusterOutages, clusterRestored, clusterForgotten,
	}
)

func (h *Handler) scrape() scrape {
	// The rules are read under the lock, so that an older reading never follows a newer one.
	h.labels.mu.Lock()
	s, rules, now := make(scrape), h.rules(), time.Now()
	h.labels.updateLocked(h.engine, rules, now)
	for _, resource := range h.labels.inOrder {
		s.addResource(resource)
	}
	refusals := refusalsOf(rules)
	s.addAdaptiveLimits(h.engine, h.labels.valueLocked, refusals)
	h.labels.byRule.update(refusals, now)
	s.addRuleCounters(h.labels.byRule)
	h.labels.mu.Unlock()
	s.addRules(rules)

	inbound := h.engine.InboundStats()
	s.add(inboundPassed, nil, float64(inbound.Passed))
	s.add(inboundBlocked, nil, float64(inbound.Blocked()))
	s.addHistogram(inboundTime, h.engine.ResponseTimes())
	s.add(evictions, nil, float64(h.engine.Evictions()))

	reported := make(map[string]bool) // a repeated series would fail the whole scrape
	for _, source := range h.sources {
		if status := source.Status(); !status.Unused && !reported[status.Source] {
			reported[status.Source] = true
			s.addSource(status, now)
		}
	}
	if health, ok := h.engine.ClusterHealth(); ok {
		s.add(clusterUp, nil, oneIf(health.Connected))
		s.add(clusterFleetSize, nil, float64(health.FleetSize))
		s.add(clusterAssumed, nil, oneIf(health.FleetAssumed))
		s.add(clusterRoundTrips, nil, float64(health.RoundTrips))
		s.add(clusterFallbacks, nil, float64(health.Fallbacks))
		s.add(clusterOutages, nil, float64(health.Outages))
		s.add(clusterRestored, nil, float64(health.Restored))
		s.add(clusterForgotten, nil, float64(health.Forgotten))
	}
	return s
}

func (s scrape) addResource(r *labelled) {
	s.add(callsPassed, r.labels, float64(r.total.Passed))
	s.add(callsFailed, r.labels, float64(r.total.Failed))
	s.add(callsInFlight, r.labels, float64(r.inFlight))
	s.addSummary(responseTime, r.labels, uint64(max(r.total.Timed, 0)), r.total.ResponseTime.Seconds())
	for kind, n := range r.blocked {
		s.add(callsBlocked, labelSet{label("kind", string(kind)), r.labels[0]}, float64(n))
	}
	if r.breaker >= 0 {
		s.add(breakerState, r.labels, float64(r.breaker))
	}
}

func (s scrape) addRules(rules []core.RuleStatus) {
	loaded, unshared, idle := make(map[core.Kind]int), 0, 0
	for _, r := range rules {
		if r.Mode != core.Off {
			loaded[r.Rule.Kind()]++
		}
		if r.Unshared != "" {
			unshared++
		}
		if r.Idle != "" {
			idle++
		}
	}
	for kind, n := range loaded {
		s.add(rulesLoaded, labelSet{label("kind", string(kind))}, float64(n))
	}
	s.add(rulesUnshared, nil, float64(unshared))
	s.add(rulesIdle, nil, float64(idle))
}

func (s scrape) addSource(status datasource.Status, now time.Time) {
	source := labelSet{label("source", traffic.Name(status.Source))}
	missing := status.Health == datasource.Missing
	s.add(sourceUp, source, oneIf(status.Health == datasource.OK || missing))
	s.add(sourceMissing, source, oneIf(missing))
	s.add(sourceRefusing, source, oneIf(status.LastRefusal.Current))
	s.add(sourceRefusals, source, float64(status.Refused))
	s.add(sourceRules, source, float64(status.Rules))
	s.add(sourceBaseline, source, oneIf(status.FromBaseline))
	s.add(sourceNoCopy, source, oneIf(status.CopyProblem != ""))
	s.add(sourceInfo, labelSet{label("digest", status.Digest), source[0]}, 1)
	if !status.AppliedAt.IsZero() {
		s.add(sourceAge, source, max(0, now.Sub(status.AppliedAt).Seconds()))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
