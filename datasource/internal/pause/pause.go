// Package pause waits between tries, for as long as a context allows.
package pause

import (
	"context"
	"time"
)

// For waits for d, and reports whether ctx lasted that long.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
