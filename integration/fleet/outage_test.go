package fleet

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/fleettest"
	"github.com/sluice/sluice/internal/testserver"
)

const outageLength = 3 * time.Second

// A fault starts a Redis. It returns its URL, a function that breaks it, and one
// that returns once it serves again, with the last time at which it surely didn't.
type fault func(t *testing.T) (url string, begin func(), end func() time.Duration)

func killed(t *testing.T) (string, func(), func() time.Duration) {
	s := testserver.Redis(t)
	return "redis://" + s.Addr, s.Kill, repairLater(s.Start)
}

func frozen(t *testing.T) (string, func(), func() time.Duration) {
	s := testserver.Redis(t)
	return "redis://" + s.Addr, s.Freeze, repairLater(s.Thaw)
}

func repairLater(repair func()) func() time.Duration {
	return func() time.Duration {
		time.Sleep(outageLength)
		downUntil := redisClock()
		repair()
		return downUntil
	}
}

func flushed(t *testing.T) (string, func(), func() time.Duration) {
	s := testserver.Redis(t)
	client := clientOf(t, s)
	flush := func() { require.NoError(t, client.FlushAll(t.Context()).Err()) }
	return "redis://" + s.Addr, flush, func() time.Duration { return 0 }
}

func failedOver(breakMaster func(*testserver.Server)) fault {
	return func(t *testing.T) (string, func(), func() time.Duration) {
		g := testserver.RedisSentinel(t)
		url := "redis://" + g.Sentinel.Addr + "?master_name=" + testserver.SentinelMaster
		return url, func() { breakMaster(g.Master) }, func() time.Duration { return awaitPromotion(t, g.Replica) }
	}
}

// clusterFailedOver freezes a master that has a replica and nearly every slot.
// Two more masters have one slot each, so that they can vote.
func clusterFailedOver(t *testing.T) (string, func(), func() time.Duration) {
	nodes := make([]*testserver.Server, 4)
	clients := make([]*redis.Client, len(nodes))
	for i := range nodes {
		_, busPort, _ := strings.Cut(testserver.FreeAddr(t), ":")
		nodes[i] = testserver.Redis(t, testserver.WithArgs("--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-node-timeout", "1500"))
		clients[i] = clientOf(t, nodes[i])
		host, port, _ := strings.Cut(nodes[i].Addr, ":")
		for _, earlier := range clients[:i] {
			require.NoError(t, earlier.Do(t.Context(), "CLUSTER", "MEET", host, port, busPort).Err())
		}
	}
	for i, slots := range [][2]int{{2, 16383}, {0, 0}, {1, 1}} {
		require.NoError(t, clients[i].ClusterAddSlotsRange(t.Context(), slots[0], slots[1]).Err())
	}
	master := clients[0].ClusterMyID(t.Context()).Val()
	await(t, func() bool { return clients[3].ClusterReplicate(t.Context(), master).Err() == nil })
	await(t, func() bool { return strings.Contains(clients[3].Info(t.Context()).Val(), "master_link_status:up") })
	for _, client := range clients {
		await(t, func() bool {
			return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") &&
				strings.Contains(client.ClusterNodes(t.Context()).Val(), "slave "+master)
		})
	}
	url := "redis://" + strings.Join(testserver.Addrs(nodes), ",") + "?cluster=true"
	return url, nodes[0].Freeze, func() time.Duration { return awaitPromotion(t, nodes[3]) }
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 10*time.Millisecond)
}

func clientOf(t *testing.T, s *testserver.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { client.Close() })
	return client
}

// awaitPromotion returns the last time at which the replica was still one.
func awaitPromotion(t *testing.T, replica *testserver.Server) (downUntil time.Duration) {
	client := clientOf(t, replica)
	await(t, func() bool {
		asked := redisClock()
		info := client.Info(t.Context(), "replication").Val()
		if strings.Contains(info, "role:slave") {
			downUntil = asked
		}
		return strings.Contains(info, "role:master")
	})
	return downUntil
}

func TestOutages(t *testing.T) {
	for name, start := range map[string]fault{
		"killed":                   killed,
		"frozen":                   frozen,
		"flushed":                  flushed,
		"Sentinel's master killed": failedOver((*testserver.Server).Kill),
		"Sentinel's master frozen": failedOver((*testserver.Server).Freeze),
		"Cluster's master frozen":  clusterFailedOver,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judgeService(t, func() (runs []fleettest.Run, missed error) {
				t.Run("attempt", func(t *testing.T) { runs, missed = rideOut(t, start) })
				if t.Failed() {
					t.FailNow()
				} else if runs == nil {
					t.SkipNow()
				}
				return runs, missed
			})
		})
	}
}

func rideOut(t *testing.T, start fault) (runs []fleettest.Run, missed error) {
	url, begin, end := start(t)
	first, finish := startFleet(t, url, 3, 0).begin(fleettest.Patterns[0], 11*time.Second, 10, 1000)

	const bucket = 100 * time.Millisecond
	time.Sleep(first + 1200*time.Millisecond - redisClock())
	begin()
	outage := fleettest.Outage{From: redisClock().Truncate(bucket)}
	outage.To = max(outage.From, end().Truncate(bucket))

	runs, _ = finish()
	for _, run := range runs {
		t.Logf("%s; in the outage of %v the fullest window held %d; sharing resumed after %v", describe(run),
			outage.To-outage.From, run.Fullest(outage.From+3*bucket, outage.To), run.Resumed(outage))
		requireSharedLimit(t, run, 2)
		if stallOf(runs) <= hopeless { // else a stall may itself have been an outage
			require.NoError(t, run.CheckOutageLimits(outage))
		}
		missed = errors.Join(missed, run.CheckOutageLimits(outage), run.CheckOutageService(outage))
	}
	return runs, missed
}
