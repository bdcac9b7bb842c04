package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// The service of the overload demo, which can answer 400 calls a second, and its traffic.
const (
	overloadResource = "search"
	workers          = 16
	meanWork         = 40 * time.Millisecond
	deadline         = time.Second
	capacity         = int(workers * time.Second / meanWork)
	offered          = 3 * capacity
	criticalEvery    = 10
)

// Overload calls a service at three times its capacity and prints how the calls fare: for
// some seconds without a rule, and then for twice as long with an adaptive one.
func Overload(ctx context.Context, engine *core.Engine, seconds int, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	s := &overloadedService{engine: engine, workers: make(chan struct{}, workers)}
	defer s.calls.Wait()
	defer cancel()

	fmt.Fprintf(out, "A service can answer %d calls a second. It gets %d, and a tenth of them are critical.\n"+
		"Callers give up after a second.\n\nWithout a rule:\n", capacity, offered)
	if !s.play(ctx, seconds, out) {
		return nil
	}
	rule := core.FlowRule{Resource: overloadResource, Grade: core.InFlight, Count: 10000, Adaptive: true}
	if err := engine.Load("demo", core.Rules{Flow: []core.FlowRule{rule}}); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nWith [{\"resource\": %q, \"grade\": 0, \"count\": 10000, \"adaptive\": true}]:\n", overloadResource)
	s.play(ctx, 2*seconds, out)
	return nil
}

type overloadedService struct {
	engine  *core.Engine
	workers chan struct{} // holds one value for each that is busy
	calls   sync.WaitGroup

	mu    sync.Mutex
	tally overloadTally
}

// An overloadTally is the calls that have ended in one second.
type overloadTally struct {
	answered                   []time.Duration
	refused, timedOut          int
	critical, criticalAnswered int
}

// play sends calls and prints a line each second. It reports false if ctx has ended.
func (s *overloadedService) play(ctx context.Context, seconds int, out io.Writer) bool {
	for range seconds {
		start := time.Now()
		for i := range offered {
			if !sleepUntil(ctx, start.Add(time.Duration(i+1)*time.Second/time.Duration(offered))) {
				return false
			}
			s.calls.Go(func() { s.call(ctx, i%criticalEvery == 0) })
		}
		fmt.Fprintln(out, s.figures())
	}
	return true
}

func (s *overloadedService) call(ctx context.Context, critical bool) {
	start, priority := time.Now(), core.PriorityNormal
	if critical {
		priority = core.PriorityCritical
	}
	ctx, cancel := context.WithTimeout(core.ContextWithPriority(ctx, priority), deadline)
	defer cancel()
	_, err := core.Do(ctx, s.engine, overloadResource, s.serve, &core.DoOptions[struct{}]{Call: []core.CallOption{core.Inbound()}})

	s.mu.Lock()
	defer s.mu.Unlock()
	switch t := &s.tally; {
	case err == nil:
		if t.answered = append(t.answered, time.Since(start)); critical {
			t.criticalAnswered++
		}
	case errors.Is(err, core.ErrBlocked):
		t.refused++
	default:
		t.timedOut++
	}
	if critical {
		s.tally.critical++
	}
}

// serve waits for a worker. As with most databases, work that has begun goes on
// even if its caller has left.
func (s *overloadedService) serve(ctx context.Context) (none struct{}, err error) {
	select {
	case s.workers <- none:
		time.Sleep(meanWork/5 + rand.N(8*meanWork/5))
		<-s.workers
	case <-ctx.Done():
	}
	return none, ctx.Err()
}

func (s *overloadedService) figures() string {
	s.mu.Lock()
	t := s.tally
	s.tally = overloadTally{}
	s.mu.Unlock()

	line := fmt.Sprintf("  answered %4d  refused %4d  timed out %4d  critical answered %3d%%",
		len(t.answered), t.refused, t.timedOut, 100*t.criticalAnswered/max(1, t.critical))
	if slices.Sort(t.answered); len(t.answered) > 0 {
		line += fmt.Sprintf("  median %4d ms", t.answered[len(t.answered)/2].Milliseconds())
	}
	for status := range s.engine.AdaptiveLimits() {
		if status.Resource == overloadResource && status.Limit < 10000 {
			line += fmt.Sprintf("  limit %d", status.Limit)
		}
	}
	return line
}
