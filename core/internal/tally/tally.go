// Package tally provides a counter that stays small until cores compete for it.
package tally

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

// A Counter only goes up. The zero value is ready, and safe for concurrent use.
type Counter struct {
	base    atomic.Int64
	striped atomic.Pointer[xsync.Counter]
}

// Add adds n, which must not be negative.
func (c *Counter) Add(n int64) {
	if c.striped.Load() == nil {
		if old := c.base.Load(); c.base.CompareAndSwap(old, old+n) {
			return
		}
		c.striped.CompareAndSwap(nil, xsync.NewCounter())
	}
	c.striped.Load().Add(n)
}

// Value returns the count so far.
func (c *Counter) Value() int64 {
	if striped := c.striped.Load(); striped != nil {
		return c.base.Load() + striped.Value()
	}
	return c.base.Load()
}
