package fleet

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

// calls tells an instance to load rules, and then to call once for each of some users.
type calls struct {
	Quota    int64 // a year, for each user
	InFlight int64 // if set, the limit on calls in flight; the calls then never end

	First, Step, Users int // every Step-th user, from First
	Times              int // for each
}

func (c *calls) make(engine *core.Engine) (int64, error) {
	rules := core.Rules{Quota: []core.QuotaRule{{Resource: "api", Limit: c.Quota, Per: core.PerYear, By: []core.Selector{"arg:0"}}}}
	if c.InFlight > 0 {
		rules = core.Rules{Flow: []core.FlowRule{{
			Resource: "api", Grade: core.InFlight, Count: float64(c.InFlight), ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 1, Global: true},
		}}}
	}
	if err := engine.Load("test", rules); err != nil {
		return 0, err
	}
	var next, passed atomic.Int64
	var callers sync.WaitGroup
	for range 128 {
		callers.Go(func() {
			for {
				user := c.First + c.Step*int(next.Add(1)-1)
				if user >= c.Users {
					return
				}
				for range c.Times {
					entry, err := engine.Enter(context.Background(), "api", core.WithArg("customer-"+strconv.Itoa(user)))
					if err == nil {
						passed.Add(1)
					}
					if c.InFlight == 0 {
						entry.Exit(nil)
					}
				}
			}
		})
	}
	callers.Wait()
	return passed.Load(), nil
}

// call has some instances make their calls at the same time, and returns how many passed.
func (f *fleet) call(orders map[int]calls) (passed int64) {
	for i, c := range orders {
		require.NoError(f.t, f.orders[i].Encode([]order{{Calls: &c}}))
	}
	for i := range orders {
		var r report
		require.NoError(f.t, f.report[i].Decode(&r))
		passed += r.Passed
	}
	return passed
}

func (f *fleet) awaitRedis() {
	f.send(nil)
	f.collect(nil)
}

func TestQuotaIsExactForManyUsers(t *testing.T) {
	users := 1_000_000
	if os.Getenv("CI") == "" {
		users = 30_000
		t.Log("with CI set, this test has 1,000,000 users")
	}
	for _, size := range []int{3, 8} {
		t.Run(fmt.Sprint(size, " instances"), func(t *testing.T) {
			if size == 3 && raceDetector {
				t.Skip("one size is enough for the race detector")
			} else if raceDetector {
				users = min(users, 30_000)
			}
			server := testserver.Redis(t)
			client := redis.NewClient(&redis.Options{Addr: server.Addr})
			defer client.Close()
			memory := func() float64 {
				used, err := strconv.ParseFloat(client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"), 64)
				require.NoError(t, err)
				return used
			}
			f := startFleet(t, "redis://"+server.Addr, size, time.Minute)
			f.awaitRedis()
			f.stop()
			before := memory()
			f.start()

			// Each user calls from two instances at once, and in each round from others.
			round := func(number int, quota int64) int64 {
				f.awaitRedis()
				var passed int64
				for first := range size {
					c := calls{Quota: quota, First: first, Step: size, Users: users, Times: 1}
					passed += f.call(map[int]calls{(first + number) % size: c, (first + number + 1) % size: c})
				}
				return passed
			}
			assert.Equal(t, int64(users), round(0, 1))
			assert.Equal(t, int64(users), round(1, 2), "after an edit")
			f.stop()
			each := (memory() - before) / float64(users)
			t.Logf("%.0f bytes of Redis for each of %d users", each, users)
			assert.LessOrEqual(t, each, 150.0)
			f.start()
			assert.Equal(t, int64(users), round(2, 3), "after a restart of every instance")
		})
	}
}

func TestLongWindowHoldsThroughFlushesOutagesAndRestarts(t *testing.T) {
	const size, quota = 3, 300
	server := testserver.Redis(t)
	f := startFleet(t, "redis://"+server.Addr, size, patient)
	f.awaitRedis()
	var passed int64
	offer := func(each int, quota int64) {
		for i := range size * each {
			passed += f.call(map[int]calls{i % size: {Quota: quota, Step: 1, Users: 1, Times: 1}})
		}
	}

	offer(20, quota)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	require.NoError(t, client.FlushAll(t.Context()).Err())
	offer(20, quota)

	server.Kill()
	offer(20, quota)
	offer(10, quota-1) // an edit
	f.stop()
	f.start()
	offer(15, quota)
	assert.Equal(t, int64(255), passed, "nothing is refused below the limit")

	server.Start() // empty
	offer(5, quota)
	f.awaitRedis()
	offer(100, quota)
	assert.InDelta(t, quota, passed, quota/50)
}

func TestKilledInstanceGivesItsPlacesBack(t *testing.T) {
	f := startFleet(t, "redis://"+testserver.Redis(t).Addr, 3, patient)
	f.awaitRedis()
	enter := func(instance, times int) int64 {
		return f.call(map[int]calls{instance: {InFlight: 20, Step: 1, Users: 1, Times: times}})
	}
	require.Equal(t, int64(12), enter(0, 12))
	require.Equal(t, int64(8), enter(1, 30))

	f.stops[1](true)
	killed := time.Now()
	var entered int64
	require.Eventually(t, func() bool { entered += enter(2, 30); return entered > 0 }, time.Minute, 20*time.Millisecond)
	t.Logf("the places came back after %v", time.Since(killed))
	assert.Equal(t, int64(8), entered+enter(2, 30), "the long calls of the first instance keep theirs")
}
