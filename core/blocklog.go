package core

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	linesPerSecond  = 20 // of blocks, and again of breaker changes
	keptBlocks      = 100
	longestLoggedID = 256 // bytes of a resource's or a caller's name
)

// Blocks sums up the calls that one rule refused in one second.
type Blocks struct {
	Time   time.Time // when the second ended
	Kind   Kind
	Rule   Rule // nil for the refusals of checks
	Shadow bool // the calls went on
	Count  int64
	// Resource and Origin are those of the first call, cut to 256 bytes.
	Resource, Origin string
}

// RecentBlocks returns the latest 100 sums, oldest first. Each appears when its
// second has ended, as it does in the log.
func (e *Engine) RecentBlocks() []Blocks {
	e.blocks.mu.Lock()
	defer e.blocks.mu.Unlock()
	return slices.Clone(e.blocks.recent)
}

// blockReport is a rule's part in the block log.
type blockReport struct {
	due    atomic.Bool // the rule is among the pending
	logged int64       // how many of its blocks are; guarded by blockLog.flushing
}

// A blockLog sums refusals and breaker changes for each second, so that an
// attack cannot flood the log. Its timer runs only while there is something to say.
type blockLog struct {
	engine *Engine
	checks rule // stands for all custom checks

	flushing sync.Mutex // held through a flush, so that close can wait for it

	mu          sync.Mutex
	pending     []pendingBlocks
	changes     []BreakerChange
	moreChanges int
	recent      []Blocks
	timer       *time.Timer
	closed      bool
}

type pendingBlocks struct {
	rule             *rule
	resource, origin string
}

func (l *blockLog) note(r *rule, resource string, origin *branch) {
	r.blocked.Inc()
	if r.report.due.Load() || r.report.due.Swap(true) {
		return
	}
	first := pendingBlocks{rule: r, resource: clip(resource)}
	if origin != nil {
		first.origin = clip(origin.name)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.armLocked() {
		l.pending = append(l.pending, first)
	}
}

func (l *blockLog) noteChange(change BreakerChange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.armLocked() && len(l.changes) < linesPerSecond {
		l.changes = append(l.changes, change)
	} else {
		l.moreChanges++
	}
}

func clip(name string) string {
	if len(name) <= longestLoggedID {
		return name
	}
	return strings.ToValidUTF8(name[:longestLoggedID], "") + "…"
}

func (l *blockLog) armLocked() bool {
	if l.timer == nil && !l.closed {
		l.timer = time.AfterFunc(time.Second, l.flush)
	}
	return !l.closed
}

func (l *blockLog) close() {
	l.mu.Lock()
	l.closed = true
	if l.timer != nil {
		l.timer.Stop()
	}
	l.mu.Unlock()
	l.flush()
}

func (l *blockLog) flush() {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	pending, changes, moreChanges := l.pending, l.changes, l.moreChanges
	l.pending, l.changes, l.moreChanges, l.timer = nil, nil, 0, nil
	l.mu.Unlock()

	sums := l.sum(pending)
	l.mu.Lock()
	l.recent = append(l.recent, sums[:min(len(sums), keptBlocks)]...)
	l.recent = slices.Delete(l.recent, 0, max(0, len(l.recent)-keptBlocks))
	l.mu.Unlock()

	l.logChanges(changes, moreChanges)
	l.logBlocks(sums)
}

// sum returns the pending rules' blocks since their last flush, most first.
func (l *blockLog) sum(pending []pendingBlocks) []Blocks {
	var sums []Blocks
	for _, p := range pending {
		r := p.rule
		r.report.due.Store(false)
		total := r.blocked.Value()
		if total > r.report.logged {
			sums = append(sums, Blocks{
				Time: time.Unix(0, l.engine.now()), Kind: r.cause.kind(), Rule: r.spec, Shadow: r.mode == Shadow,
				Count: total - r.report.logged, Resource: p.resource, Origin: p.origin,
			})
		}
		r.report.logged = total
	}
	slices.SortStableFunc(sums, func(a, b Blocks) int { return cmp.Compare(b.Count, a.Count) })
	return sums
}

func (l *blockLog) logBlocks(sums []Blocks) {
	shown := min(len(sums), linesPerSecond)
	for _, b := range sums[:shown] {
		message := "blocked calls"
		if b.Shadow {
			message = "a shadow rule would have blocked calls"
		}
		attrs := []slog.Attr{slog.Int64("count", b.Count), slog.String("kind", string(b.Kind)), slog.String("resource", b.Resource)}
		if b.Origin != "" {
			attrs = append(attrs, slog.String("origin", b.Origin))
		}
		if b.Rule != nil {
			attrs = append(attrs, slog.String("rule", b.Rule.String()))
		}
		l.engine.logger.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
	}
	if rest := sums[shown:]; len(rest) > 0 {
		var count int64
		for _, b := range rest {
			count += b.Count
		}
		l.engine.logger.Info("more rules blocked calls", "rules", len(rest), "count", count)
	}
}

func (l *blockLog) logChanges(changes []BreakerChange, more int) {
	for _, change := range changes {
		level := slog.LevelInfo
		if change.From == BreakerClosed {
			level = slog.LevelWarn
		}
		l.engine.logger.Log(context.Background(), level, "circuit breaker is "+change.To.String(),
			"resource", clip(change.Resource), "rule", change.Rule.String())
	}
	if more > 0 {
		l.engine.logger.Warn("more circuit breakers changed state", "changes", more)
	}
}
