package ledger_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/internal/testserver"
)

var hourly = ledger.Window{Width: 6 * time.Minute, Buckets: 10, Limit: 100}

func TestLostCounterIsPutBackOnce(t *testing.T) {
	r, now := newRig(t), start
	ask := func(known ledger.Counter, need int64) ledger.Reply {
		now += ms
		return r.exchange(now, ledger.Request{Key: "k", Window: hourly, Need: need, Known: known})
	}
	early := ask(ledger.Counter{}, 30).Counter
	late := ask(ledger.Counter{}, 40).Counter
	assert.False(t, ask(early, 0).Restored, "nothing is lost yet")

	require.NoError(t, r.Client.Del(t.Context(), "k").Err())
	assert.Equal(t, int64(95), ask(ledger.Counter{}, 5).Room[0], "an instance that knew nothing")
	assert.Equal(t, int64(65), ask(early, 0).Room[0])
	assert.Equal(t, int64(25), ask(late, 0).Room[0], "only what the first did not know")
	again := ask(late, 0)
	assert.Equal(t, int64(25), again.Room[0])
	assert.False(t, again.Restored)

	r.exchange(now, ledger.Request{Key: "k", Window: hourly, Clear: true})
	assert.Equal(t, int64(100), ask(again.Counter, 0).Room[0], "a cleared counter is not a lost one")
}

func TestBurstComesBackOnlyAtTheSteadyRate(t *testing.T) {
	r := newRig(t)
	window := ledger.Window{Width: 100 * ms, Buckets: 10, Limit: 15, Burst: 5}
	var total int64
	for at := time.Duration(0); at <= 10*time.Second; at += 100 * ms {
		total += r.exchange(start+at, ledger.Request{Key: "k", Window: window, Need: 99}).Granted
		require.LessOrEqual(t, total, 15+int64(at/(100*ms)), "at %v", at)
		if at%time.Second == 0 {
			require.Equal(t, 15+int64(at/(100*ms)), total, "at %v", at)
		}
	}
	assert.Equal(t, int64(15), r.exchange(start+13*time.Second, ledger.Request{Key: "k", Window: window, Need: 99}).Granted)
}

// The script in testdata is the one that the first release runs.
func TestFirstReleaseSharesTheCounter(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	defer client.Close()
	source, err := os.ReadFile("testdata/exchange_v1.lua")
	require.NoError(t, err)
	old := func(need int64) int64 {
		reply, err := client.Eval(t.Context(), string(source), []string{"k"}, hourly.Width.Milliseconds(), 10, 100, need, 1, 0, 5_040_000).Int64Slice()
		require.NoError(t, err)
		return reply[1]
	}
	var known ledger.Counter
	current := func(need int64) int64 {
		replies, err := (&ledger.Redis{Client: client}).Exchange(t.Context(), 0, []ledger.Request{{Key: "k", Window: hourly, Need: need, Least: 1, Known: known}})
		require.NoError(t, err)
		known = replies[0].Counter
		return replies[0].Granted
	}

	for _, turns := range [][2]func(int64) int64{{old, current}, {current, old}} {
		var granted int64
		for i := range 20 {
			granted += turns[i%2](7)
		}
		assert.Equal(t, int64(100), granted)
		require.NoError(t, client.Del(t.Context(), "k").Err())
		known = ledger.Counter{}
	}
}

func TestBatchIsOneScriptAndOneCommandForEachNewValue(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	defer client.Close()
	r, window := &ledger.Redis{Client: client}, hourly
	r.Check(t.Context())
	window.Quota = true
	requests := make([]ledger.Request, 100)
	for i := range requests {
		key, _ := ledger.QuotaKey("rule", fmt.Append(nil, i))
		requests[i] = ledger.Request{Key: key, Window: window, Need: int64(1 + i/40)}
	}
	require.NoError(t, client.ConfigResetStat(t.Context()).Err())
	replies, err := r.Exchange(t.Context(), 0, requests)
	require.NoError(t, err)

	stats := client.Info(t.Context(), "commandstats").Val()
	assert.Contains(t, stats, "cmdstat_eval:calls=1,")
	assert.Contains(t, stats, "cmdstat_set:calls=100,")
	assert.NotContains(t, stats, "cmdstat_get:")
	for i, reply := range replies {
		assert.Equal(t, 100-requests[i].Need, reply.Room[0])
		assert.InDelta(t, time.Hour, client.PTTL(t.Context(), requests[i].Key).Val(), float64(window.Width))
	}
}
