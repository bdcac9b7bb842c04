package core_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

// fallbacks answer with their own name and what they were told.
func fallbacks() *core.DoOptions[string] {
	return &core.DoOptions[string]{
		IsFailure: func(err error) bool { return !errors.Is(err, fs.ErrNotExist) },
		Blocked: func(ctx context.Context, refusal *core.BlockError) (string, error) {
			return "blocked: " + string(refusal.Kind()), ctx.Err()
		},
		Failed: func(ctx context.Context, err error) (string, error) { return "failed: " + err.Error(), ctx.Err() },
	}
}

func TestDoOutcomes(t *testing.T) {
	closed := core.Rules{Flow: []core.FlowRule{
		{Resource: "closed"}, {Resource: "nested", Strategy: core.Chain, RefResource: "open"},
	}}
	returns := func(err error) func(context.Context, *rig) error {
		return func(context.Context, *rig) error { return err }
	}
	for name, test := range map[string]struct {
		resource string
		work     func(context.Context, *rig) error
		options  *core.DoOptions[string]
		want     string
		wantErr  error
		failed   int64
	}{
		"success":            {"open", returns(nil), fallbacks(), "work", nil, 0},
		"failure":            {"open", returns(errWork), fallbacks(), "failed: the work failed", nil, 1},
		"failure, no option": {"open", returns(errWork), nil, "work", errWork, 1},
		"excused error":      {"open", returns(fs.ErrNotExist), fallbacks(), "work", fs.ErrNotExist, 0},
		"refusal":            {"closed", nil, fallbacks(), "blocked: flow", nil, 0},
		"refusal, no option": {"closed", nil, nil, "", core.ErrBlocked, 0},
		"refusal, only Failed": {"closed", nil, &core.DoOptions[string]{
			Failed: func(context.Context, error) (string, error) { return "failed", nil },
		}, "failed", nil, 0},
		"nested refusal": {"open", func(ctx context.Context, r *rig) error {
			_, err := r.Enter(ctx, "nested")
			return fmt.Errorf("inside: %w", err)
		}, fallbacks(), "blocked: flow", nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, closed)
			got, err := core.Do(t.Context(), r.Engine, test.resource, func(ctx context.Context) (string, error) {
				return "work", test.work(ctx, r)
			}, test.options)
			if got != test.want || !errors.Is(err, test.wantErr) {
				t.Errorf("got %q, %v; want %q, %v", got, err, test.want, test.wantErr)
			}
			equal(t, "failed", r.stats(test.resource).Failed, test.failed)
			equal(t, "in flight", r.stats(test.resource).InFlight, 0)
		})
	}
}

func TestDoTimeouts(t *testing.T) {
	const never = time.Hour
	for _, test := range []struct{ option, rule, caller, want time.Duration }{
		{time.Second, 0, never, time.Second},
		{0, time.Second, never, time.Second},
		{time.Second, time.Minute, never, time.Second},
		{time.Minute, time.Second, never, time.Second},
		{time.Minute, 0, time.Second, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, core.Rules{Degrade: []core.DegradeRule{
				{Resource: "slow", Grade: core.ErrorCount, Count: 10, OpenFor: time.Second, Timeout: test.rule},
			}})
			ctx, cancel := context.WithTimeout(t.Context(), test.caller)
			defer cancel()
			began := time.Now()
			_, err := core.Do(ctx, r.Engine, "slow", func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			}, &core.DoOptions[int]{Timeout: test.option})
			equal(t, fmt.Sprint(test), time.Since(began), test.want)
			equal(t, "error", err, context.DeadlineExceeded)
			equal(t, "failed", r.stats("slow").Failed, 1)
		})
	}
}

func TestDoKeepsALateResultAndCountsItAsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, options := newRig(t, core.Rules{}), fallbacks()
		options.Timeout = time.Second
		for _, takes := range []time.Duration{time.Millisecond, time.Minute} {
			got, err := core.Do(t.Context(), r.Engine, "deaf", func(context.Context) (string, error) {
				time.Sleep(takes)
				return "done", nil
			}, options)
			equal(t, "result", got, "done")
			equal(t, "error", err, nil)
		}
		equal(t, "failed", r.stats("deaf").Failed, 1)
	})
}

func TestDoPanicCountsAndGoesOn(t *testing.T) {
	r := newRig(t, core.Rules{})
	defer func() {
		equal(t, "panic", recover(), any("asked to"))
		equal(t, "failed", r.stats("crash").Failed, 1)
		equal(t, "in flight", r.stats("crash").InFlight, 0)
	}()
	_, _ = core.Do(t.Context(), r.Engine, "crash", func(context.Context) (string, error) { panic("asked to") }, fallbacks())
}

func TestDoCancelledProbeDecidesNothing(t *testing.T) {
	r := newRig(t, core.Rules{Degrade: []core.DegradeRule{
		{Resource: "db", Grade: core.ErrorCount, MinRequests: 1, OpenFor: time.Second},
	}})
	r.enter("db").Exit(errWork)
	r.at(1000)
	ctx, cancel := context.WithCancel(t.Context())
	runs := 0
	for range 2 { // the second finds its context cancelled
		_, err := core.Do(ctx, r.Engine, "db", func(ctx context.Context) (string, error) {
			runs++
			cancel()
			return "", ctx.Err()
		}, fallbacks())
		equal(t, "error", err, context.Canceled)
	}
	cancel()
	equal(t, "runs", runs, 1)
	probe := r.enter("db")
	r.want("degrade", "db")
	probe.Exit(nil)
	r.want("pass pass", "db")
}

func TestDoIsABulkhead(t *testing.T) {
	r := newRig(t, core.Rules{Flow: []core.FlowRule{{Resource: "db", Grade: core.InFlight, Count: 3}}})
	var descend func(context.Context) (int, error)
	descend = func(ctx context.Context) (int, error) {
		depth, _ := core.Do(ctx, r.Engine, "db", descend, nil)
		return depth + 1, nil
	}
	for range 2 {
		depth, _ := core.Do(t.Context(), r.Engine, "db", descend, nil)
		equal(t, "calls at once", depth, 3)
	}
}

func ExampleDo() {
	engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
	defer engine.Close()
	_ = engine.Load("example", core.Rules{Flow: []core.FlowRule{{Resource: "getPrice", Count: 1, StatInterval: time.Minute}}})
	ctx := context.Background()
	fetchPrice := func(context.Context) (string, error) { return "12.50", nil }

	for range 2 {
		price, err := core.Do(ctx, engine, "getPrice", fetchPrice, &core.DoOptions[string]{
			Timeout: 500 * time.Millisecond,
			Blocked: func(context.Context, *core.BlockError) (string, error) { return "busy", nil },
			Failed:  func(context.Context, error) (string, error) { return "unknown", nil },
		})
		fmt.Println(price, err)
	}
	// Output:
	// 12.50 <nil>
	// busy <nil>
}

func TestDoCountsALateResultWhoseCallerHasGivenUpToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, core.Rules{})
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := core.Do(ctx, r.Engine, "deaf", func(context.Context) (int, error) {
			time.Sleep(time.Minute)
			return 0, nil
		}, &core.DoOptions[int]{Timeout: time.Second})
		equal(t, "error", err, nil)
		equal(t, "failed", r.stats("deaf").Failed, 1)
	})
}

func TestOverloadedQueueServesCallersWithShortDeadlines(t *testing.T) {
	hot := core.ParamFlowRule{Resource: "a", Count: 50, Behavior: core.Queue, MaxQueueingTime: 500 * time.Millisecond}
	for _, rules := range []core.Rules{flows(queue("a", 50)), params(hot)} {
		synctest.Test(t, func(t *testing.T) {
			engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
			defer engine.Close()
			equal(t, "load", engine.Load("test", rules), nil)
			options := fallbacks()
			options.Call = []core.CallOption{core.WithArg(1)}
			results := make(chan string, 1000)
			for range cap(results) { // twice the limit, for ten seconds
				go func() {
					ctx, cancel := context.WithTimeout(t.Context(), 305*time.Millisecond)
					defer cancel()
					result, _ := core.Do(ctx, engine, "a", func(context.Context) (string, error) { return "done", nil }, options)
					results <- result
				}()
				time.Sleep(10 * time.Millisecond)
			}
			got := map[string]int{}
			for range cap(results) {
				got[<-results]++
			}
			equal(t, "results", fmt.Sprint(got), "map[done:515 failed: context deadline exceeded:485]")
		})
	}
}
