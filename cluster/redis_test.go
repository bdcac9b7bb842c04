package cluster_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

// secureURL has the password and the TLS files of the first server.
func secureURL(query url.Values, servers ...*testserver.Server) string {
	s := servers[0]
	query.Set("ca_file", s.TLS.CAFile)
	query.Set("cert_file", s.TLS.CertFile)
	query.Set("key_file", s.TLS.KeyFile)
	return fmt.Sprintf("rediss://%s@%s?%s", url.UserPassword(s.User, s.Password), strings.Join(testserver.Addrs(servers), ","), query.Encode())
}

func requireShared(t *testing.T, a, b *cluster.Cluster, flowID int64) {
	t.Helper()
	awaitFleet(t, 2, a, b)
	require.Equal(t, 6, passes(t, a.Flow(holding(flowID, 10)), 6))
	require.Equal(t, 4, passes(t, b.Flow(holding(flowID, 10)), 20))
}

func TestEveryKindOfRedisWithAuthAndTLS(t *testing.T) {
	t.Parallel()
	secure := []testserver.Option{testserver.WithAuth(), testserver.WithMutualTLS()}
	for name, start := range map[string]func(*testing.T) string{
		"single": func(t *testing.T) string { return secureURL(url.Values{}, testserver.Redis(t, secure...)) },
		"sentinel": func(t *testing.T) string {
			return secureURL(url.Values{"master_name": {testserver.SentinelMaster}}, testserver.RedisSentinel(t, secure...).Sentinel)
		},
		"cluster": func(t *testing.T) string {
			return secureURL(url.Values{"cluster": {"true"}}, testserver.RedisCluster(t, secure...)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			good := start(t)
			requireShared(t, open(t, good), open(t, good), 1)

			_, err := cluster.OpenWith(t.Context(), strings.Replace(good, "@", "hunter2@", 1), "orders", patient)
			require.ErrorContains(t, err, "WRONGPASS")
			assert.NotContains(t, err.Error(), "hunter2")

			stranger := good + "&ca_file=" + url.QueryEscape(testserver.NewCerts(t).CAFile)
			_, err = cluster.OpenWith(t.Context(), strings.Replace(stranger, "?ca_file=", "?client_name=", 1), "orders", patient)
			require.ErrorContains(t, err, "certificate")
		})
	}
}

func TestOpenRefusesWhatWaitingWillNotFix(t *testing.T) {
	t.Parallel()
	server, locked := testserver.Redis(t), testserver.Redis(t, testserver.WithAuth())
	require.NoError(t, clientOf(t, server).Do(t.Context(), "ACL", "SETUSER", "reader", "on", ">pw", "~*", "+@read", "+@connection").Err())
	for _, c := range []struct{ url, namespace, want string }{
		{urlOf(server), " ", "a namespace is required"},
		{urlOf(server), strings.Repeat("n", 257), "the most is 256"},
		{urlOf(server) + "/99", "orders", "DB index is out of range"},
		{urlOf(server) + "?cluster=true", "orders", "cluster support disabled"},
		{urlOf(locked), "orders", "NOAUTH"},
		{"redis://reader:pw@" + server.Addr, "orders", "NOPERM"},
	} {
		_, err := cluster.OpenWith(t.Context(), c.url, c.namespace, patient)
		assert.ErrorContains(t, err, c.want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := cluster.Open(ctx, urlOf(server), "orders")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestWrongKindOfServerIsNamed(t *testing.T) {
	t.Parallel()
	sentinel := urlOf(testserver.RedisSentinel(t).Sentinel)
	for _, url := range []string{sentinel, urlOf(testserver.Redis(t)) + "?master_name=main"} {
		_, err := cluster.OpenWith(t.Context(), url, "orders", patient)
		require.ErrorContains(t, err, "master_name", url)
		assert.NotContains(t, err.Error(), "with args", "Redis would quote those of AUTH too")
	}
	assert.ErrorContains(t, open(t, sentinel+"?master_name=typo").Health().Err, "no master of that name")
}

func TestBrokerIsNeverAMember(t *testing.T) {
	t.Parallel()
	server, opts := testserver.Redis(t), patient
	opts.Broker = true
	broker := openWith(t, urlOf(server), "orders", opts)
	assert.Zero(t, broker.Health().FleetSize)
	assert.Zero(t, clientOf(t, server).ZCard(t.Context(), "sluice:v1:{orders:fleet}").Val())

	broker.SetMembers(2)
	awaitFleet(t, 3, open(t, urlOf(server)), broker)
}

// These are the rights that the manual lists.
func TestLeastRights(t *testing.T) {
	t.Parallel()
	const rights = "~sluice:* +eval +evalsha +time +get +set +zadd +zrem +zremrangebyscore +zremrangebyrank +zcard +zcount +pexpire"
	for _, c := range []struct {
		servers      []*testserver.Server
		suffix, more string
	}{
		{[]*testserver.Server{testserver.Redis(t)}, "/2", "+select"},
		{testserver.RedisCluster(t), "?cluster=true", "+cluster|slots +command"},
	} {
		command := []any{"ACL", "SETUSER", "sluice", "on", ">pw"}
		for right := range strings.FieldsSeq(rights + " " + c.more) {
			command = append(command, right)
		}
		for _, server := range c.servers {
			require.NoError(t, clientOf(t, server).Do(t.Context(), command...).Err())
		}
		url := "redis://sluice:pw@" + c.servers[0].Addr + c.suffix
		requireShared(t, open(t, url), open(t, url), 1)
	}
}

func TestCallersOwnClient(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	client := clientOf(t, server)
	c, err := cluster.New(t.Context(), client, "orders", patient)
	require.NoError(t, err)
	requireShared(t, c, open(t, urlOf(server)), 1)

	require.NoError(t, client.ScriptFlush(t.Context()).Err())
	assert.Equal(t, core.Grant{OK: true, Remaining: 9}, cluster.Verdict(c.Flow(holding(2, 10)).Take(t.Context(), 1, nil)), "after Redis forgot the script")

	require.NoError(t, c.Close())
	require.NoError(t, c.Close())
	assert.NoError(t, client.Ping(t.Context()).Err(), "the client is still the caller's")

	deaf := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}})
	defer deaf.Close()
	_, err = cluster.New(t.Context(), deaf, "orders", patient)
	assert.ErrorContains(t, err, "ContextTimeoutEnabled")
}

func TestStartWhileRedisIsUnreachable(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	server.Kill()
	opts := patient
	opts.FleetSize = 4
	c := openWith(t, urlOf(server), "orders", opts)
	b := c.Flow(holding(1, 100))

	assert.ErrorContains(t, c.Health().Err, "connection refused")
	assert.Equal(t, 25, passes(t, b, 200), "the share of the configured size")

	server.Start()
	awaitFleet(t, 1, c)
	assert.Equal(t, 75, passes(t, b, 200), "what it spent alone has been reported")
}

// When an address moves to another host, the old connections just go silent.
func TestSilentConnectionsAreDroppedTogether(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	old := testserver.NewProxy(t, server.Addr)
	var addr atomic.Pointer[string]
	addr.Store(&old.Addr)
	client := redis.NewClient(&redis.Options{
		PoolSize: 16, MinIdleConns: 16, PoolFIFO: true, PipelinePoolSize: -1, MaxRetries: -1,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *addr.Load())
		},
	})
	defer client.Close()
	eventually(t, "a full pool", func() bool { return old.Connections() == 16 })
	c, err := cluster.New(t.Context(), client, "orders", cluster.Options{Timeout: 300 * time.Millisecond, NoState: true, Logger: patient.Logger})
	require.NoError(t, err)
	defer c.Close()
	awaitFleet(t, 1, c)

	addr.Store(&server.Addr)
	old.Freeze()
	eventually(t, "the outage", func() bool { return !c.Health().Connected })
	began := time.Now()
	awaitFleet(t, 1, c)
	assert.Less(t, time.Since(began), 7*time.Second, "one by one they would take over 9 s")
	b := c.Flow(holding(1, 1e6))
	eventually(t, "a shared verdict", func() bool { grant := b.Take(t.Context(), 1, nil); return grant.OK && !grant.Fallback })
}

func TestRedisThatCannotWriteIsAnOutage(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	c, client := open(t, urlOf(server)), clientOf(t, server)
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	assert.True(t, c.Flow(holding(1, 10)).Take(t.Context(), 1, nil).Fallback)
	eventually(t, "the outage", func() bool { return !c.Health().Connected })
	since, trips := c.Health().Since, c.Health().RoundTrips
	eventually(t, "some probes", func() bool { return c.Health().RoundTrips > trips+3 })
	assert.ErrorContains(t, c.Health().Err, "OOM")
	assert.Equal(t, since, c.Health().Since, "probes must fail as requests do")

	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	awaitFleet(t, 1, c)
}

func TestRedisClusterSpreadsRulesAndLosesOnlyANodesOwn(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t, testserver.WithArgs("--cluster-require-full-coverage", "no"))
	for _, node := range nodes {
		_, err := cluster.OpenWith(t.Context(), urlOf(node), "orders", patient)
		require.ErrorContains(t, err, "add ?cluster=true")
	}

	opts := patient
	opts.Timeout = 500 * time.Millisecond
	c := openWith(t, urlOf(nodes...)+"?cluster=true", "orders", opts)
	budgets := map[string]*cluster.Budget{}
	for flowID := range int64(30) {
		b := c.Flow(holding(flowID+1, 100))
		budgets[fmt.Sprintf("sluice:v1:{orders:flow:%d}", flowID+1)] = b
		eventually(t, "a shared verdict", func() bool { return !b.Take(t.Context(), 1, nil).Fallback })
	}
	pair := []core.Value{core.ValueOf("a"), core.ValueOf("b")}
	assert.Equal(t, 3, passes(t, open(t, urlOf(nodes...)+"?cluster=true").Param(core.ParamFlowRule{Count: 0.03, Cluster: long(1)}), 9, pair...))

	keysOf := func(node *testserver.Server) []string { return clientOf(t, node).Keys(t.Context(), "*flow*}").Val() }
	for _, node := range nodes {
		for _, key := range keysOf(node) {
			eventually(t, "the rule's own link", func() bool { return budgets[key].Node() == node.Addr })
		}
	}
	for _, node := range nodes { // one of them also holds the fleet
		own := keysOf(node)
		require.NotEmpty(t, own)
		fallingBack := func() (keys []string) {
			for key, b := range budgets {
				if b.Take(t.Context(), 1, nil).Fallback {
					keys = append(keys, key)
				}
			}
			return keys
		}
		var lost []string
		var cause error
		for range 5 { // another node that stalls meanwhile is rightly lost too
			eventually(t, "every rule to be shared", func() bool { return c.Health().Connected && len(fallingBack()) == 0 })
			node.Freeze()
			lost, cause = fallingBack(), c.Health().Err
			node.Thaw()
			if len(lost) == len(own) && strings.Contains(fmt.Sprint(cause), node.Addr) {
				break
			}
		}
		assert.ElementsMatch(t, own, lost)
		assert.ErrorContains(t, cause, node.Addr)
	}
}
