package cluster_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

// patient keeps a busy machine from looking like an outage.
var patient = cluster.Options{Timeout: 10 * time.Second, NoState: true, Logger: slog.New(slog.DiscardHandler)}

func open(t *testing.T, url string) *cluster.Cluster { return openWith(t, url, "orders", patient) }

func openWith(t *testing.T, url, namespace string, opts cluster.Options) *cluster.Cluster {
	t.Helper()
	c, err := cluster.OpenWith(t.Context(), url, namespace, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func urlOf(servers ...*testserver.Server) string {
	return "redis://" + strings.Join(testserver.Addrs(servers), ",")
}

func clientOf(t *testing.T, s *testserver.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Password: s.Password, TLSConfig: s.TLS.ClientConfig()})
	t.Cleanup(func() { client.Close() })
	return client
}

// long is a window that no test outlasts. It holds 100 times a rule's count.
func long(flowID int64) core.ClusterConfig {
	return core.ClusterConfig{FlowID: flowID, Global: true, Window: 100 * time.Second, SampleCount: 2}
}

// holding returns a rule whose long window holds so many tokens.
func holding(flowID int64, tokens float64) core.FlowRule {
	return core.FlowRule{Resource: "createOrder", Count: tokens / 100, ClusterMode: true, Cluster: long(flowID)}
}

// passes makes calls one after another and counts those that pass.
func passes(t *testing.T, b *cluster.Budget, calls int, values ...core.Value) (passed int) {
	for range calls {
		if b.Take(t.Context(), 1, values).OK {
			passed++
		}
	}
	return passed
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 5*time.Millisecond, what)
}

func awaitFleet(t *testing.T, size int, clusters ...*cluster.Cluster) {
	t.Helper()
	for _, c := range clusters {
		eventually(t, "the fleet's size", func() bool { h := c.Health(); return h.Connected && h.FleetSize == size })
	}
}
