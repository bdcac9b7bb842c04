package cluster_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

func quotaBudget(c *cluster.Cluster, limit int64, per core.Period) *cluster.Budget {
	shared, _ := core.SharedLimitOf(core.QuotaRule{Resource: "r", Limit: limit, Per: per, By: []core.Selector{"origin"}})
	return c.Budget(shared)
}

func TestOpenRefusesARedisThatCannotRunTheScripts(t *testing.T) {
	t.Parallel()
	restricted := testserver.Redis(t)
	require.NoError(t, clientOf(t, restricted).Do(t.Context(), "ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-time").Err())
	for name, url := range map[string]string{
		"an ACL without TIME": "redis://app:pw@" + restricted.Addr,
		"TIME disabled":       urlOf(testserver.Redis(t, testserver.WithArgs("--rename-command", "TIME", ""))),
		"Redis 4": "redis://" + impersonate(t, map[string]string{
			"hello":   "-ERR unknown command 'hello'",
			"evalsha": "-ERR Error running script (call to f_0): @user_script:13: @user_script: 13: Write commands not allowed after non deterministic commands.",
		}),
		"Twemproxy": "redis://" + impersonate(t, map[string]string{"ping": "+PONG"}),
	} {
		_, err := cluster.OpenWith(t.Context(), url, "orders", patient)
		assert.ErrorContains(t, err, "Redis 5 or later", name)
	}

	for name, replies := range map[string]map[string]string{
		"a load balancer with nothing behind it": nil,
		"a Redis that is loading":                {"hello": "-ERR unknown command 'hello'", "evalsha": "-LOADING Redis is loading the dataset in memory"},
	} {
		assert.False(t, open(t, "redis://"+impersonate(t, replies)).Health().Connected, name)
	}
}

// impersonate stands in for servers that the tests can't install. It gives each
// command its reply, and hangs up on any other.
func impersonate(t *testing.T, replies map[string]string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				for in := bufio.NewScanner(conn); in.Scan(); {
					if strings.HasPrefix(in.Text(), "*") && in.Scan() && in.Scan() {
						reply, known := replies[strings.ToLower(in.Text())]
						if !known {
							return
						}
						fmt.Fprint(conn, reply, "\r\n")
					}
				}
			})
		}
	})
	return listener.Addr().String()
}

func TestEvictedCounterIsNotGrantedAgain(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, testserver.WithArgs("--maxmemory", "4mb", "--maxmemory-policy", "allkeys-random"))
	client, clusters := clientOf(t, server), []*cluster.Cluster{open(t, urlOf(server)), open(t, urlOf(server))}
	budgets := []*cluster.Budget{quotaBudget(clusters[0], 100, core.PerHour), quotaBudget(clusters[1], 100, core.PerHour)}
	filler, passed := strings.Repeat("x", 20_000), 0
	for round := range 8 {
		for i := range 30 {
			passed += passes(t, budgets[i%2], 1, core.ValueOf("ann"))
		}
		for i := range 600 {
			client.Set(t.Context(), fmt.Sprint("filler", round, i), filler, 0)
		}
	}
	assert.InDelta(t, 100, passed, 2)
	assert.Positive(t, clusters[0].Health().Restored+clusters[1].Health().Restored)
}

func TestQuotaSpreadsOverARedisCluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)
	url := urlOf(nodes...) + "?cluster=true"
	first, second := quotaBudget(open(t, url), 3, core.PerYear), quotaBudget(open(t, url), 3, core.PerYear)
	const users = 900
	for _, step := range []struct {
		budget *cluster.Budget
		n      int64
		want   bool
	}{{first, 2, true}, {second, 2, false}, {second, 1, true}, {first, 1, false}} {
		pending := make([]cluster.Pending, users)
		for i := range pending {
			pending[i] = step.budget.Begin(step.n, []core.Value{core.ValueOf(fmt.Sprint("user", i))})
		}
		for _, p := range pending {
			grant := p.Wait(t.Context())
			require.Equal(t, step.want, grant.OK)
			require.False(t, grant.Fallback)
		}
	}
	for _, node := range nodes {
		client := clientOf(t, node)
		keys := client.Keys(t.Context(), "sluice:q1:*}????????????????").Val()
		assert.InDelta(t, users/3, len(keys), users/8)
		assert.Positive(t, client.TTL(t.Context(), keys[0]).Val())
	}
}

func TestEnginesShareCallsInFlightAndCallers(t *testing.T) {
	t.Parallel()
	url := urlOf(testserver.Redis(t))
	crawler := holding(2, 2)
	crawler.LimitApp = "crawler"
	rules := core.Rules{Flow: []core.FlowRule{crawler, {
		Resource: "export", Grade: core.InFlight, Count: 3, ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 1, Global: true},
	}}}
	engines := make([]*core.Engine, 2)
	for i := range engines {
		engines[i] = core.New(core.WithCluster(open(t, url)), core.WithLogger(patient.Logger))
		defer engines[i].Close()
		require.NoError(t, engines[i].Load("test", rules))
	}
	enter := func(resource string, options ...core.CallOption) (entries []core.Entry) {
		for i := range 6 {
			if entry, err := engines[i%2].Enter(t.Context(), resource, options...); err == nil {
				entries = append(entries, entry)
			}
		}
		return entries
	}
	assert.Len(t, enter("createOrder", core.WithOrigin("crawler")), 2)
	assert.Len(t, enter("createOrder", core.WithOrigin("shop")), 6)

	exports := enter("export")
	require.Len(t, exports, 3)
	exports[0].Exit(nil)
	eventually(t, "the place to come back", func() bool { _, err := engines[1].Enter(t.Context(), "export"); return err == nil })
	assert.Empty(t, enter("export"))
}
