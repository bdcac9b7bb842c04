package dashboard

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/pause"
)

const (
	keptSeconds = 60
	// busiestKept bounds each second under a flood of names. It is as many
	// resources as Java tracks at all.
	busiestKept = 6000
)

// history is the last minute of an engine's traffic, second by second.
type history struct {
	engine    *core.Engine
	resources timeline[string]
	routes    timeline[core.Route]
}

func (h *history) start(engine *core.Engine) {
	h.engine = engine
	h.resources.tracker.Advance(engine.Resources(), func(string, *traffic.Step) {})
	h.routes.tracker.Advance(engine.Routes(), func(core.Route, *traffic.Step) {})
}

// follow records each second of the wall clock as it ends, until ctx does.
func (h *history) follow(ctx context.Context) {
	for {
		began := time.Now().Truncate(time.Second)
		if !pause.For(ctx, time.Until(began.Add(time.Second))) {
			return
		}
		h.resources.record(began, h.engine.Resources())
		h.routes.record(began, h.engine.Routes())
	}
}

// A timeline holds the recent seconds of things named by K.
type timeline[K comparable] struct {
	tracker traffic.Tracker[K] // used by the recording goroutine alone

	mu      sync.Mutex
	seconds []second[K] // oldest first; never changed in place
}

type second[K comparable] struct {
	began  time.Time
	active []activity[K]
}

type activity[K comparable] struct {
	key      K
	inFlight int64
	traffic.Counts
}

func (t *timeline[K]) record(began time.Time, totals iter.Seq2[K, core.Stats]) {
	var active []activity[K]
	t.tracker.Advance(totals, func(key K, step *traffic.Step) {
		if step.Now != step.Before {
			active = append(active, activity[K]{key, step.Now.InFlight, step.Counts()})
		}
	})
	if len(active) > busiestKept {
		slices.SortFunc(active, func(a, b activity[K]) int { return cmp.Compare(b.Passed+b.Blocked, a.Passed+a.Blocked) })
		active = slices.Clone(active[:busiestKept])
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seconds = slices.Concat(t.seconds[max(0, len(t.seconds)+1-keptSeconds):], []second[K]{{began, active}})
}

func (t *timeline[K]) all() []second[K] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seconds
}

// recent is the traffic of the last finished second, and of the last minute.
type recent struct{ second, minute traffic.Counts }

func (r *recent) add(more recent) {
	r.second.Add(more.second)
	r.minute.Add(more.minute)
}

func (t *timeline[K]) sums() map[K]recent {
	sums, seconds := make(map[K]recent), t.all()
	for i, s := range seconds {
		for _, a := range s.active {
			sum := sums[a.key]
			sum.minute.Add(a.Counts)
			if i == len(seconds)-1 {
				sum.second = a.Counts
			}
			sums[a.key] = sum
		}
	}
	return sums
}
