package tokenserver

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	connectionsDesc = describe("connections", "Open connections.", nil)
	closedDesc      = describe("closed_connections_total", "Connections that were refused, or dropped as broken or stalled.", nil, "reason")
	invalidDesc     = describe("invalid_requests_total", "Requests that reached no rule.", nil, "reason")
)

func describe(name, help string, fixed prometheus.Labels, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sluice_token_server_"+name, help, labels, fixed)
}

// A collector describes no metrics in advance, since their labels depend on whether
// the server has several namespaces.
type collector struct{ *Server }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	count := func(desc *prometheus.Desc, n int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	count(closedDesc, c.refused.Load(), "refused")
	count(closedDesc, c.dropped.Load(), "dropped")
	count(invalidDesc, c.badRequests.Load(), "bad_request")
	count(invalidDesc, c.unknownRule.Load(), "no_rule")
	metrics <- prometheus.MustNewConstMetric(connectionsDesc, prometheus.GaugeValue, float64(c.connections.Load()))

	namespaces := c.namespaces()
	for _, n := range namespaces {
		var which prometheus.Labels
		if len(namespaces) > 1 {
			which = prometheus.Labels{"namespace": strings.ToValidUTF8(n.name, "\uFFFD")}
		}
		members := describe("members", "Open connections that named the server's namespace.", which)
		metrics <- prometheus.MustNewConstMetric(members, prometheus.GaugeValue, float64(n.addMembers(0)))

		requests := describe("requests_total", "Requests for tokens, by rule and answer.", which, "kind", "flow_id", "resource", "answer")
		for key, l := range n.limits.Limits() {
			kind, flowID, resource := string(key.Kind), strconv.FormatInt(key.FlowID, 10), strings.ToValidUTF8(l.Shared.Resource, "\uFFFD")
			count(requests, l.Granted.Load(), kind, flowID, resource, "ok")
			count(requests, l.Blocked.Load(), kind, flowID, resource, "blocked")
			count(requests, l.Failed.Load(), kind, flowID, resource, "fail")
		}
	}
}
