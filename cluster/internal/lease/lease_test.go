package lease

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

const ms = time.Millisecond

func TestClockBoundsHoldTheTrueTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	redis := func(local time.Duration) time.Duration { return time.Hour + local + local/5000 } // it runs fast
	var c Clock
	var now time.Duration
	for range 1000 {
		sent := now + time.Duration(random.IntN(100))*ms
		read := sent + time.Duration(random.IntN(20))*ms
		now = read + time.Duration(random.IntN(20))*ms
		require.False(t, c.Sample(sent, now, redis(read)))
		require.True(t, now+c.low <= redis(now) && redis(now) <= now+c.high)
	}
	assert.Less(t, c.spread(), 5*ms, "the quickest trips should narrow the bounds")
	assert.True(t, c.Sample(now, now+ms, redis(now)-time.Second))
}

// The reply below takes 20 ms, so Redis's clock is up to 20 ms ahead of ours.
func TestTokensSpentAtTheEdgeOfABucketAreNotCleared(t *testing.T) {
	a := Account{Window: ledger.Window{Width: 100 * ms, Buckets: 10, Limit: 1000}}
	a.Start(0)
	a.Apply(20*ms, new(a.Request(0, TopUp, 0, 0)), &ledger.Reply{Now: 1020 * ms, Leased: [3]int64{10, 0, 0}})

	require.Equal(t, Spent, a.Check(50*ms, 3))
	assert.True(t, a.Spend(50*ms, 3).OnTime)
	require.Equal(t, Spent, a.Check(85*ms, 2))
	assert.False(t, a.Spend(85*ms, 2).OnTime)
	assert.Equal(t, Refused, a.Check(101*ms, 1), "the lease dies with its bucket")
	assert.Equal(t, Unknown, a.Check(time.Second, 1), "and a refusal goes stale")

	assert.Equal(t, []ledger.Entry{{Bucket: 10, Unused: 5, Cleared: 8}}, a.Request(time.Second, Renew, 0, 0).Entries)
	assert.Empty(t, a.Request(time.Second, Renew, 0, 0).Entries, "nothing is given back twice")
}

func TestDemandFollowsAChangeWithinAPeriod(t *testing.T) {
	var d demand
	var now time.Duration
	for _, calls := range []int64{100, 100, 5000, 5000, 0} {
		now += 100 * ms
		d.calls, d.tokens = calls, 3*calls
		d.update(now, 100*ms)
		mean, _ := d.forecast(100 * ms)
		assert.InDelta(t, 3*calls, mean, 0.06*3*5000)
	}
}
