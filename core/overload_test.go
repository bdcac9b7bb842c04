package core_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func adaptiveRule(ceiling float64) core.FlowRule {
	return core.FlowRule{Resource: "db", Grade: core.InFlight, Count: ceiling, Adaptive: true}
}

// inBubble runs a test with an engine on the real clock, in virtual time.
func inBubble(t *testing.T, rules core.Rules, test func(*testing.T, *core.Engine)) {
	synctest.Test(t, func(t *testing.T) {
		engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
		defer engine.Close()
		require.NoError(t, engine.Load("test", rules))
		test(t, engine)
	})
}

func onlyLimit(t *testing.T, engine *core.Engine) core.AdaptiveStatus {
	t.Helper()
	limits := slices.Collect(engine.AdaptiveLimits())
	require.Len(t, limits, 1)
	return limits[0]
}

// A backend has ten workers that take 50 ms on average, so it can serve 200 calls a second.
type backend struct {
	engine          *core.Engine
	workers         chan struct{}
	calls           sync.WaitGroup
	served, refused atomic.Int64
}

func newBackend(engine *core.Engine) *backend {
	return &backend{engine: engine, workers: make(chan struct{}, 10)}
}

// send makes calls at a steady rate, and if other is not nil, as many again for it to handle.
func (b *backend) send(perSecond, seconds int, other func(core.Entry)) {
	random := rand.New(rand.NewPCG(1, 2))
	b.served.Store(0)
	b.refused.Store(0)
	for range perSecond * seconds {
		time.Sleep(time.Second / time.Duration(perSecond))
		work := time.Duration(5+random.IntN(91)) * time.Millisecond
		if other != nil {
			b.start(new(atomic.Int64), other)
		}
		b.start(&b.refused, func(entry core.Entry) {
			b.workers <- struct{}{}
			time.Sleep(work)
			<-b.workers
			b.served.Add(1)
			entry.Exit(nil)
		})
	}
}

func (b *backend) start(refused *atomic.Int64, handle func(core.Entry)) {
	b.calls.Go(func() {
		if entry, err := b.engine.Enter(context.Background(), "db"); err != nil {
			refused.Add(1)
		} else {
			handle(entry)
		}
	})
}

func TestAdaptiveLimitKeepsWhatItLearntAcrossAnEdit(t *testing.T) {
	rules := flows(adaptiveRule(1000))
	rules.Degrade = []core.DegradeRule{touchy("db")}
	inBubble(t, rules, func(t *testing.T, engine *core.Engine) {
		b := newBackend(engine)
		defer b.calls.Wait()
		b.send(100, 5, nil)
		assert.Zero(t, b.refused.Load())
		assert.False(t, onlyLimit(t, engine).Limiting)

		b.send(600, 5, nil)
		rules.Flow[0].Count = 2000
		require.NoError(t, engine.Load("test", rules))
		status := onlyLimit(t, engine)
		assert.True(t, status.Limiting)
		assert.InDelta(t, 14, status.Limit, 5)
		assert.InDelta(t, 50, status.UnloadedLatency.Milliseconds(), 10)
		assert.Greater(t, status.Refused(core.PriorityNormal), int64(1500))

		b.send(600, 2, nil)
		assert.InDelta(t, 400, b.served.Load(), 50)
		for breaker := range engine.Breakers() {
			assert.Equal(t, core.BreakerClosed, breaker.State, "shed calls are no failures")
		}
	})
}

func TestOddCallsDoNotMisleadAnAdaptiveLimit(t *testing.T) {
	var calls atomic.Int64
	for name, odd := range map[string]func(core.Entry){
		"fast failures": func(entry core.Entry) { entry.Exit(errWork) },
		"streams": func(entry core.Entry) {
			if calls.Add(1)%10 == 0 {
				time.Sleep(50 * time.Millisecond)
				entry.Replied()
				time.Sleep(8 * time.Second)
			}
			entry.Abandon()
		},
		"hung calls": func(entry core.Entry) {
			if calls.Add(1)%100 == 0 {
				time.Sleep(12 * time.Second)
			}
			entry.Exit(errWork)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, flows(adaptiveRule(core.NoCeiling)), func(t *testing.T, engine *core.Engine) {
				b := newBackend(engine)
				defer b.calls.Wait()
				b.send(100, 5, nil)
				b.send(100, 15, odd)
				assert.Zero(t, b.refused.Load(), "without overload")

				b.send(400, 5, odd)
				b.send(400, 5, odd)
				assert.Greater(t, b.served.Load(), int64(850), "of 1,000 under overload")
				assert.Less(t, onlyLimit(t, engine).Limit, int64(60))
			})
		})
	}
}

func TestAdaptiveLimitRecoversWhenEveryCallHasHung(t *testing.T) {
	inBubble(t, flows(adaptiveRule(core.NoCeiling)), func(t *testing.T, engine *core.Engine) {
		b := newBackend(engine)
		defer b.calls.Wait()
		b.send(100, 5, nil)
		for range 500 {
			b.start(new(atomic.Int64), func(core.Entry) {}) // never ended
		}
		b.send(100, 5, nil)
		b.send(100, 5, nil)
		assert.Zero(t, b.refused.Load())
	})
}

func TestAdaptiveLimitRecoversFromAnOutageOfTimeouts(t *testing.T) {
	inBubble(t, flows(adaptiveRule(core.NoCeiling)), func(t *testing.T, engine *core.Engine) {
		b := newBackend(engine)
		defer b.calls.Wait()
		b.send(100, 5, nil)
		for range 3000 {
			time.Sleep(10 * time.Millisecond)
			b.start(new(atomic.Int64), func(entry core.Entry) {
				time.Sleep(time.Second)
				entry.Exit(context.DeadlineExceeded)
			})
		}
		assert.Less(t, onlyLimit(t, engine).Limit, int64(10))
		b.send(100, 10, nil)
		b.send(100, 5, nil)
		assert.Zero(t, b.refused.Load())
	})
}

func TestShadowAdaptiveRuleOnlyEstimates(t *testing.T) {
	rule := adaptiveRule(core.NoCeiling)
	rule.Mode = core.Shadow
	inBubble(t, flows(rule), func(t *testing.T, engine *core.Engine) {
		b := newBackend(engine)
		defer b.calls.Wait()
		b.send(100, 5, nil)
		assert.Zero(t, engine.Rules()[0].Blocked)
		b.send(400, 5, nil)
		assert.Zero(t, b.refused.Load())
		assert.Positive(t, engine.Rules()[0].Blocked)
		status := onlyLimit(t, engine)
		assert.True(t, status.Estimate && status.Limiting)
	})
}

func TestAdaptiveWaitersGoByPriorityAndNewestFirst(t *testing.T) {
	rule := adaptiveRule(1)
	rule.Priorities = &core.Priorities{{LimitApp: "crawler", Priority: core.PriorityBulk}, {LimitApp: "checkout", Priority: core.PriorityCritical}}
	inBubble(t, flows(rule), func(t *testing.T, engine *core.Engine) {
		first, err := engine.Enter(t.Context(), "db")
		require.NoError(t, err)
		order := make(chan string, 5)
		call := func(name string, options ...core.CallOption) {
			go func() {
				if entry, err := engine.Enter(t.Context(), "db", options...); assert.NoError(t, err) {
					order <- name + ":" + core.PriorityOf(entry.Context()).String()
					entry.Exit(nil)
				}
			}()
			synctest.Wait()
		}
		call("old")
		call("rule", core.WithOrigin("checkout"))
		call("new")
		call("inherited", core.WithOrigin("crawler"), core.InheritPriority(core.PriorityCritical))
		call("option", core.WithOrigin("checkout"), core.WithPriority(core.PriorityLow))
		assert.EqualValues(t, 5, onlyLimit(t, engine).Waiting)
		first.Exit(nil)
		for _, want := range []string{"rule:critical", "new:normal", "old:normal", "option:low", "inherited:bulk"} {
			assert.Equal(t, want, <-order)
		}
	})
}

func TestAWaitUnderAnAdaptiveLimitEnds(t *testing.T) {
	inBubble(t, flows(adaptiveRule(1)), func(t *testing.T, engine *core.Engine) {
		first, err := engine.Enter(t.Context(), "db")
		require.NoError(t, err)
		wait := func(ctx context.Context) (time.Duration, error) {
			start := time.Now()
			_, err := engine.Enter(ctx, "db")
			return time.Since(start), err
		}

		waited, err := wait(t.Context())
		refusal, _ := errors.AsType[*core.BlockError](err)
		assert.True(t, refusal.Shed())
		assert.Equal(t, 500*time.Millisecond, waited)

		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		waited, err = wait(hurried)
		assert.ErrorIs(t, err, core.ErrBlocked)
		assert.Equal(t, 50*time.Millisecond, waited)

		leaving, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, leave)
		_, err = wait(leaving)
		assert.ErrorIs(t, err, context.Canceled)

		first.Exit(nil)
		status := onlyLimit(t, engine)
		assert.Zero(t, status.InFlight+status.Waiting)
		assert.EqualValues(t, 2, status.Refused(core.PriorityNormal))
	})
}

func TestAdaptiveCeilingIsExactAndCountsStreams(t *testing.T) {
	rule := adaptiveRule(3)
	rule.Regex, rule.MaxQueueingTime = true, core.NoWait
	r := newRig(t, flows(rule))
	var running, most atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 2000 {
				if entry, err := r.Enter(t.Context(), "db"); err == nil {
					if n := running.Add(1); n > 3 {
						most.Store(n)
					}
					running.Add(-1)
					entry.Exit(nil)
				}
			}
		})
	}
	callers.Wait()
	assert.Zero(t, most.Load())
	for range 3 {
		r.enter("db").Replied()
	}
	assert.False(t, r.refusal("db").Shed())
	assert.Zero(t, r.slept.Load())
}

func TestAdaptiveSystemRuleSparesEssentialCallsAndHeedsAResourcesPriority(t *testing.T) {
	r := newRig(t, core.Rules{
		System: []core.SystemRule{{Adaptive: true}},
		Flow:   []core.FlowRule{{Resource: "report", Count: 1e6, Priorities: &core.Priorities{{LimitApp: core.AllCallers, Priority: core.PriorityBulk}}}},
	})
	r.passes(10, "page", core.Inbound())
	for range onlyLimit(t, r.Engine).Limit {
		r.enter("page", core.Inbound())
	}
	assert.True(t, r.refusal("page", core.Inbound(), core.Also("report")).Shed())
	assert.EqualValues(t, 1, onlyLimit(t, r.Engine).Refused(core.PriorityBulk))
	r.want("pass", "health", core.Inbound(), core.Essential())
	r.want("pass", "outbound")
}

func TestAdaptiveRulesThatCannotWorkAreRefused(t *testing.T) {
	for field, edit := range map[string]func(*core.FlowRule){
		"Grade":               func(r *core.FlowRule) { r.Grade = core.Rate },
		"ClusterMode":         func(r *core.FlowRule) { r.ClusterMode, r.Cluster.FlowID = true, 1 },
		"Strategy":            func(r *core.FlowRule) { r.Strategy, r.RefResource = core.Related, "other" },
		"RetryBudget":         func(r *core.FlowRule) { r.RetryBudget = 10 },
		"Priorities.LimitApp": func(r *core.FlowRule) { r.Priorities = &core.Priorities{{LimitApp: "a"}, {LimitApp: "a"}} },
	} {
		rule := adaptiveRule(10)
		edit(&rule)
		if faults := rule.WithDefaults().Faults(); assert.Len(t, faults, 1, field) {
			assert.Equal(t, field, faults[0].Field)
		}
	}
}
