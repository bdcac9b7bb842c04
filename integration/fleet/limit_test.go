package fleet

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/fleettest"
	"github.com/sluice/sluice/internal/testserver"
)

func describe(run fleettest.Run) string {
	steady := run.Steady()
	return fmt.Sprintf("limit %d: fullest window %d, %.1f%% used, %.3f%% refused, %.2f%% waited, for up to %v; stalls of %v",
		run.Limit, run.Fullest(run.Start, run.End), 100*run.Use(), 100*steady.Refused(),
		100*float64(steady.Waited)/float64(steady.Calls), run.Fleet().Begun(run.Start, run.End).LongestWait, run.Fleet().Stall)
}

func TestFleetHoldsAndUsesItsLimit(t *testing.T) {
	server := testserver.Redis(t)
	for _, size := range []int{1, 3, 8} {
		t.Run(fmt.Sprint(size, " instances"), func(t *testing.T) {
			for _, pattern := range fleettest.Patterns {
				if pattern.Moving && size == 1 {
					continue
				}
				t.Run(pattern.Name, func(t *testing.T) {
					f := startFleet(t, "redis://"+server.Addr, size, patient)
					judgeService(t, func() (runs []fleettest.Run, missed error) {
						_, end := f.begin(pattern, 5*time.Second, 10, 1000, 100_000)
						runs, roundTrips := end()
						var calls int64
						for _, run := range runs {
							t.Log(describe(run))
							requireSharedLimit(t, run, 1)
							missed = errors.Join(missed, run.CheckLimit(run.Start, run.End, 1), run.CheckService())
							calls += run.Fleet().Begun(run.Start, run.End).Calls
						}
						if t.Logf("%d decisions a round trip", calls/roundTrips); calls < 200*roundTrips {
							missed = errors.Join(missed, errors.New("fewer than 200 decisions a round trip"))
						}
						return runs, missed
					})
				})
			}
		})
	}
}

func TestDistantRedis(t *testing.T) {
	const rtt = 20 * time.Millisecond
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	proxy.Delay(rtt)
	for _, pattern := range []fleettest.Pattern{fleettest.Patterns[0], fleettest.Patterns[2]} {
		t.Run(pattern.Name, func(t *testing.T) {
			f := startFleet(t, "redis://"+proxy.Addr, 3, 0)
			judgeService(t, func() (runs []fleettest.Run, missed error) {
				_, end := f.begin(pattern, 4*time.Second, 10, 10_000)
				runs, _ = end()
				for _, run := range runs {
					t.Log(describe(run))
					requireSharedLimit(t, run, 1)
					all := run.Fleet().Begun(run.Start, run.End)
					if all.Fallbacks > 0 || all.LongestWait > rtt*3/2+stallOf(runs) {
						missed = errors.Join(missed, errors.New("a call waited for more than one round trip"))
					}
				}
				if busy := runs[1].Steady(); busy.Waited > busy.Calls/1000 {
					missed = errors.Join(missed, errors.New("calls waited on a busy instance"))
				}
				return runs, errors.Join(missed, runs[1].CheckService())
			})
		})
	}
}
