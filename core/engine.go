package core

import (
	"cmp"
	"context"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/host"
	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/table"
)

// An Engine gives verdicts on calls under the rules loaded into it. Make one
// with [New]. It is safe for concurrent use, and a program needs only one.
type Engine struct {
	rules     atomic.Pointer[ruleset]
	resources *table.Table[string, *resource]
	branches  *table.Table[branchKey, *branch]
	inbound   *meter.Meter
	seed      maphash.Seed

	// The real clock is a wall reading at the start plus monotonic time since.
	started      time.Time
	startedNanos int64

	clock     Clock
	host      Host
	cluster   Cluster
	logger    *slog.Logger
	checks    []Check
	listeners []func(BreakerChange)

	blocks  *blockLog
	sampler host.Sampler
	paths   pathCache

	mu      sync.Mutex // orders loads; calls never take it
	sources map[string]source
	known   map[identity]*rule
	lastID  uint64
	closed  bool
}

// An Option configures an engine.
type Option func(*Engine)

// New returns an engine without rules, which admits every call.
func New(options ...Option) *Engine {
	e := &Engine{
		resources: table.New[string, *resource](),
		branches:  table.New[branchKey, *branch](),
		inbound:   new(meter.Meter),
		seed:      maphash.MakeSeed(),
		started:   time.Now(),
		logger:    slog.Default(),
		sources:   make(map[string]source),
		known:     make(map[identity]*rule),
	}
	e.startedNanos = e.started.UnixNano()
	e.inbound.Init()
	for _, option := range options {
		option(e)
	}
	e.blocks = &blockLog{engine: e}
	e.rules.Store(newRuleset(0, nil))
	return e
}

// Close ends the engine's background work and its use of the cluster, which it
// does not close. Calls still get verdicts, but [Engine.Load] fails. Close does
// not wait for calls in flight, and always returns nil.
func (e *Engine) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	e.sampler.Switch(false, e.logger)
	for _, r := range e.rules.Load().all {
		r.unshare()
	}
	e.blocks.close()
	return nil
}

// WithLogger sets where the engine logs. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(e *Engine) { e.logger = cmp.Or(logger, e.logger) }
}

// WithCluster makes rules in cluster mode hold across a fleet. Without it they
// are enforced by each instance alone.
func WithCluster(cluster Cluster) Option {
	return func(e *Engine) { e.cluster = cluster }
}

// A Clock stands in for real time, in tests and replays. Its times must lie
// after 1970.
type Clock interface {
	Now() time.Time
	// Sleep returns nil once d has passed, or ctx's error if that ends first.
	Sleep(ctx context.Context, d time.Duration) error
}

// WithClock replaces the real clock.
func WithClock(clock Clock) Option {
	return func(e *Engine) { e.clock = clock }
}

// now returns nanoseconds since the Unix epoch.
func (e *Engine) now() int64 {
	if e.clock != nil {
		return max(e.clock.Now().UnixNano(), int64(time.Millisecond)) // 0 stands for "never"
	}
	return e.startedNanos + int64(time.Since(e.started))
}

func (e *Engine) sleep(ctx context.Context, d time.Duration) error {
	if e.clock != nil {
		return e.clock.Sleep(ctx, d)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// HostReadings are what system rules and memory limits react to. A figure that
// is not known is negative.
type HostReadings struct {
	Load   float64 // the one-minute load average
	CPU    float64 // the share of the CPU quota in use, from 0 to 1
	Memory int64   // the process's resident bytes
}

// A Host supplies readings. Read is called while calls are being decided, so it
// must return at once and must not use the engine.
type Host interface{ Read() HostReadings }

// WithHost replaces the built-in sampler, which reads the host once a second
// for as long as a rule needs it.
func WithHost(host Host) Option {
	return func(e *Engine) { e.host = host }
}

func (e *Engine) readHost() HostReadings {
	if e.host != nil {
		return e.host.Read()
	}
	return HostReadings(e.sampler.Read())
}
