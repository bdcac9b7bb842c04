package cluster

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

var refusing = conditions{rtt: nearby.rtt, refuses: true}

func quotaOf(limit int64, per core.Period) core.QuotaRule {
	return core.QuotaRule{Resource: "r", Limit: limit, Per: per, By: []core.Selector{"origin"}}
}

// hourly returns each kind of rule that admits so many calls an hour.
func hourly(limit int64) map[string]core.Rule {
	flow := globalRule(float64(limit))
	flow.StatInterval = time.Hour
	return map[string]core.Rule{
		"flow":  flow,
		"hot":   core.ParamFlowRule{Count: float64(limit), Duration: time.Hour, Cluster: flow.Cluster},
		"quota": quotaOf(limit, core.PerHour),
	}
}

// A service is a fleet that enforces one rule, and whose instances can restart.
type service struct {
	*world
	rule    core.Rule
	dir     string
	budgets []*Budget
	passed  int
}

func newService(t *testing.T, seed uint64, instances int, rule core.Rule) *service {
	s := &service{world: &world{t: t, seed: seed}, rule: rule, dir: t.TempDir()}
	for range instances {
		s.budgets = append(s.budgets, s.add(nearby, Options{StateDir: s.dir}).budgetOf(rule))
	}
	time.Sleep(1500 * time.Millisecond)
	return s
}

var alice = core.ValueOf("alice")

// offer makes calls on each instance in turn, and returns how many passed.
func (s *service) offer(calls int, gap time.Duration) (passed int) {
	for i := range calls {
		passed += burst(s.t, s.budgets[i%len(s.budgets)], 1, alice)
		time.Sleep(gap)
	}
	s.passed += passed
	return passed
}

func (s *service) edit() {
	for i, old := range s.budgets {
		s.budgets[i] = old.cluster.budgetOf(s.rule)
		old.Release()
	}
}

func (s *service) restart(network conditions) {
	for i, old := range s.budgets {
		require.NoError(s.t, old.cluster.Close())
		s.budgets[i] = s.add(network, Options{StateDir: s.dir}).budgetOf(s.rule)
	}
}

func TestLongWindowSurvivesTroubleWithRedis(t *testing.T) {
	troubles := map[string]func(s *service, traffic func(parts int)){
		"evictions": func(s *service, traffic func(int)) {
			for range 8 {
				s.evict()
				traffic(1)
			}
		},
		"flushes": func(s *service, traffic func(int)) {
			for range 4 {
				s.flush()
				traffic(2)
			}
		},
		"flapping": func(s *service, traffic func(int)) {
			for i := range 8 {
				s.setNetwork([]conditions{refusing, nearby, {silent: true}, nearby}[i%4])
				traffic(1)
			}
		},
		"slow replies": func(s *service, traffic func(int)) {
			s.setNetwork(conditions{rtt: 46 * time.Millisecond})
			traffic(8)
		},
		"outage with edits and restarts": func(s *service, traffic func(int)) {
			s.setNetwork(refusing)
			for range 2 {
				traffic(1)
				s.edit()
				traffic(1)
				s.restart(refusing)
			}
			s.flush()
		},
	}
	for trouble, cause := range troubles {
		for kind := range hourly(0) {
			for _, c := range []struct{ instances, limit, before int }{{3, 100, 12}, {8, 100, 60}, {8, 100, 110}, {3, 800, 400}} {
				simulate(t, fmt.Sprintf("%s/%s/%+v", trouble, kind, c), func(t *testing.T) {
					s := newService(t, *seed, c.instances, hourly(int64(c.limit))[kind])
					gap := 4 * time.Second / time.Duration(c.limit)
					s.offer(c.before, gap)
					cause(s, func(parts int) { s.offer(parts*c.limit*24/100, gap) })
					s.setNetwork(nearby)
					s.offer(2*c.limit, gap)
					assert.InDelta(t, c.limit, s.passed, float64(c.limit)/10)
				})
			}
		}
	}
}

func TestOutageDividesWhatIsLeft(t *testing.T) {
	for kind, rule := range hourly(100) {
		simulate(t, kind, func(t *testing.T) {
			s := newService(t, *seed, 4, rule)
			require.Equal(t, 12, s.offer(12, 0))
			time.Sleep(2 * time.Second) // in which each instance reads the count
			s.setNetwork(refusing)
			assert.Equal(t, 88, s.offer(400, 0))

			// The first to be back must not be granted what the others have yet to report.
			s.change(func() { s.paths[0].conditions = nearby })
			time.Sleep(time.Second)
			assert.Zero(t, burst(t, s.budgets[0], 100, alice))
			s.setNetwork(nearby)
			time.Sleep(3 * time.Second)
			usage, err := s.budgets[0].Usage(t.Context(), alice)
			require.NoError(t, err)
			assert.Equal(t, int64(100), usage.Used, "reported with no further call")
			assert.True(t, s.clusters[0].Health().Connected)
		})
	}
}

func TestLostCountersArePutBackWithoutCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, *seed, 2, nearby)
		rule := quotaOf(2, core.PerDay)
		first, second := w.clusters[0].budgetOf(rule), w.clusters[1].budgetOf(rule)
		const users = 5000
		for i := range users {
			require.Equal(t, 1, burst(t, first, 1, core.ValueOf(i)))
		}
		w.flush()
		time.Sleep(time.Second)
		assert.Equal(t, int64(users), w.clusters[0].Health().Restored)
		for i := 0; i < users; i += 97 {
			require.Equal(t, 1, burst(t, second, 3, core.ValueOf(i)))
		}
	})
}

func TestFloodInAnOutageRefillsNoSpentValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, *seed, 1, quotaOf(5, core.PerDay))
		require.Equal(t, 5, s.offer(5, 0))
		s.setNetwork(refusing)
		for i := range maxRecords + maxRecords/8 {
			require.Equal(t, 1, burst(t, s.budgets[0], 1, core.ValueOf(i)), "a value's first call passes")
		}
		assert.Zero(t, s.offer(5, 0))
		assert.LessOrEqual(t, len(s.clusters[0].records.pick(maxRecords)), maxRecords)
		assert.Positive(t, s.clusters[0].Health().Forgotten)
	})
}

func TestRedisAtTheEdgeOfTheTimeoutIsOneOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, random := newWorld(t, *seed, 3, nearby), rand.New(rand.NewPCG(*seed, 0))
		load := w.load(900, 20*time.Second)
		for at := load.Start; at < load.End; at += 10 * time.Millisecond {
			network := conditions{rtt: time.Duration(28+random.IntN(23)) * time.Millisecond} // replies take 25 to 45 ms
			w.at(at, func() { w.setNetwork(network) })
		}
		run := w.run(load, 300)

		assert.NoError(t, run.CheckLimit(run.Start, run.End, 1.1))
		assert.Greater(t, run.Use(), 0.9)
		for _, c := range w.clusters {
			assert.LessOrEqual(t, c.Health().Outages, int64(4))
		}
	})
}

func TestInstanceThatStartsInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := func(c *Cluster) int { return burst(t, c.Flow(globalRule(120)), 200) }
		s := newService(t, *seed, 6, globalRule(1))
		for _, c := range s.clusters {
			require.NoError(t, c.Close())
			time.Sleep(time.Second)
		}
		for range 7 {
			c := s.add(refusing, Options{StateDir: s.dir})
			assert.Equal(t, 20, share(c), "each remembers six, even the last to stop and one that is new")
			assert.False(t, c.Health().FleetAssumed)
		}
		assert.Equal(t, 10, share(s.add(refusing, Options{StateDir: s.dir, FleetSize: 12})))
		assert.Equal(t, 120, share(s.add(refusing, Options{FleetSize: 1})))

		var log bytes.Buffer
		c := s.add(refusing, Options{StateDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&log, nil))})
		assert.Equal(t, 30, share(c))
		assert.True(t, c.Health().FleetAssumed)
		assert.Contains(t, log.String(), "assuming 4 instances")
	})
}

func TestCrashInAnOutageLosesLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, *seed, 1, quotaOf(10, core.PerDay))
		s.setNetwork(refusing)
		require.Equal(t, 7, s.offer(7, 0))
		time.Sleep(time.Second)

		survivor := t.TempDir()
		require.NoError(t, os.CopyFS(survivor, os.DirFS(s.dir)))
		s.clusters[0].state.close() // the process is gone, and never reaches Redis again
		b := s.add(nearby, Options{StateDir: survivor}).budgetOf(s.rule)
		assert.Equal(t, 3, burst(t, b, 10, alice))
	})
}

func TestDamagedStateIsReportedAndReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, *seed, 1, quotaOf(10, core.PerDay))
		require.Equal(t, 1, s.offer(1, 0))
		require.NoError(t, s.clusters[0].Close())
		files, err := filepath.Glob(filepath.Join(s.dir, "*.json"))
		require.NoError(t, err)
		saved, err := os.ReadFile(files[0])
		require.NoError(t, err)
		assert.NotContains(t, string(saved), "alice")

		for _, text := range []string{"", string(saved[:len(saved)/2]), `{"format": 2}`, `{"format": 1, "fleetSize": -3}`} {
			require.NoError(t, os.WriteFile(files[0], []byte(text), 0o600))
			var log bytes.Buffer
			c := s.add(refusing, Options{StateDir: s.dir, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			assert.Equal(t, assumedSize, c.Health().FleetSize)
			require.NoError(t, c.Close())
			assert.True(t, slices.ContainsFunc(bytes.Split(log.Bytes(), []byte("\n")), func(line []byte) bool {
				return bytes.Contains(line, []byte("unreadable")) && bytes.Contains(line, []byte(files[0]))
			}), text)
		}
	})
}
