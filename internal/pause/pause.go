// Package pause sleeps under a context.
package pause

import (
	"context"
	"time"
)

// For sleeps for d and returns true. If ctx ends first, it returns false at once.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
