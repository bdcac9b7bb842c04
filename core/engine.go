package core

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/host"
)

// An Engine gives verdicts on calls under the rules loaded into it. Make one
// with [New]. It is safe for concurrent use, and a program needs only one.
type Engine struct {
	path    *call.Path
	records sync.Pool
	rules   atomic.Pointer[ruleset]

	// Set by options.
	clock            Clock
	host             Host
	cluster          Cluster
	logger           *slog.Logger
	room             int
	checks           []Check
	breakerListeners []func(BreakerChange)
	refusalListeners []func(context.Context, Refusal)

	valuesInFlight *valuesInFlight
	blocks         *blockLog
	sampler        host.Sampler
	idleReports    idleReports
	paths          pathCache
	servers        serverSet

	mu      sync.Mutex // orders loads; calls never take it
	sources map[string][]*rule
	known   map[uint64]*rule // by identity
	loads   uint64
	closed  bool
}

// An Option configures an engine.
type Option func(*Engine)

// New returns an engine without rules, which admits every call.
func New(options ...Option) *Engine {
	e := &Engine{logger: slog.Default(), room: DefaultRoom, sources: make(map[string][]*rule), known: make(map[uint64]*rule)}
	for _, option := range options {
		option(e)
	}
	e.path = call.NewPath(e.clock, e.room)
	e.records.New = e.newRecord
	e.valuesInFlight = newValuesInFlight(e)
	e.blocks = newBlockLog(e)
	e.publishLocked(newRuleset(0, nil))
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
// are enforced by each instance alone, as they are with a nil cluster.
func WithCluster(cluster Cluster) Option {
	if v := reflect.ValueOf(cluster); v.Kind() == reflect.Pointer && v.IsNil() {
		cluster = nil
	}
	return func(e *Engine) { e.cluster = cluster }
}

// DefaultRoom is the room of an engine without [WithRoom].
const DefaultRoom = 200_000

// WithRoom sets for how many resources, for how many callers, and under each rule
// for how many values, the engine keeps live counts. Memory is taken only as it is needed.
// Beyond the room, the counts that matter least are dropped; see [Engine.Evictions].
func WithRoom(names int) Option {
	return func(e *Engine) {
		if names > 0 {
			e.room = min(names, maxSetting)
		}
	}
}

// A Clock stands in for real time, in tests and replays. Its times must lie
// after 1970.
type Clock interface {
	Now() time.Time
	// Sleep returns nil once d has passed, or ctx's error if that ends first. The
	// engine ends ctx when a waiting call's turn comes early.
	Sleep(ctx context.Context, d time.Duration) error
}

// WithClock replaces the real clock.
func WithClock(clock Clock) Option {
	return func(e *Engine) { e.clock = clock }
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
