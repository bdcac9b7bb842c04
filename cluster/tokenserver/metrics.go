package tokenserver

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/puzpuzpuz/xsync/v4"
)

var (
	connectionsDesc = describe("connections", "Open connections.")
	membersDesc     = describe("members", "Open connections that named the server's namespace.")
	closedDesc      = describe("closed_connections_total", "Connections that were refused, or dropped as broken or stalled.", "reason")
	invalidDesc     = describe("invalid_requests_total", "Requests that reached no rule.", "reason")
	requestsDesc    = describe("requests_total", "Requests for tokens, by rule and answer.", "kind", "flow_id", "resource", "answer")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sluice_token_server_"+name, help, labels, nil)
}

// Collector returns the server's Prometheus metrics.
func (s *Server) Collector() prometheus.Collector { return collector{s} }

type collector struct{ *Server }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{connectionsDesc, membersDesc, closedDesc, invalidDesc, requestsDesc} {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	c.mu.Lock()
	members := c.members
	c.mu.Unlock()
	metrics <- prometheus.MustNewConstMetric(membersDesc, prometheus.GaugeValue, float64(members))
	metrics <- prometheus.MustNewConstMetric(connectionsDesc, prometheus.GaugeValue, float64(c.connections.Load()))

	count := func(desc *prometheus.Desc, n int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	count(closedDesc, c.refused.Load(), "refused")
	count(closedDesc, c.dropped.Load(), "dropped")
	count(invalidDesc, c.badRequests.Load(), "bad_request")
	count(invalidDesc, c.unknownRule.Load(), "no_rule")
	// A copy, since a rule that is reloaded meanwhile could be visited twice.
	for key, l := range xsync.ToPlainMap(c.limits.byKey) {
		kind, flowID, resource := string(l.kind), strconv.FormatInt(key.flowID, 10), strings.ToValidUTF8(l.resource, "\uFFFD")
		count(requestsDesc, l.granted.Load(), kind, flowID, resource, "ok")
		count(requestsDesc, l.blocked.Load(), kind, flowID, resource, "blocked")
		count(requestsDesc, l.failed.Load(), kind, flowID, resource, "fail")
	}
}
