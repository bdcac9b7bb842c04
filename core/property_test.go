package core_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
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

// randomRules returns a document's worth of rules of every kind, in the order of checking.
// The rule at each position always counts the same thing, so that a new one there is an edit.
func randomRules(random *rand.Rand) []core.Rule {
	upTo := func(n int) float64 { return float64(1 + random.IntN(n)) }
	seconds := func() time.Duration { return time.Duration(upTo(3)) * time.Second }
	return []core.Rule{
		core.AuthorityRule{Resource: "group", LimitApp: []string{"y", "z"}[random.IntN(2)], Deny: true},
		core.SystemRule{QPS: new(5 + upTo(30)), MaxThread: new(int64(upTo(8)))},
		core.GatewayFlowRule{Resource: "group", Count: 3 + upTo(20), Interval: seconds()},
		core.ParamFlowRule{Resource: "a", Count: upTo(12), Duration: seconds()},
		core.ParamFlowRule{Resource: "a", Count: upTo(3), Grade: core.InFlight},
		core.QuotaRule{Resource: "group", Limit: int64(upTo(10)), Per: core.PerSecond, By: []core.Selector{"arg:0"}},
		core.FlowRule{Resource: "a", LimitApp: "x", Count: upTo(10)},
		core.FlowRule{Resource: "a", LimitApp: core.AllCallers, Count: 1 + upTo(6), Grade: core.InFlight},
		core.FlowRule{
			Resource: "a", LimitApp: core.AllCallers, Count: []float64{5, 10, 25}[random.IntN(3)],
			Behavior: core.Queue, MaxQueueingTime: time.Duration(upTo(8)) * 100 * time.Millisecond,
		},
		core.FlowRule{Resource: "a", LimitApp: core.AllCallers, Count: 3 + upTo(20)},
		core.FlowRule{Resource: "group", LimitApp: core.AllCallers, Count: 3 + upTo(20)},
		core.DegradeRule{Resource: "a", Grade: core.ErrorCount, Count: upTo(3), MinRequests: 2, OpenFor: seconds() / 4},
	}
}

func randomCall(random *rand.Rand, id int) *modelCall {
	c := &modelCall{
		id: id, resources: [][]string{{"a"}, {"a", "group"}, {"b", "group"}}[random.IntN(3)],
		origin: []string{"", "x", "y"}[random.IntN(3)], arg: random.IntN(3), n: 1 + int64(random.IntN(5)/4), inbound: random.IntN(2) == 0,
		takes: time.Duration(random.IntN(400)) * time.Millisecond, fails: random.IntN(4) == 0, probes: map[*modelState]int{},
	}
	if random.IntN(3) == 0 {
		c.leaves = time.Duration(1+random.IntN(300)) * time.Millisecond
	}
	return c
}

func (c *modelCall) enter(ctx context.Context, engine *core.Engine) (core.Entry, string) {
	options := []core.CallOption{core.WithOrigin(c.origin), core.WithArg(c.arg), core.WithCount(int(c.n))}
	for _, resource := range c.resources[1:] {
		options = append(options, core.Also(resource))
	}
	if c.inbound {
		options = append(options, core.Inbound())
	}
	entry, err := engine.Enter(ctx, c.resources[0], options...)
	if refusal, ok := errors.AsType[*core.BlockError](err); ok {
		return entry, string(refusal.Kind())
	} else if err != nil {
		return entry, "left"
	}
	return entry, "pass"
}

func (c *modelCall) err() error {
	if c.fails {
		return errWork
	}
	return nil
}

// A simulation runs the engine and the model side by side, a tick at a time.
type simulation struct {
	model
	t      *testing.T
	engine *core.Engine
	states []*modelState // by position in randomRules; nil while there is no such rule
	queues []*modelState // also those of removed rules, which may still have waiters
	calls  []*simulatedCall
	seen   map[string]int
}

type simulatedCall struct {
	*modelCall
	want   string      // the model's verdict, once it has one
	got    chan string // the engine's
	entry  core.Entry
	cancel func()
}

// edit changes some rules, and adds or removes a few.
func (s *simulation) edit(random *rand.Rand) {
	var rules core.Rules
	before := s.rules
	s.rules = nil
	for i, rule := range randomRules(random) {
		old := slices.IndexFunc(before, func(r *modelRule) bool { return r.state == s.states[i] })
		_, isHot := rule.(core.ParamFlowRule)
		switch {
		case random.IntN(3) == 0 && (!isHot || old < 0): // counts of values in flight outlive their rule
			s.states[i] = nil
			continue
		case old < 0:
			s.states[i] = &modelState{buckets: map[int]modelBucket{}}
			s.queues = append(s.queues, s.states[i])
		case random.IntN(2) == 0:
			rule = before[old].rule
		}
		s.rules = append(s.rules, &modelRule{rule, s.states[i]})
		rules.Add(rule)
	}
	require.NoError(s.t, s.engine.Load("test", rules))
}

// settle lets the waiters go whose turn has come, and compares every verdict that either side has.
func (s *simulation) settle() {
	for _, q := range s.queues {
		for len(q.line) > 0 && s.turn(q) == s.now {
			c := q.line[0]
			c.turns = append(c.turns, q)
			s.calls[c.id].want = s.try(c)
			q.leave(c)
		}
	}
	synctest.Wait()
	for _, c := range s.calls {
		if c.got == nil || c.want == "" && len(c.got) == 0 {
			continue
		}
		got := "a wait"
		if len(c.got) > 0 {
			got = <-c.got
		}
		if c.got = nil; got != c.want {
			s.t.Fatalf("at %v, call %d, which came at %v: got %s, want %q", s.now, c.id, c.arrived, got, c.want)
		}
		if s.seen[got]++; s.now > c.arrived {
			s.seen["waited, then "+got]++
		}
	}
}

func (s *simulation) step(random *rand.Rand) {
	s.settle()
	for _, c := range s.calls {
		switch {
		case c.want == "pass" && !c.ended && s.now >= c.admitted+c.takes:
			s.end(c.modelCall)
			c.entry.Exit(c.err())
			c.entry.Exit(errWork)
		case c.want == "" && c.leaves > 0 && s.now >= c.arrived+c.leaves:
			for _, q := range s.queues {
				q.leave(c.modelCall)
			}
			c.want = "left"
			c.cancel()
			s.settle()
		}
	}
	if s.now == 0 || random.IntN(150) == 0 {
		s.edit(random)
	}
	if random.IntN(6) == 0 {
		ctx, cancel := context.WithCancel(s.t.Context())
		c := &simulatedCall{modelCall: randomCall(random, len(s.calls)), got: make(chan string, 1), cancel: cancel}
		c.arrived, c.rules, s.calls = s.now, s.rules, append(s.calls, c)
		c.want = s.try(c.modelCall)
		go func(got chan<- string) {
			var verdict string
			c.entry, verdict = c.enter(ctx, s.engine)
			got <- verdict
		}(c.got)
		s.settle()
	}
}

var seeds = flag.Uint64("seeds", 25, "worlds to generate in each property test")

func TestGeneratedRulesAgreeWithTheModel(t *testing.T) {
	const tick = 5 * time.Millisecond // every cost in a queue is a multiple of it
	seen := map[string]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 12))
				s := &simulation{t: t, engine: realEngine(t, core.Rules{}), states: make([]*modelState, len(randomRules(random))), seen: seen}
				for ; s.now < 8*time.Second; s.now += tick {
					s.step(random)
					time.Sleep(tick)
				}
			})
		})
	}
	for _, verdict := range []string{
		"authority", "system", "gw-flow", "param-flow", "quota", "flow", "degrade", "waited, then pass", "waited, then left", "waited, then system",
	} {
		if seen[verdict] == 0 {
			t.Errorf("no call had the verdict %q", verdict)
		}
	}
}

// The same rules and calls, from many goroutines at once, with edits and callers that leave.
// The limits on calls in flight and the daily quota are never edited, so they must hold throughout.
func TestGeneratedRulesKeepTheirPromisesUnderConcurrency(t *testing.T) {
	const inFlight, daily = 6, 150
	for seed := range *seeds / 5 {
		synctest.Test(t, func(t *testing.T) {
			fixed := core.Rules{
				Flow:  []core.FlowRule{{Resource: "group", Grade: core.InFlight, Count: inFlight}},
				Quota: []core.QuotaRule{{Resource: "a", Limit: daily, Per: core.PerDay}},
			}
			engine := realEngine(t, fixed)
			var (
				inside, spent, passed, refused atomic.Int64
				wg                             sync.WaitGroup
			)
			for worker := range uint64(32) {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(seed, worker))
					for range 60 {
						if random.IntN(100) == 0 {
							var rules core.Rules
							rules.Add(randomRules(random)...)
							assert.NoError(t, engine.Load("edited", rules))
						}
						// Whole tenths of a second, so that many goroutines act at each instant.
						c := randomCall(random, 0)
						ctx, cancel := context.WithCancel(t.Context())
						timer := time.AfterFunc(cmp.Or(c.leaves.Round(100*time.Millisecond), time.Hour), cancel)
						entry, verdict := c.enter(ctx, engine)
						timer.Stop()
						var inGroup int64
						switch verdict {
						case "left":
						case "pass":
							if passed.Add(c.n); c.resources[0] == "a" {
								spent.Add(c.n)
							}
							if inGroup = int64(len(c.resources) - 1); inside.Add(inGroup) > inFlight {
								t.Error("too many calls are in flight")
							}
						default:
							refused.Add(c.n)
						}
						time.Sleep(c.takes.Round(100 * time.Millisecond))
						inside.Add(-inGroup)
						entry.Exit(c.err())
						entry.Abandon()
					}
				})
			}
			wg.Wait()

			var total [3]int64
			for _, s := range engine.Resources() {
				total = [3]int64{total[0] + s.Passed - s.Joined.Passed, total[1] + s.Blocked() - s.Joined.Blocked, total[2] + s.InFlight}
			}
			equal(t, "passed, refused and in flight", total, [3]int64{passed.Load(), refused.Load(), 0})

			// What refused calls and those that left did not spend is still there, to the last unit.
			require.NoError(t, engine.Load("edited", core.Rules{}))
			for {
				if _, err := engine.Enter(t.Context(), "a"); err != nil {
					break
				}
				spent.Add(1)
			}
			equal(t, "the quota", spent.Load(), daily)
		})
	}
}

// A user's bucket refuses after the route's has been charged. No other call may see that charge.
func TestAThrottledClientTakesNothingFromOthers(t *testing.T) {
	const limit = 2000
	r := newRig(t, core.Rules{
		GatewayFlow: []core.GatewayFlowRule{{Resource: "a", Count: limit + 1}},
		ParamFlow:   []core.ParamFlowRule{{Resource: "a", Count: 1}},
	})
	r.want("pass", "a", core.WithArg(-1))
	equal(t, "others that passed", stampede(4*limit, func(i int) bool {
		if i%4 == 0 {
			return r.caller("a", core.WithArg(i))(i)
		}
		return r.caller("a", core.WithValue(core.ListOf(core.ValueOf(-i-1), core.ValueOf(-1))))(i)
	}), limit)
}
