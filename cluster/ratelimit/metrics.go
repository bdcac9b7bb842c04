package ratelimit

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/cluster/internal/broker"
	"github.com/sluice/sluice/core"
)

// count records a request's outcome for each of its limits, and once for its domain.
func (s *Server) count(domain string, claims []claim, refuser *claim) {
	for i := range claims {
		c := &claims[i]
		if c.grant.OK {
			if c.Granted.Add(1); c.grant.Remaining*5 < c.grant.Limit {
				c.nearLimit.Add(1)
			}
		} else if c.Blocked.Add(1); c.Mode == core.Shadow {
			c.countRefusal()
		}
	}
	if refuser != nil {
		if refuser.countRefusal(); !s.options.Shadow {
			return
		}
	}
	if entry, err := s.engine.Enter(context.Background(), domain); err == nil {
		entry.Exit(nil)
	}
}

// noteUnknownDomain warns, since a misspelt domain switches every limit off.
func (s *Server) noteUnknownDomain(domain string) {
	s.unknownDomain.Add(1)
	s.domainWarnings.Do(func() {
		s.options.Logger.Warn("a request names a domain that has no rules, so it is admitted", "domain", fmt.Sprintf("%.100s", domain))
	})
}

var (
	descriptorsDesc = describe("descriptors_total", "Descriptors that met a limit, by its answer.", "domain", "limit", "answer")
	nearLimitDesc   = describe("near_limit_total", "Descriptors that passed with over 80% of their limit spent.", "domain", "limit")
	invalidDesc     = describe("invalid_requests_total", "Requests that reached no rule.", "reason")
	refusedDesc     = describe("refused_connections_total", "Connections from peers that are not allowed.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sluice_ratelimit_"+name, help, labels, nil)
}

// Collector returns the server's Prometheus metrics. Their labels come from the
// rules alone, never from a request.
func (s *Server) Collector() prometheus.Collector { return collector{s} }

type collector struct{ server *Server }

func (c collector) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, descs) }

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	s := c.server
	count := func(desc *prometheus.Desc, n int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	countLimit := func(domain, name string, answers *broker.Answers, nearLimit int64, overLimit string) {
		count(descriptorsDesc, answers.Granted.Load(), domain, name, "ok")
		count(descriptorsDesc, answers.Blocked.Load(), domain, name, overLimit)
		count(nearLimitDesc, nearLimit, domain, name)
	}
	count(invalidDesc, s.invalid.Load(), "bad_request")
	count(invalidDesc, s.unknownDomain.Load(), "unknown_domain")
	count(refusedDesc, s.refused.Load())
	countLimit("", overrideName, &s.overrides.answers, s.overrides.nearLimit.Load(), "over_limit")
	for _, l := range s.rules.Load().limits {
		overLimit := "over_limit"
		if l.Mode == core.Shadow || s.options.Shadow {
			overLimit = "shadow"
		}
		countLimit(strings.ToValidUTF8(l.Shared.Resource, "\uFFFD"), l.label(), l.Answers, l.nearLimit.Load(), overLimit)
	}
}

// label tells a limit from the others of its domain.
func (l *limit) label() string {
	if r, ok := l.Rule.Rule.(core.EnvoyRule); ok {
		return r.Match()
	}
	q := l.quota
	label := fmt.Sprintf("quota per %s by %q when %q %s", q.Per, q.By, q.When, q.TimeZone)
	if q.Mode == core.Shadow {
		label += " shadow"
	}
	return strings.TrimSpace(label)
}
