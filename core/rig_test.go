package core_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	epoch   = time.UnixMilli(1_700_000_040_000)
	errWork = errors.New("the work failed")
)

// A rig is an engine on a clock that moves only when told. Sleeps return at
// once, so calls made in a row all arrive at the same instant.
type rig struct {
	*core.Engine
	t              *testing.T
	elapsed, slept atomic.Int64
	host           core.HostReadings
}

func newRig(t *testing.T, rules core.Rules, options ...core.Option) *rig {
	t.Helper()
	r := &rig{t: t}
	r.Engine = core.New(append([]core.Option{
		core.WithClock(r), core.WithHost(r), core.WithLogger(slog.New(slog.DiscardHandler)),
	}, options...)...)
	t.Cleanup(func() { _ = r.Close() })
	r.load(rules)
	return r
}

func (r *rig) Now() time.Time          { return epoch.Add(time.Duration(r.elapsed.Load())) }
func (r *rig) Read() core.HostReadings { return r.host }

func (r *rig) Sleep(_ context.Context, d time.Duration) error {
	r.slept.Add(int64(d))
	return nil
}

func (r *rig) at(millis int) *rig {
	r.elapsed.Store(int64(millis) * int64(time.Millisecond))
	return r
}

func (r *rig) load(rules core.Rules) {
	r.t.Helper()
	if err := r.Load("test", rules); err != nil {
		r.t.Fatal(err)
	}
}

// enter makes a call that must pass, and leaves it in flight.
func (r *rig) enter(resource string, options ...core.CallOption) core.Entry {
	r.t.Helper()
	entry, err := r.Enter(r.t.Context(), resource, options...)
	if err != nil {
		r.t.Fatalf("at %v: %v", time.Duration(r.elapsed.Load()), err)
	}
	return entry
}

// refusal makes a call that must be refused.
func (r *rig) refusal(resource string, options ...core.CallOption) *core.BlockError {
	r.t.Helper()
	_, err := r.Enter(r.t.Context(), resource, options...)
	refusal, ok := errors.AsType[*core.BlockError](err)
	if !ok {
		r.t.Fatalf("at %v, %s: got %v, want a refusal", time.Duration(r.elapsed.Load()), resource, err)
	}
	return refusal
}

// try makes a call that ends at once, and returns "pass", its wait, or the kind
// that refused it.
func (r *rig) try(resource string, options ...core.CallOption) string {
	r.slept.Store(0)
	entry, err := r.Enter(r.t.Context(), resource, options...)
	entry.Exit(nil)
	if blocked, ok := errors.AsType[*core.BlockError](err); ok {
		return string(blocked.Kind())
	}
	if wait := r.slept.Load(); wait > 0 {
		return time.Duration(wait).String()
	}
	return "pass"
}

// want makes one call for each word, which is what try must return.
func (r *rig) want(verdicts, resource string, options ...core.CallOption) {
	r.t.Helper()
	var got []string
	for range strings.FieldsSeq(verdicts) {
		got = append(got, r.try(resource, options...))
	}
	if got := strings.Join(got, " "); got != verdicts {
		r.t.Errorf("at %v, %s: got %q, want %q", time.Duration(r.elapsed.Load()), resource, got, verdicts)
	}
}

// passes returns how many of n calls in a row pass.
func (r *rig) passes(n int, resource string, options ...core.CallOption) (passed int) {
	for range n {
		if r.try(resource, options...) == "pass" {
			passed++
		}
	}
	return passed
}

func (r *rig) stats(resource string) core.Stats {
	for name, stats := range r.Resources() {
		if name == resource {
			return stats
		}
	}
	return core.Stats{}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func flows(rules ...core.FlowRule) core.Rules        { return core.Rules{Flow: rules} }
func params(rules ...core.ParamFlowRule) core.Rules  { return core.Rules{ParamFlow: rules} }
func breakers(rules ...core.DegradeRule) core.Rules  { return core.Rules{Degrade: rules} }
func callers(rules ...core.AuthorityRule) core.Rules { return core.Rules{Authority: rules} }
func systems(rules ...core.SystemRule) core.Rules    { return core.Rules{System: rules} }

// touchy is a breaker that one error opens for ten seconds.
func touchy(resource string) core.DegradeRule {
	return core.DegradeRule{Resource: resource, Grade: core.ErrorCount, MinRequests: 1, OpenFor: 10 * time.Second}
}

func queue(resource string, count float64) core.FlowRule {
	return core.FlowRule{Resource: resource, Count: count, Behavior: core.Queue, MaxQueueingTime: 500 * time.Millisecond}
}
