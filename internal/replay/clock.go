package replay

import (
	"container/heap"
	"context"
	"sync/atomic"
	"time"
)

// A clock is virtual time: it jumps from one event to the next.
type clock struct {
	elapsed atomic.Int64 // since start; the engine's log reads it from a goroutine of its own
	events  events
	// suspend hands control back from the call that is running.
	suspend func(time.Duration) bool
}

func (c *clock) Now() time.Time { return start.Add(time.Duration(c.elapsed.Load())) }

func (c *clock) set(now time.Time) { c.elapsed.Store(int64(now.Sub(start))) }

func (c *clock) Sleep(_ context.Context, d time.Duration) error {
	if !c.suspend(d) {
		return context.Canceled
	}
	return nil
}

func (c *clock) schedule(at time.Time, arrival int, run func()) {
	heap.Push(&c.events, event{at, arrival, run})
}

// advance runs the events due by then, each at its own time.
func (c *clock) advance(to time.Time) {
	for len(c.events) > 0 && !c.events[0].at.After(to) {
		c.step()
	}
	c.set(to)
}

func (c *clock) step() {
	next, _ := heap.Pop(&c.events).(event)
	c.set(next.at)
	next.run()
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
