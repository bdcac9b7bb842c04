package overloadsim

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/sluice/sluice/core"
)

// Resource is the name that calls have in the engine.
const Resource = "service"

// Adaptive is the one configuration of the benchmark.
var Adaptive = core.Rules{Flow: []core.FlowRule{{Resource: Resource, Grade: core.InFlight, Count: core.NoCeiling, Adaptive: true}}}

// Sluice plays a scenario against real engines, one for each instance, under the given rules.
// Their clocks start at a time that depends on the seed, and the last is skew ahead of the first.
func Sluice(scenario Scenario, seed uint64, rules core.Rules, skew time.Duration) Result {
	var guards []*engineGuard
	defer func() {
		for _, g := range guards {
			g.close()
		}
	}()
	return Run(scenario, seed, func(sim *Sim, instance int) Guard {
		ahead := time.Duration(seed%1000)*3700*time.Millisecond + skew*time.Duration(instance)/time.Duration(max(1, scenario.Instances-1))
		g := &engineGuard{sim: sim, epoch: time.Unix(1_700_000_000, 0).Add(ahead), sleeping: make(map[bool][]*sleep)}
		g.engine = core.New(core.WithClock(g), core.WithLogger(slog.New(slog.DiscardHandler)))
		if err := g.engine.Load("simulation", rules); err != nil {
			panic(err)
		}
		guards = append(guards, g)
		return g
	})
}

// An engineGuard is an engine on the simulation's clock. Enter may wait, so
// each call to it runs in a coroutine, which the clock's Sleep suspends.
type engineGuard struct {
	sim    *Sim
	epoch  time.Time
	engine *core.Engine

	running *caller
	idle    []*caller
	// The sleeping calls of each priority, newest last. The engine serves the
	// newest first, so only those need be looked at to see who was woken.
	sleeping map[bool][]*sleep
}

// A caller is a coroutine that makes one call after another.
type caller struct {
	call    *Call
	suspend func(struct{}) bool
	resume  func() (struct{}, bool)
	stop    func()
}

type sleep struct {
	ctx    context.Context
	caller *caller // nil once it is over
}

func (g *engineGuard) Arrive(call *Call) {
	if len(g.idle) == 0 {
		g.idle = append(g.idle, g.newCaller())
	}
	c := g.idle[len(g.idle)-1]
	g.idle, c.call = g.idle[:len(g.idle)-1], call
	g.run(c)
	g.wakeServed()
}

func (g *engineGuard) newCaller() *caller {
	c := new(caller)
	c.resume, c.stop = iter.Pull(func(suspend func(struct{}) bool) {
		for c.suspend = suspend; ; {
			g.enter(c.call)
			if g.idle = append(g.idle, c); !suspend(struct{}{}) {
				return
			}
		}
	})
	return c
}

func (g *engineGuard) enter(call *Call) {
	priority := core.PriorityNormal
	if call.Critical {
		priority = core.PriorityCritical
	}
	entry, err := g.engine.Enter(context.Background(), Resource, core.Inbound(), core.WithPriority(priority))
	if err != nil {
		call.Refuse()
		return
	}
	call.Ticket = entry
	call.Admit()
}

func (g *engineGuard) End(call *Call, timedOut bool) {
	var err error
	if timedOut {
		err = context.DeadlineExceeded
	}
	entry, _ := call.Ticket.(core.Entry)
	entry.Exit(err)
	g.wakeServed()
}

func (g *engineGuard) run(c *caller) {
	g.running = c
	c.resume()
}

func (g *engineGuard) wake(s *sleep) {
	if c := s.caller; c != nil {
		s.caller = nil
		g.run(c)
	}
}

func (g *engineGuard) wakeServed() {
	for _, critical := range [...]bool{true, false} {
		for len(g.sleeping[critical]) > 0 {
			stack := g.sleeping[critical]
			newest := stack[len(stack)-1]
			if newest.caller != nil && newest.ctx.Err() == nil {
				break
			}
			g.sleeping[critical] = stack[:len(stack)-1]
			g.wake(newest)
		}
	}
}

func (g *engineGuard) Now() time.Time { return g.epoch.Add(g.sim.Now()) }

func (g *engineGuard) Sleep(ctx context.Context, d time.Duration) error {
	c := g.running
	s := &sleep{ctx, c}
	g.sleeping[c.call.Critical] = append(g.sleeping[c.call.Critical], s)
	g.sim.After(d, func() { g.wake(s) })
	c.suspend(struct{}{})
	return ctx.Err()
}

func (g *engineGuard) close() {
	for _, c := range g.idle {
		c.stop()
	}
	_ = g.engine.Close() // it always returns nil
}
