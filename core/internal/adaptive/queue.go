package adaptive

// A WaitState is what has become of a waiter.
type WaitState uint8

// The states of a waiter.
const (
	Waiting WaitState = iota
	Served            // it has a slot
	Dropped           // it has left the queue without one
)

// A Waiter is a call in a limiter's queue. The limiter's Mutex guards it.
type Waiter struct {
	Level int
	Wake  func() // called, with the Mutex held, when the limiter serves or drops it

	State WaitState
	Slot  Slot // once it is served

	newer, older *Waiter
}

func (w *Waiter) end(state WaitState) {
	w.State = state
	w.Wake()
}

// A queue serves the most important level first, and within a level the newest
// waiter. Under overload some calls must be refused anyway. Serving the oldest
// first would make all the others wait as long as they can, too.
type queue struct {
	levels [Levels]struct{ newest, oldest *Waiter }
	size   int64
}

func (q *queue) push(w *Waiter) {
	level := &q.levels[w.Level]
	if w.older = level.newest; w.older == nil {
		level.oldest = w
	} else {
		w.older.newer = w
	}
	level.newest = w
	q.size++
}

func (q *queue) remove(w *Waiter) *Waiter {
	level := &q.levels[w.Level]
	if w.newer == nil {
		level.newest = w.older
	} else {
		w.newer.older = w.older
	}
	if w.older == nil {
		level.oldest = w.newer
	} else {
		w.older.newer = w.newer
	}
	w.newer, w.older = nil, nil
	q.size--
	return w
}

// first returns the waiter to serve next, or nil.
func (q *queue) first() *Waiter {
	for _, level := range q.levels {
		if level.newest != nil {
			return level.newest
		}
	}
	return nil
}

// last returns the waiter that would be served last, or nil.
func (q *queue) last() *Waiter {
	for i := Levels - 1; i >= 0; i-- {
		if w := q.levels[i].oldest; w != nil {
			return w
		}
	}
	return nil
}
