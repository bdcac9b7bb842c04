package core_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/core"
)

// A jar is a cluster in which all rules draw on one pile of tokens. It shows
// the engine's side of sharing; package cluster tests the other on Redis.
type jar struct {
	tokens, budgets, tries atomic.Int64
}

func (j *jar) Share(core.SharedLimit) core.Budget { j.budgets.Add(1); return j }
func (j *jar) Health() core.ClusterHealth         { return core.ClusterHealth{} }
func (j *jar) Release()                           { j.budgets.Add(-1) }

func (j *jar) Take(_ context.Context, n int64, values []core.Value) core.Grant {
	for n *= int64(max(1, len(values))); ; {
		if left := j.tokens.Load(); left < n || j.tokens.CompareAndSwap(left, left-n) {
			return core.Grant{OK: left >= n}
		}
	}
}

// TryTake leaves every other call to Take, so that each test meets both.
func (j *jar) TryTake(n int64, values []core.Value) (core.Grant, bool) {
	if j.tries.Add(1)%2 == 1 {
		return core.Grant{}, false
	}
	return j.Take(context.Background(), n, values), true
}

func (j *jar) Refund(n int64, values []core.Value, _ core.Grant) { j.Charge(-n, values) }
func (j *jar) Charge(n int64, values []core.Value)               { j.tokens.Add(-n * int64(max(1, len(values)))) }

func shared(resource string, count float64) core.FlowRule {
	return core.FlowRule{Resource: resource, Count: count, ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 7}}
}

func TestClusterRulesAskTheirBudget(t *testing.T) {
	var j jar
	j.tokens.Store(4)
	rules := flows(shared("a", 1))
	rules.ParamFlow = []core.ParamFlowRule{{Resource: "b", Count: 1, ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 7}}}
	r := newRig(t, rules, core.WithCluster(&j))
	r.want("pass pass", "a")
	r.want("pass pass", "b")
	r.want("pass param-flow", "b", core.WithValue(core.ListOf(core.ValueOf(1), core.ValueOf(2))))
	r.want("flow", "a")
	equal(t, "blocked", r.stats("a").Blocked(), 1)

	r.load(flows(shared("a", 2)))
	equal(t, "budgets after a swap", j.budgets.Load(), 1)
	_ = r.Close()
	equal(t, "budgets after Close", j.budgets.Load(), 0)
}

func TestLocalLimitStaysExactBesideAClusterRule(t *testing.T) {
	var j jar
	j.tokens.Store(1 << 40)
	r := newRig(t, flows(core.FlowRule{Resource: "a", Count: 5000}, shared("a", 1)), core.WithCluster(&j))
	equal(t, "passes", stampede(20_000, r.caller("a")), 5000)
}

func TestUnshareableRulesAreEnforcedLocally(t *testing.T) {
	r := newRig(t, flows(shared("a", 1)))
	r.want("pass flow", "a")
	equal(t, "reason", r.Rules()[0].Unshared, "the engine has no cluster")

	rule := shared("a", 1)
	rule.Strategy, rule.RefResource = core.Related, "b"
	r = newRig(t, flows(rule), core.WithCluster(new(jar)))
	r.want("pass", "a")
	r.enter("b")
	r.want("flow", "a")
	equal(t, "has a reason", r.Rules()[0].Unshared != "", true)
}

func TestSourcesCannotClaimOneFlowID(t *testing.T) {
	var j jar
	r := newRig(t, flows(shared("a", 1)), core.WithCluster(&j))
	if err := r.Load("second", flows(shared("b", 1))); err == nil || !strings.Contains(err.Error(), "flowId 7") {
		t.Errorf("got %v", err)
	}
	equal(t, "the same rule", r.Load("second", flows(shared("a", 1))), nil)
	equal(t, "budgets", j.budgets.Load(), 1)
}

func TestACancelledWaitForTheClusterIsNoBlock(t *testing.T) {
	r := newRig(t, flows(shared("a", 1)), core.WithCluster(new(jar)))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Enter(ctx, "a")
	equal(t, "error", err, context.Canceled)
	equal(t, "blocked", r.stats("a").Blocked(), 0)
}
