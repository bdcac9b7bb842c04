package pace

import "container/list"

// Levels is the number of priorities in a queue. Level 0 goes first.
const Levels = 4

// A Queue lets calls go one after another, each a cost after the one before. A waiter
// that leaves gives its place to those behind it. The zero value is an empty queue.
// It is not safe for concurrent use.
//
// Each waiter sleeps until the time that it was given when it joined. Only the first
// in line is woken when that time moves, so joining and leaving take constant time.
type Queue struct {
	Last int64 // when the last call went; 0 if none has
	line *line // nil while nobody waits
}

type line struct {
	waiters [Levels]list.List
	backlog [Levels]int64 // the sum of their costs
}

// A Waiter is a call's place in a queue.
type Waiter struct {
	Cost  int64
	Level int
	Due   int64  // when it should look at the queue again; once served, when its turn came
	Wake  func() // cuts its sleep short, without blocking

	place    *list.Element // nil once it is out of line
	previous int64         // Queue.Last before its turn
}

// Served reports whether the waiter's turn has come.
func (w *Waiter) Served() bool { return w.place == nil }

// Waiting reports whether any call is in line.
func (q *Queue) Waiting() bool { return q.line != nil }

// Due returns when a call would go if it joined now.
func (q *Queue) Due(now, cost int64, level int) int64 {
	if q.Last == 0 {
		return now
	}
	due := q.Last + cost
	if q.line != nil {
		for _, backlog := range q.line.backlog[:level+1] {
			due += backlog
		}
	}
	return max(now, due)
}

// Join puts w in line, and serves it at once if its turn is now.
func (q *Queue) Join(w *Waiter, now int64) {
	w.Due = q.Due(now, w.Cost, w.Level)
	if q.line == nil {
		q.line = new(line)
	}
	w.place = q.line.waiters[w.Level].PushBack(w)
	q.line.backlog[w.Level] += w.Cost
	if q.first() == w {
		q.restart(now)
	}
}

// Leave takes w out of line. If it was served, and no call has gone since, the
// queue forgets that it went.
func (q *Queue) Leave(w *Waiter, now int64) {
	if !w.Served() {
		q.Serve(now)
	}
	if !w.Served() {
		q.remove(w)
	} else if q.Last == w.Due {
		q.Last = w.previous
	}
	q.restart(now)
}

// restart is called when another waiter has come to the front. If its turn would have been in
// the past it goes now, and the next one's turn is counted from now.
func (q *Queue) restart(now int64) {
	if first := q.first(); first != nil {
		previous := q.Last
		q.Last = max(q.Last, now-first.Cost)
		if q.Serve(now); first.Served() {
			first.previous = previous
		}
	}
}

// Serve lets every waiter go whose turn has come by now, and tells the next one
// when its own will.
func (q *Queue) Serve(now int64) {
	for w := q.first(); w != nil; w = q.first() {
		due := q.Last + w.Cost
		if due < w.Due && w.Wake != nil {
			w.Wake()
		}
		if w.Due = due; due > now {
			return
		}
		q.remove(w)
		w.previous, q.Last = q.Last, due
	}
}

func (q *Queue) first() *Waiter {
	if q.line == nil {
		return nil
	}
	level := 0
	for q.line.waiters[level].Len() == 0 {
		level++
	}
	w, _ := q.line.waiters[level].Front().Value.(*Waiter)
	return w
}

func (q *Queue) remove(w *Waiter) {
	q.line.waiters[w.Level].Remove(w.place)
	q.line.backlog[w.Level] -= w.Cost
	w.place = nil
	for level := range Levels {
		if q.line.waiters[level].Len() > 0 {
			return
		}
	}
	q.line = nil
}
