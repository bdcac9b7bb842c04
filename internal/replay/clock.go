package replay

import (
	"container/heap"
	"context"
	"slices"
	"time"
)

// A clock is virtual time: it jumps from one event to the next.
type clock struct {
	elapsed time.Duration // since start
	events  events
	// suspend hands control back from the call that is running.
	suspend func(nap) bool

	sleepers []*sleeper // in the order in which they fell asleep; may have some that woke
	asleep   int
	// moved is set when a call has left a queue, so that the engine may wake those
	// behind it early. Until then no sleeper's context needs watching.
	moved bool
}

// A nap is one call's sleep on the virtual clock. It ends early if its context does.
type nap struct {
	ctx    context.Context
	length time.Duration
}

type sleeper struct {
	ctx    context.Context
	resume func() // nil once it has woken
}

func (c *clock) Now() time.Time { return start.Add(c.elapsed) }

func (c *clock) set(now time.Time) { c.elapsed = now.Sub(start) }

func (c *clock) Sleep(ctx context.Context, d time.Duration) error {
	if !c.suspend(nap{ctx, d}) {
		return context.Canceled
	}
	return ctx.Err()
}

// resumeAfter has resume called when a nap is over.
func (c *clock) resumeAfter(n nap, arrival int, resume func()) {
	s := &sleeper{n.ctx, resume}
	if len(c.sleepers) > 2*c.asleep {
		c.sleepers = slices.DeleteFunc(c.sleepers, func(s *sleeper) bool { return s.resume == nil })
	}
	c.sleepers = append(c.sleepers, s)
	c.asleep++
	c.schedule(c.Now().Add(n.length), arrival, func() { c.wake(s) })
}

func (c *clock) wake(s *sleeper) {
	if resume := s.resume; resume != nil {
		s.resume = nil
		c.asleep--
		resume()
	}
}

// wakeInterrupted wakes the sleepers whose contexts have ended.
func (c *clock) wakeInterrupted() {
	for c.moved = c.moved && c.asleep > 0; c.moved; {
		i := slices.IndexFunc(c.sleepers, func(s *sleeper) bool { return s.resume != nil && s.ctx.Err() != nil })
		if i < 0 {
			return
		}
		c.wake(c.sleepers[i])
	}
}

func (c *clock) schedule(at time.Time, arrival int, run func()) {
	heap.Push(&c.events, event{at, arrival, run})
}

// advance runs the events due by then, each at its own time.
func (c *clock) advance(to time.Time) {
	c.wakeInterrupted()
	for len(c.events) > 0 && !c.events[0].at.After(to) {
		c.step()
	}
	c.set(to)
}

func (c *clock) step() {
	next, _ := heap.Pop(&c.events).(event)
	c.set(next.at)
	next.run()
	c.wakeInterrupted()
}

type event struct {
	at      time.Time
	arrival int // of its call, which breaks ties
	run     func()
}

// events is a heap, the earliest first.
type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }

func (e events) Less(i, j int) bool {
	return e[i].at.Before(e[j].at) || e[i].at.Equal(e[j].at) && e[i].arrival < e[j].arrival
}

func (e *events) Push(x any) {
	next, _ := x.(event)
	*e = append(*e, next)
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
