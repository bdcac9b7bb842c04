package cluster_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

// A wrongClock runs ahead of the machine's.
type wrongClock struct {
	core.Clock
	ahead time.Duration
}

func (c wrongClock) Now() time.Time { return time.Now().Add(c.ahead) }

func TestEnginesShareARule(t *testing.T) {
	t.Parallel()
	url := urlOf(testserver.Redis(t))
	engines := make([]*core.Engine, 2)
	for i := range engines {
		clock := wrongClock{ahead: time.Duration(i) * 5 * time.Minute}
		engines[i] = core.New(core.WithCluster(open(t, url)), core.WithClock(clock), core.WithLogger(patient.Logger))
		defer engines[i].Close()
	}
	passed := func(tokens float64) (n int) {
		for _, e := range engines {
			require.NoError(t, e.Load("test", core.Rules{Flow: []core.FlowRule{holding(1, tokens)}}))
		}
		for i := range 100 {
			entry, err := engines[i%2].Enter(t.Context(), "createOrder")
			if entry.Exit(nil); !errors.Is(err, core.ErrBlocked) {
				n++
			}
		}
		return n
	}
	assert.Equal(t, 29, passed(29))
	assert.Equal(t, 11, passed(40), "a changed threshold keeps the count")
	assert.Zero(t, passed(10))
}

func TestCountersAreApart(t *testing.T) {
	t.Parallel()
	url := urlOf(testserver.Redis(t))
	c := open(t, url)
	assert.Equal(t, 5, passes(t, c.Flow(holding(1, 5)), 9))
	assert.Equal(t, 5, passes(t, c.Flow(holding(2, 5)), 9), "another flowId")
	assert.Equal(t, 5, passes(t, c.Param(core.ParamFlowRule{Count: 0.05, Cluster: long(1)}), 9, core.ValueOf(1)), "another kind")
	assert.Equal(t, 5, passes(t, openWith(t, url, "orders:flow:1}", patient).Flow(holding(1, 5)), 9), "another namespace")
	assert.Zero(t, passes(t, open(t, url).Flow(holding(1, 5)), 9), "another instance")
}

func TestTakeWeighsCallsAndSaysWhatRemains(t *testing.T) {
	t.Parallel()
	b := open(t, urlOf(testserver.Redis(t))).Flow(holding(1, 10))
	_, decided := b.TryTake(1, nil)
	assert.False(t, decided, "only Redis can tell")

	for _, step := range []struct {
		n    int64
		want core.Grant
	}{
		{1 << 62, core.Grant{}},
		{6, core.Grant{OK: true, Remaining: 4}},
		{5, core.Grant{Remaining: 4}},
		{0, core.Grant{OK: true}},
		{3, core.Grant{OK: true, Remaining: 1}},
		{1, core.Grant{OK: true}},
		{1, core.Grant{}},
	} {
		assert.Equal(t, step.want, cluster.Verdict(b.Take(t.Context(), step.n, nil)), "taking %d", step.n)
	}
}

func TestLimitIsExactUnderConcurrency(t *testing.T) {
	t.Parallel()
	url := urlOf(testserver.Redis(t))
	clusters := []*cluster.Cluster{open(t, url), open(t, url), open(t, url)}
	for flowID, limit := range []int64{1, 100, 5000, 300_000} {
		var passed atomic.Int64
		var callers sync.WaitGroup
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		for _, c := range clusters {
			b := c.Flow(holding(int64(flowID+1), float64(limit)))
			for range 4 {
				callers.Go(func() {
					// Go on past the limit. All but a reserve for quiet instances must be used.
					for extra := 0; extra < 2000 && ctx.Err() == nil; {
						if b.Take(t.Context(), 1, nil).OK {
							passed.Add(1)
						} else if passed.Load() >= limit-limit/200 {
							extra++
						}
					}
				})
			}
		}
		callers.Wait()
		require.NoError(t, ctx.Err(), "%d of %d passed", passed.Load(), limit)
		cancel()
		assert.LessOrEqual(t, passed.Load(), limit)
	}
}

func TestAverageThresholdFollowsTheFleet(t *testing.T) {
	t.Parallel()
	url := urlOf(testserver.Redis(t))
	first, second := open(t, url), open(t, url)
	allowed := func(flowID int64) int {
		rule := holding(flowID, 10)
		rule.Cluster.Global = false
		return passes(t, first.Flow(rule), 100)
	}

	awaitFleet(t, 2, first, second)
	assert.Equal(t, 20, allowed(1))

	second.SetMembers(5)
	assert.Equal(t, 6, second.Health().FleetSize, "its own members count at once")
	awaitFleet(t, 6, first)
	assert.Equal(t, 60, allowed(2))

	second.SetMembers(0)
	awaitFleet(t, 1, first, second)
	assert.Equal(t, 10, allowed(3))

	second.SetMembers(1)
	awaitFleet(t, 2, first)
	require.NoError(t, second.Close())
	assert.Equal(t, 2, open(t, url).Health().FleetSize, "Close leaves the fleet at once")
}

func TestHotValues(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	rule := core.ParamFlowRule{Count: 0.03, Cluster: long(1), Capacity: 10, Exceptions: []core.ParamException{
		{Value: core.ValueOf("vip"), Count: 1},
		{Value: core.ValueOf("banned"), Count: 0},
	}}
	here, there := open(t, urlOf(server)).Param(rule), open(t, urlOf(server)).Param(rule)
	alice, bob, carol := core.ValueOf("alice@example.com"), core.ValueOf("bob"), core.ValueOf("carol")

	assert.Equal(t, 2, passes(t, here, 2, alice))
	assert.Equal(t, 1, passes(t, there, 9, alice))
	assert.Equal(t, 100, passes(t, here, 150, core.ValueOf("vip")))
	assert.Zero(t, passes(t, here, 9, core.ValueOf("banned")))
	assert.Equal(t, 9, passes(t, here, 9), "a call without values")

	assert.Equal(t, 3, passes(t, here, 9, core.ValueOf(7)))
	assert.Zero(t, passes(t, there, 9, core.ValueOf(int8(7))))
	assert.Equal(t, 3, passes(t, here, 9, core.ValueOf("7")))
	assert.Equal(t, 3, passes(t, here, 9, carol, carol), "equal values count once")

	assert.Equal(t, 1, passes(t, here, 1, slices.Repeat([]core.Value{core.ValueOf(true)}, 512)...))
	assert.Zero(t, passes(t, here, 1, slices.Repeat([]core.Value{core.ValueOf(true)}, 513)...))

	assert.Zero(t, passes(t, here, 9, bob, alice))
	var forBob int
	eventually(t, "a refused call to spend nothing", func() bool { forBob += passes(t, here, 1, bob); return forBob == 3 })

	for i := range 100 {
		assert.Equal(t, 1, passes(t, here, 1, core.ValueOf(strings.Repeat("x", 1000)+strconv.Itoa(i))))
	}
	assert.Zero(t, passes(t, here, 9, alice), "a flood of values loses no count")

	client := clientOf(t, server)
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.Greater(t, len(keys), 100)
	for _, key := range keys {
		assert.Regexp(t, `probe|^sluice:v1:\{orders:(fleet\}|param:1\}:[0-9a-f]{32})$`, key)
		assert.NotEqual(t, time.Duration(-1), client.PTTL(t.Context(), key).Val(), "%s never expires", key)
	}
}

func TestLeasesGoBack(t *testing.T) {
	t.Parallel()
	url := urlOf(testserver.Redis(t))
	for name, stop := range map[string]func(*cluster.Cluster, *cluster.Budget){
		"when calls stop": func(*cluster.Cluster, *cluster.Budget) {},
		"on Release":      func(_ *cluster.Cluster, b *cluster.Budget) { b.Release() },
		"on Close":        func(c *cluster.Cluster, _ *cluster.Budget) { require.NoError(t, c.Close()) },
	} {
		c := openWith(t, url, name, patient)
		b := c.Flow(holding(1, 1e6))
		require.Equal(t, 20_000, passes(t, b, 20_000))
		assert.Less(t, c.Health().RoundTrips, int64(1000), "the calls should have come from leases")
		stop(c, b)

		other := openWith(t, url, name, patient)
		take := func(n int64) bool { return other.Flow(holding(1, 1e6)).Take(t.Context(), n, nil).OK }
		eventually(t, name, func() bool { return take(1e6 - 20_000) })
		assert.False(t, take(1), name)
	}
}

func TestCallThatStopsWaitingSpendsNothing(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	c := open(t, "redis://"+proxy.Addr)
	b := c.Flow(holding(1, 1))

	proxy.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.Equal(t, core.Grant{}, b.Take(ctx, 1, nil))
	assert.True(t, c.Health().Connected, "the caller's deadline says nothing of Redis")

	proxy.Heal()
	eventually(t, "the token to come back", func() bool { return b.Take(t.Context(), 1, nil).OK })
}
