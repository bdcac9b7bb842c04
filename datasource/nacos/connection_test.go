package nacos

import (
	"testing"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/util"
)

func TestOvertakenCallbackIsOnlyAHint(t *testing.T) {
	var l listener
	now := time.Now()
	for _, step := range []struct {
		after             time.Duration
		content           string
		deliver, replaces string
	}{
		{0, "v1", "", ""},
		{time.Second, "v3", "v3", "v1"},
		{time.Millisecond, "v2", "", ""},
		{time.Second, "v4", "v4", "v2"}, // not the v3 in force, so the binding reads
		{time.Second, "", "", ""},
		{time.Second, "v5", "", ""},
	} {
		now = now.Add(step.after)
		if got := l.next(step.content, now); string(got.Data) != step.deliver || got.Replaced != util.Md5(step.replaces) {
			t.Errorf("the callback with %q gave %+v, want %q in place of %q", step.content, got, step.deliver, step.replaces)
		}
	}
}
