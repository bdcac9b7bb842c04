package cluster

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// setClock steps Redis's clock to a time, and lets the instances notice.
func (w *world) setClock(to time.Time) {
	w.change(func() { w.step = time.Duration(to.UnixNano()) - w.clock() - time.Second })
	for _, c := range w.clusters {
		burst(w.t, c.Flow(globalRule(1)), 1)
	}
	time.Sleep(time.Duration(to.UnixNano()) - w.clock() - w.step)
}

func TestQuotaFollowsTheCalendar(t *testing.T) {
	for _, c := range []struct {
		per              core.Period
		zone, start, end string
	}{
		{core.PerDay, "", "2027-01-31T00:00:00Z", "2027-02-01T00:00:00Z"},
		{core.PerDay, "America/New_York", "2027-03-14T00:00:00-05:00", "2027-03-15T00:00:00-04:00"},
		{core.PerDay, "America/New_York", "2027-11-07T00:00:00-04:00", "2027-11-08T00:00:00-05:00"},
		{core.PerDay, "America/Havana", "2027-03-14T01:00:00-04:00", "2027-03-15T00:00:00-04:00"}, // no midnight
		{core.PerDay, "Pacific/Auckland", "2027-04-04T00:00:00+13:00", "2027-04-05T00:00:00+12:00"},
		{core.PerDay, "Pacific/Kiritimati", "2027-06-01T00:00:00+14:00", "2027-06-02T00:00:00+14:00"},
		{core.PerWeek, "Europe/Berlin", "2027-03-22T00:00:00+01:00", "2027-03-29T00:00:00+02:00"},
		{core.PerMonth, "Asia/Shanghai", "2027-01-01T00:00:00+08:00", "2027-02-01T00:00:00+08:00"},
		{core.PerMonth, "", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"},
		{core.PerYear, "Asia/Kolkata", "2028-01-01T00:00:00+05:30", "2029-01-01T00:00:00+05:30"},
	} {
		for _, limit := range []int{10, 600} {
			simulate(t, fmt.Sprint(c, limit), func(t *testing.T) {
				start, _ := time.Parse(time.RFC3339, c.start)
				end, _ := time.Parse(time.RFC3339, c.end)
				rule := quotaOf(int64(limit), c.per)
				rule.TimeZone = c.zone
				s := newService(t, *seed, 3, rule)

				s.setClock(start.Add(-2 * time.Second))
				require.Equal(t, limit, s.offer(limit+9, 0), "the period before")
				s.setClock(start.Add(time.Second))
				require.Equal(t, limit/2, s.offer(limit/2, 0))
				time.Sleep(time.Second)
				s.setClock(end.Add(-3 * time.Second))
				s.restart(nearby)
				require.Equal(t, limit/2, s.offer(limit, 0))

				refusal := s.budgets[0].Take(t.Context(), 1, []core.Value{alice})
				require.False(t, refusal.OK)
				assert.InDelta(t, time.Duration(end.UnixNano())-s.clock()-s.step, refusal.Reset, float64(2*time.Millisecond))
				time.Sleep(refusal.Reset - 5*time.Millisecond)
				assert.Zero(t, s.offer(1, 5*time.Millisecond))
				assert.Equal(t, limit, s.offer(limit+9, 0), "the period after")
			})
		}
	}
}

func TestSlidingQuotaHoldsInEveryStretch(t *testing.T) {
	for _, limit := range []int{7, 500} {
		simulate(t, fmt.Sprint(limit), func(t *testing.T) {
			s, random := newService(t, *seed, 3, quotaOf(int64(limit), core.PerMinute)), rand.New(rand.NewPCG(*seed, 0))
			var passed []time.Time
			for end := time.Now().Add(4 * time.Minute); time.Now().Before(end); {
				time.Sleep(time.Duration(random.Int64N(int64(time.Minute) / int64(limit))))
				grant := s.budgets[random.IntN(3)].Take(t.Context(), 1, []core.Value{alice})
				if grant.OK {
					passed = append(passed, time.Now())
					continue
				}
				if len(passed) >= limit { // else another instance holds a lease
					back := passed[len(passed)-limit].Add(66*time.Second + time.Millisecond)
					require.False(t, time.Now().Add(grant.Reset).After(back), "a unit comes back at most a tenth of the period late")
				}
			}
			for i := limit; i < len(passed); i++ {
				require.GreaterOrEqual(t, passed[i].Sub(passed[i-limit]), time.Minute)
			}
			assert.Greater(t, len(passed), 3*limit)
		})
	}
}

func TestLeasesKeepNoUnitFromACustomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, *seed, 2, quotaOf(100_000, core.PerDay))
		before := s.roundTrips()
		require.Equal(t, 60_000, burst(t, s.budgets[0], 60_000, alice))
		assert.Less(t, s.roundTrips()-before, int64(600))

		first := burst(t, s.budgets[1], 50_000, alice)
		assert.Greater(t, first, 34_000, "a lease is a small part of what is left")
		time.Sleep(201 * time.Millisecond)
		assert.Equal(t, 40_000-first, burst(t, s.budgets[1], 50_000, alice))
	})
}

func TestRefundsChargesAndChecks(t *testing.T) {
	for name, network := range map[string]conditions{"with Redis": nearby, "in an outage": refusing} {
		simulate(t, name, func(t *testing.T) {
			s := newService(t, *seed, 1, quotaOf(10, core.PerDay))
			s.setNetwork(network)
			b, values := s.budgets[0], []core.Value{alice}
			left := func() int64 { time.Sleep(time.Second); return b.Peek(values).Wait(t.Context()).Remaining }

			assert.Equal(t, int64(10), left())
			grant := b.Take(t.Context(), 10, values)
			assert.Equal(t, int64(10), grant.Limit)
			assert.False(t, b.Peek(values).Wait(t.Context()).OK)
			b.Refund(10, values, grant)
			assert.True(t, b.Take(t.Context(), 4, values).OK, "straight after the refund")
			assert.Equal(t, int64(6), left())

			b.Charge(9, values)
			assert.False(t, b.Take(t.Context(), 1, values).OK, "straight after the charge")
			b.Charge(-5, values)
			assert.Equal(t, int64(2), left(), "the overdraft of 3 is paid first")

			s.setNetwork(nearby)
			time.Sleep(time.Second)
			usage, err := b.Reset(t.Context(), alice)
			require.NoError(t, err)
			assert.Equal(t, int64(8), usage.Used)
			assert.Equal(t, int64(10), left(), "and the instance does not put it back")
		})
	}
}

func TestBusyRefundsStayLocal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, *seed, 1, quotaOf(1_000_000, core.PerDay))
		b, values, before := s.budgets[0], []core.Value{alice}, s.roundTrips()
		for i := range 20_000 {
			if grant := b.Take(t.Context(), 1, values); i%2 == 0 {
				b.Refund(1, values, grant)
			}
			time.Sleep(20 * time.Microsecond)
		}
		assert.Less(t, s.roundTrips()-before, int64(200))
		time.Sleep(time.Second)
		usage, err := b.Usage(t.Context(), alice)
		require.NoError(t, err)
		assert.Equal(t, int64(10_000), usage.Used)
	})
}

func inFlight(limit float64) core.FlowRule {
	rule := globalRule(limit)
	rule.Grade = core.InFlight
	return rule
}

func TestCallsInFlightNeverExceedTheLimit(t *testing.T) {
	perValue := core.ParamFlowRule{Grade: core.InFlight, Count: 20, Cluster: inFlight(0).Cluster}
	for name, c := range map[string]struct {
		rule           core.Rule
		limit, callers int64
	}{"tight": {inFlight(20), 20, 15}, "each value": {perValue, 20, 15}, "large": {inFlight(200), 200, 100}, "ample": {inFlight(5000), 5000, 30}} {
		simulate(t, name, func(t *testing.T) {
			s, values := newService(t, *seed, 3, c.rule), []core.Value{alice}
			var now, most, calls, waited atomic.Int64
			var callers sync.WaitGroup
			end := time.Now().Add(2 * time.Second)
			for i := range 3 * c.callers {
				b, random := s.budgets[i%3], rand.New(rand.NewPCG(*seed, uint64(i)))
				callers.Go(func() {
					for ; time.Now().Before(end); time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond) {
						began := time.Now()
						grant := b.Take(t.Context(), 1, values)
						assert.False(t, grant.Fallback)
						if calls.Add(1); time.Since(began) > 0 {
							waited.Add(1)
						}
						if grant.OK {
							for n, old := now.Add(1), most.Load(); n > old && !most.CompareAndSwap(old, n); {
								old = most.Load()
							}
							time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
							now.Add(-1)
							b.Refund(1, values, grant)
						}
					}
				})
			}
			callers.Wait()
			if c.limit > 3*c.callers {
				assert.Less(t, waited.Load(), calls.Load()/10, "far below the limit, verdicts are local")
			} else {
				assert.Equal(t, c.limit, most.Load())
			}
			time.Sleep(2 * time.Second)
			assert.True(t, s.budgets[0].Take(t.Context(), c.limit, values).OK, "every place has come back")
			assert.Zero(t, s.clusters[1].places.Size())
		})
	}
}

func TestPlacesOfLongCallsAndCrashedInstances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, *seed, 3, inFlight(9))
		old := s.budgets[0]
		long := old.Take(t.Context(), 4, nil)
		require.Equal(t, 5, burst(t, s.budgets[1], 9))

		time.Sleep(time.Minute)
		s.edit()
		s.flush()
		time.Sleep(time.Second)
		assert.Zero(t, s.offer(3, 0), "calls keep their places through time, an edit and a flush")

		s.change(func() { s.paths[1].silent = true })
		time.Sleep(5 * time.Second)
		assert.Equal(t, 5, burst(t, s.budgets[2], 9), "a crashed instance's places are back")

		s.setNetwork(refusing)
		assert.Zero(t, burst(t, s.budgets[0], 9), "four calls are over a share of three")
		old.Refund(4, nil, long)
		time.Sleep(placeTTL)
		assert.Equal(t, 3, burst(t, s.budgets[0], 9))
	})
}
