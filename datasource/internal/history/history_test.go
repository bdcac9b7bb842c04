package history

import (
	"context"
	"errors"
	"testing"
)

func TestOnlyAFallEndsAWatch(t *testing.T) {
	var tracker Tracker
	untilEnded := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	tracker.Begin()(10)

	err := tracker.Watch(t.Context(), func(context.Context) error {
		slow, fast := tracker.Begin(), tracker.Begin()
		fast(38)
		slow(12) // an older answer that arrives later is no fall
		return nil
	})
	if err != nil {
		t.Errorf("overlapping reads ended the watch: %v", err)
	}

	err = tracker.Watch(t.Context(), func(ctx context.Context) error {
		tracker.Begin()(9)
		return untilEnded(ctx)
	})
	if !errors.Is(err, errRewound) {
		t.Errorf("after a fall from 38 to 9: %v, want errRewound", err)
	}

	if err := tracker.Watch(t.Context(), func(context.Context) error { tracker.Begin()(10); return nil }); err != nil {
		t.Errorf("the new history was not accepted: %v", err)
	}
}
