// Package history ends the watches on a store whose numbered history can no
// longer be trusted. After a restore the numbers fall, and a watch that waits for
// a higher one stays silent through new writes.
package history

import (
	"context"
	"errors"
	"sync"
)

// errRewound is why watches end when the store's index falls.
var errRewound = errors.New("the store went back to an earlier revision")

// A Tracker follows a store's index. The zero value is ready, and safe for concurrent use.
type Tracker struct {
	mu      sync.Mutex
	highest uint64
	epoch   context.Context // of the present watches; nil if none has begun
	end     context.CancelCauseFunc
}

// Watch runs watch under a context that also ends at the next Break, and then
// returns the cause of that.
func (t *Tracker) Watch(ctx context.Context, watch func(context.Context) error) error {
	t.mu.Lock()
	if t.epoch == nil {
		t.epoch, t.end = context.WithCancelCause(context.Background())
	}
	epoch := t.epoch
	t.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(epoch, cancel)()
	err := watch(ctx)
	if epoch.Err() != nil {
		return context.Cause(epoch)
	}
	return err
}

// Break ends the present watches.
func (t *Tracker) Break(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.breakLocked(cause)
}

func (t *Tracker) breakLocked(cause error) {
	if t.epoch != nil {
		t.end(cause)
		t.epoch = nil
	}
}

// Begin is called before a read, and its result with the index that the read
// gave. The index is compared with the one known before the read began, since overlapping
// reads may finish in any order.
func (t *Tracker) Begin() (observe func(index uint64)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.highest
	return func(index uint64) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if index < known {
			t.highest = 0
			t.breakLocked(errRewound)
		}
		t.highest = max(t.highest, index)
	}
}
