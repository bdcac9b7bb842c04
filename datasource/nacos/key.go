package nacos

import (
	"context"
	"fmt"
	"sync"

	"github.com/nacos-group/nacos-sdk-go/v2/vo"
	"github.com/sluice/sluice/internal/pause"
)

// A key names a config within a namespace.
type key struct{ dataID, group string }

func (k key) param() vo.ConfigParam { return vo.ConfigParam{DataId: k.dataID, Group: k.group} }

// turns holds a channel of one slot for each key that has been throttled.
// It spans the process because the SDK's throttle does.
var turns sync.Map

// throttle repeats read until the SDK, which allows five a second, lets it
// through. Waiting callers take turns, or some would never be served. A refused attempt costs
// no request, and attempts must be frequent to compete with the SDK's own listener.
func (k key) throttle(ctx context.Context, read func() (string, error)) (string, error) {
	content, err := read()
	if err == nil || !throttled.MatchString(err.Error()) {
		return content, err
	}
	entry, _ := turns.LoadOrStore(k, make(chan struct{}, 1))
	turn := entry.(chan struct{})
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
	}
	for pause.For(ctx, pollPause) {
		if content, err = read(); err == nil || !throttled.MatchString(err.Error()) {
			return content, err
		}
	}
	return "", fmt.Errorf("%w: %w", errThrottled, ctx.Err())
}
