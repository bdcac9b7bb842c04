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

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/tally"
)

const (
	linesPerSecond = 20 // of blocks, and again of breaker changes
	keptBlocks     = 100
	summedApart    = 1000
)

// Blocks sums up the calls that one rule refused on one resource in one second.
type Blocks struct {
	Time   time.Time // when the second ended; under [WithClock], when the first call came
	Kind   Kind
	Rule   Rule // nil for the refusals of checks
	Shadow bool // the calls went on
	Count  int64
	// Resource is empty in a sum of several, which is made when over 1,000 are refused in one
	// second. Origin is that of the first call. Names over 256 bytes are shortened.
	Resource, Origin string
}

// RecentBlocks returns the latest 100 sums, oldest first. Each appears when its
// second has ended, as it does in the log.
func (e *Engine) RecentBlocks() []Blocks {
	e.blocks.mu.Lock()
	defer e.blocks.mu.Unlock()
	return slices.Clone(e.blocks.recent)
}

// A blockCount counts refusals, and how many of them the log has summed.
type blockCount struct {
	total  tally.Counter
	due    atomic.Bool // it is among the pending
	logged int64       // guarded by blockLog.flushing
}

// A blockLog sums refusals and breaker changes for each second, so that an
// attack cannot flood the log. Its timer runs only while there is something to say.
type blockLog struct {
	engine *Engine
	checks *rule // stands for all custom checks

	// apart has this second's counts of the rules that have many resources, for each.
	apart    *xsync.Map[uint64, *blockCount]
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
	count            *blockCount
	key              uint64 // in blockLog.apart, or 0
	resource, origin string
	at               int64 // of the first call
}

func newBlockLog(e *Engine) *blockLog {
	checks := &rule{header: header{everywhere: true}, cause: checkCause, extras: noExtras, blocks: new(blockCount)}
	return &blockLog{engine: e, checks: checks, apart: xsync.NewMap[uint64, *blockCount]()}
}

func (l *blockLog) note(r *rule, resource *call.Resource, origin string, now int64) {
	r.blocks.total.Add(1)
	p := pendingBlocks{rule: r, count: r.blocks, resource: resource.Name, origin: origin, at: now}
	if r.regex || r.everywhere {
		l.countApart(&p, resource)
	}
	if p.count.due.Load() || p.count.due.Swap(true) {
		return
	}
	p.resource, p.origin = call.Clip(p.resource), strings.Clone(origin)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.armLocked() {
		l.pending = append(l.pending, p)
	}
}

// countApart counts a refusal for its rule and resource. Past summedApart of those in
// one second, a rule's further resources are summed together, without a name.
func (l *blockLog) countApart(p *pendingBlocks, resource *call.Resource) {
	p.key = call.Combine(resource.Hash, p.rule.identity)
	count, ok := l.apart.Load(p.key)
	if !ok {
		if l.apart.Size() >= summedApart {
			p.key, p.resource = call.Combine(1, p.rule.identity), ""
		}
		count, _ = l.apart.LoadOrCompute(p.key, func() (*blockCount, bool) { return new(blockCount), false })
	}
	p.count = count
	count.total.Add(1)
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
		if l.engine.path.RealTime() { // a test's clock need not be safe to read from the timer's goroutine
			p.at = l.engine.path.Now()
		}
		l.apart.Delete(p.key)
		p.count.due.Store(false) // a call that still has the count will make it pending again
		total := p.count.total.Value()
		if r := p.rule; total > p.count.logged {
			sums = append(sums, Blocks{
				Time: time.Unix(0, p.at), Kind: kindOfCause(r.cause), Rule: r.spec, Shadow: r.mode == Shadow,
				Count: total - p.count.logged, Resource: p.resource, Origin: p.origin,
			})
		}
		p.count.logged = total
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
			"resource", call.Clip(change.Resource), "rule", change.Rule.String())
	}
	if more > 0 {
		l.engine.logger.Warn("more circuit breakers changed state", "changes", more)
	}
}
