package cluster

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/fleettest"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the simulation's traffic and network")
	thorough = flag.Bool("thorough", false, "simulate more worlds, and fleets of up to 1,000 instances")
)

// simulate runs a subtest on virtual time.
func simulate(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, f)
	})
}

func (w *world) run(load fleettest.Load, limit int64) fleettest.Run {
	return fleettest.Run{Load: load, Limit: limit, Records: w.drive(load, globalRule(float64(limit)))}
}

func TestSimulatedFleetHoldsAndUsesItsLimit(t *testing.T) {
	for limit, length := range map[int64]time.Duration{10: 31 * time.Second, 1000: 6 * time.Second, 100_000: 3 * time.Second} {
		for _, instances := range []int{1, 3, 8} {
			for _, pattern := range fleettest.Patterns {
				if pattern.Moving && instances == 1 || limit == 100_000 && instances < 8 && !*thorough {
					continue
				}
				simulate(t, fmt.Sprintf("%d a second/%d instances/%s", limit, instances, pattern.Name), func(t *testing.T) {
					w := newWorld(t, *seed, instances, nearby)
					before := w.roundTrips()
					run := w.run(pattern.Shape(w.load(0, length), limit), limit)

					require.NoError(t, run.CheckLimit(run.Start, run.End, 1))
					require.NoError(t, run.CheckService())
					all := run.Fleet().Begun(run.Start, run.End)
					assert.Zero(t, all.Fallbacks)
					if limit == 100_000 {
						assert.GreaterOrEqual(t, all.Calls/(w.roundTrips()-before), int64(200), "decisions a round trip")
					}
				})
			}
		}
	}
}

func TestSimulatedQuietInstanceIsNotCrowdedOut(t *testing.T) {
	for _, limit := range []int64{50, 200, 1000} {
		simulate(t, fmt.Sprint(limit), func(t *testing.T) {
			w := newWorld(t, *seed, 2, nearby)
			load := w.load(2*float64(limit), 20*time.Second)
			load.Poisson, load.Shares = true, []float64{1, 2 / load.Rate}
			run := w.run(load, limit)

			require.NoError(t, run.CheckLimit(run.Start, run.End, 1))
			assert.Less(t, run.Records[1].Begun(run.Start, run.End).Refused(), 0.75)
			assert.GreaterOrEqual(t, run.Use(), 0.98)
		})
	}
}

func TestSimulatedDistantRedis(t *testing.T) {
	const rtt = 20 * time.Millisecond
	for _, limit := range []int64{10, 1000, 5000} {
		for _, pattern := range fleettest.Patterns {
			simulate(t, fmt.Sprintf("%d a second/%s", limit, pattern.Name), func(t *testing.T) {
				w := newWorld(t, *seed, 3, conditions{rtt: rtt})
				run := w.run(pattern.Shape(w.load(0, 5*time.Second), limit), limit)

				require.NoError(t, run.CheckLimit(run.Start, run.End, 1))
				all := run.Fleet().Begun(run.Start, run.End)
				assert.Zero(t, all.Fallbacks)
				assert.LessOrEqual(t, all.LongestWait, rtt+rtt/5, "one round trip, and the wait for it to leave")
				if steady := run.Steady(); limit >= 1000 && !pattern.Moving {
					assert.NoError(t, run.CheckService())
					assert.Less(t, float64(steady.Waited)/float64(steady.Calls), 0.003, "part of the calls that waited")
				}
			})
		}
	}
}

func TestSimulatedOutages(t *testing.T) {
	faults := []struct {
		name       string
		length     time.Duration
		network    conditions
		atRecovery func(w *world)
	}{
		{"killed", 4 * time.Second, conditions{rtt: nearby.rtt, refuses: true}, (*world).flush},
		{"frozen", 5 * time.Second, conditions{silent: true}, func(*world) {}},
		{"frozen for a moment", 300 * time.Millisecond, conditions{silent: true}, func(*world) {}},
		{"replies lost", 3 * time.Second, conditions{rtt: nearby.rtt, loss: 1}, func(*world) {}},
		{"too slow", 3 * time.Second, conditions{rtt: 400 * time.Millisecond}, func(*world) {}},
		{"flushed", 0, nearby, (*world).flush},
		{"failed over to a clock that is behind", 2 * time.Second, conditions{silent: true}, func(w *world) {
			w.change(func() { w.step = -time.Minute })
		}},
		{"failed over to a clock that is ahead", 2 * time.Second, conditions{silent: true}, func(w *world) {
			w.change(func() { w.step = time.Minute })
		}},
	}
	for _, fault := range faults {
		for _, limit := range []int64{10, 1000} {
			for _, instances := range []int{1, 3, 8} {
				simulate(t, fmt.Sprintf("%s/%d a second/%d instances", fault.name, limit, instances), func(t *testing.T) {
					w := newWorld(t, *seed, instances, nearby)
					load := w.load(2*float64(limit), fault.length+6*time.Second)
					outage := fleettest.Outage{From: load.Start + 1700*time.Millisecond}
					outage.To = outage.From + fault.length
					w.at(outage.From, func() {
						w.setNetwork(fault.network)
						time.Sleep(fault.length)
						fault.atRecovery(w)
						w.setNetwork(nearby)
					})
					run := w.run(load, limit)

					assert.NoError(t, run.CheckOutageLimits(outage))
					assert.NoError(t, run.CheckOutageService(outage))
				})
			}
		}
	}
}

// A flush empties the fleet too. An instance that then believed itself alone
// would take the whole limit in an outage.
func TestSimulatedOutageStraightAfterAFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 8, nearby)
		load := w.load(8000, 8*time.Second)
		for i, p := range w.paths {
			// Each hears from the empty Redis once, and finds only itself.
			w.at(load.Start+time.Duration(i+1)*50*time.Millisecond, func() {
				w.flush()
				w.clusters[i].wakeWatcher()
				time.Sleep(45 * time.Millisecond)
				w.change(func() { p.silent = true })
			})
		}
		run := w.run(load, 1000)
		require.NoError(t, run.CheckLimit(run.Start+time.Second, run.End, 1.1))
	})
}

func TestSimulatedCutOffInstancesAddOnlyTheirShares(t *testing.T) {
	for _, cutOff := range []int{1, 4, 7} {
		simulate(t, fmt.Sprint(cutOff, " of 8"), func(t *testing.T) {
			w := newWorld(t, *seed, 8, nearby)
			load := w.load(4000, 11*time.Second)
			outage := fleettest.Outage{From: load.Start + time.Second, To: load.Start + 7*time.Second}
			w.at(outage.From, func() {
				w.change(func() {
					for _, p := range w.paths[:cutOff] {
						p.silent = true
					}
				})
			})
			w.at(outage.To, func() { w.setNetwork(nearby) })
			run := w.run(load, 1000)

			assert.NoError(t, run.CheckLimit(run.Start, run.End, 1+float64(cutOff)/8))
			assert.LessOrEqual(t, run.Fleet().Shared().Fullest(run.Start, run.End, time.Second, run.Bucket), run.Limit)
			assert.Zero(t, fleettest.Merge(run.Records[cutOff:]).Begun(run.Start, run.End).Fallbacks)
			assert.LessOrEqual(t, run.Resumed(outage), 3*time.Second)
		})
	}
}

// Those that lose Redis last have seen the fleet shrink. Were they to divide the
// limit by what is left of it, the shares would add up to 1/8 + 1/7 + … + 1.
func TestSimulatedOutageThatSpreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gap = 2500 * time.Millisecond
		w := newWorld(t, *seed, 8, nearby)
		load := w.load(3200, 9*gap)
		for i, p := range w.paths {
			w.at(load.Start+time.Duration(i)*gap, func() { w.change(func() { p.silent = true }) })
		}
		run := w.run(load, 400)

		assert.NoError(t, run.CheckLimit(run.Start, run.End, 2))
		assert.NoError(t, run.CheckLimit(run.End-gap, run.End, 1))
		assert.Greater(t, run.Fullest(run.End-gap, run.End), int64(380), "the shares are used")
	})
}

// Whatever the window, the traffic and the network, the calls that pass on
// Redis's word fit the window, and the shares add at most as many again.
func TestSimulatedRandomWorlds(t *testing.T) {
	shapes := []core.ClusterConfig{
		{Window: time.Second, SampleCount: 10},
		{Window: time.Second, SampleCount: 1},
		{Window: time.Second, SampleCount: 2},
		{Window: time.Second, SampleCount: 250},
		{Window: 200 * time.Millisecond, SampleCount: 4},
		{Window: 100 * time.Millisecond, SampleCount: 1},
		{Window: 50 * time.Millisecond, SampleCount: 5},
		{Window: 3 * time.Second, SampleCount: 3},
	}
	worlds := uint64(16)
	if *thorough {
		worlds = 200
	}
	for i := range worlds {
		simulate(t, fmt.Sprint(i), func(t *testing.T) {
			random := rand.New(rand.NewPCG(*seed, i))
			w := newWorld(t, random.Uint64(), 1+random.IntN(6), nearby)
			rule := globalRule([]float64{200, 600, 3000}[random.IntN(3)])
			rule.Cluster.Window, rule.Cluster.SampleCount = shapes[i%8].Window, shapes[i%8].SampleCount
			holds := int64(rule.Count * rule.Cluster.Window.Seconds())

			load := w.load(rule.Count*(0.9+2*random.Float64()), 6*time.Second)
			load.Poisson, load.Bucket = true, rule.Cluster.Window/time.Duration(rule.Cluster.SampleCount)
			if i%3 == 0 {
				load.Shares, load.Move = fleettest.Skewed(load.Instances), time.Duration(100+random.IntN(900))*time.Millisecond
			}
			faulty := i%5 >= 3
			for at := load.Start; at < load.End; at += time.Duration(random.IntN(400)) * time.Millisecond {
				p, network := w.paths[random.IntN(len(w.paths))], conditions{rtt: time.Duration(random.IntN(30_000)) * time.Microsecond}
				if faulty {
					network.rtt *= time.Duration(1 + random.IntN(3))
					network.loss, network.silent = random.Float64()/10, random.IntN(8) == 0
				}
				w.at(at, func() { w.change(func() { p.conditions = network }) })
			}

			var fleet fleettest.Record
			if i%4 == 1 {
				hot := core.ParamFlowRule{Count: rule.Count, Cluster: rule.Cluster}
				fleet = fleettest.Merge(w.driveBudgets(load, func(c *Cluster) *Budget { return c.Param(hot) }, core.ValueOf("hot")))
			} else {
				fleet = fleettest.Merge(w.drive(load, rule))
			}

			from := load.Start.Truncate(load.Bucket)
			assert.LessOrEqual(t, fleet.Shared().Fullest(from, load.End, rule.Cluster.Window, load.Bucket), holds)
			assert.LessOrEqual(t, fleet.Fullest(from, load.End, rule.Cluster.Window, load.Bucket), 2*holds)
			all := fleet.Begun(from, load.End)
			assert.LessOrEqual(t, all.LongestWait, defaultTimeout)
			if !faulty {
				assert.Zero(t, all.Fallbacks)
				assert.Greater(t, float64(all.Passed), 0.7*rule.Count*6, "calls passed")
			}
		})
	}
}

func TestSimulatedLoadOnRedis(t *testing.T) {
	const limit, length = 100_000, 4 * time.Second
	sizes, patterns := []int{50}, fleettest.Patterns[2:]
	if *thorough {
		sizes, patterns = []int{1, 8, 50, 200, 1000}, slices.Delete(slices.Clone(fleettest.Patterns), 1, 2)
	}
	for _, instances := range sizes {
		for _, pattern := range patterns {
			simulate(t, fmt.Sprintf("%d instances/%s", instances, pattern.Name), func(t *testing.T) {
				w := newWorld(t, *seed, instances, nearby)
				load := pattern.Shape(w.load(0, length), limit)
				var trips int64
				w.at(load.Start+time.Second, func() { w.change(func() { trips = w.roundTrips() }) })
				run := w.run(load, limit)
				w.change(func() { trips = w.roundTrips() - trips })

				steady, perSecond := run.Steady(), float64(trips)/(length-time.Second).Seconds()
				t.Logf("%.0f round trips a second, %d decisions each; %.1f%% of the limit used, %.3f%% of calls refused, %.2f%% waited",
					perSecond, steady.Calls/trips, 100*run.Use(), 100*steady.Refused(), 100*float64(steady.Waited)/float64(steady.Calls))
				require.NoError(t, run.CheckLimit(run.Start, run.End, 1))
				require.NoError(t, run.CheckService())
				assert.Less(t, perSecond/float64(instances), 30.0, "round trips a second for each instance")
			})
		}
	}
}
