package cluster

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/cluster/internal/ledger/model"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/fleettest"
)

// A world is a fleet of real Clusters on the virtual time of a synctest bubble,
// with a model of Redis at the far end of a network that can be made bad.
type world struct {
	t        *testing.T
	seed     uint64
	clusters []*Cluster
	paths    []*path

	mu        sync.Mutex
	redis     model.Redis
	cost      time.Duration // of a request, during which Redis does nothing else
	busyUntil time.Duration
	step      time.Duration // of Redis's clock
}

// A path is the network between one instance and Redis.
type path struct {
	world  *world
	random *rand.Rand // this and the conditions are guarded by the world's mutex
	conditions
}

type conditions struct {
	rtt     time.Duration // at most: each way takes up to a fifth less than half
	refuses bool          // connections are refused
	silent  bool          // requests vanish
	loss    float64       // the chance that a request runs and its reply vanishes
}

var nearby = conditions{rtt: 500 * time.Microsecond}

// newWorld starts instances whose clocks are minutes apart, and lets them meet.
func newWorld(t *testing.T, seed uint64, instances int, network conditions) *world {
	w := &world{t: t, seed: seed}
	for range instances {
		w.add(network, Options{})
	}
	time.Sleep(1500 * time.Millisecond)
	return w
}

func (w *world) add(network conditions, opts Options) *Cluster {
	p := &path{world: w, random: rand.New(rand.NewPCG(w.seed, ^uint64(len(w.paths)))), conditions: network}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	opts.NoState = opts.StateDir == ""
	c, err := newCluster("simulation", opts)
	require.NoError(w.t, err)
	c.epoch = c.epoch.Add(-time.Duration(p.random.Int64N(int64(10 * time.Minute))))
	c.random = func() float64 {
		w.mu.Lock()
		defer w.mu.Unlock()
		return p.random.Float64()
	}
	require.NoError(w.t, c.start(w.t.Context(), p, "", opts))
	w.t.Cleanup(func() { require.NoError(w.t, c.Close()) })
	w.clusters, w.paths = append(w.clusters, c), append(w.paths, p)
	return c
}

// clock is Redis's clock, but for any step.
func (w *world) clock() time.Duration { return time.Duration(time.Now().UnixNano()) + 7*time.Minute }

// change alters the world under its lock.
func (w *world) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) setNetwork(network conditions) {
	w.change(func() {
		for _, p := range w.paths {
			p.conditions = network
		}
	})
}

func (w *world) evict() { w.change(w.redis.Evict) }
func (w *world) flush() { w.change(func() { w.redis = model.Redis{} }) }

// at runs f when Redis's clock shows a time.
func (w *world) at(when time.Duration, f func()) { time.AfterFunc(when-w.clock(), f) }

// load returns even traffic that starts on a second soon to come.
func (w *world) load(rate float64, length time.Duration) fleettest.Load {
	start := w.clock().Truncate(time.Second) + time.Second
	return fleettest.Load{
		Start: start, End: start + length, Instances: len(w.clusters),
		Rate: rate, Bucket: 100 * time.Millisecond, Seed: w.seed,
	}
}

// drive puts a load on a rule and returns each instance's record.
func (w *world) drive(load fleettest.Load, rule core.FlowRule) []fleettest.Record {
	return w.driveBudgets(load, func(c *Cluster) *Budget { return c.Flow(rule) })
}

func (w *world) driveBudgets(load fleettest.Load, budget func(*Cluster) *Budget, values ...core.Value) []fleettest.Record {
	records := make([]fleettest.Record, len(w.clusters))
	var drivers sync.WaitGroup
	for i, c := range w.clusters {
		drivers.Go(func() {
			b := budget(c)
			defer b.Release()
			records[i] = load.Drive(w.t.Context(), i, w.clock, b, values...)
		})
	}
	drivers.Wait()
	return records
}

func (w *world) roundTrips() (sum int64) {
	for _, c := range w.clusters {
		sum += c.Health().RoundTrips
	}
	return sum
}

// travel carries a request to Redis, runs it there, and carries the reply back.
func (p *path) travel(ctx context.Context, requests int, run func(now time.Duration)) error {
	w := p.world
	w.mu.Lock()
	network := p.conditions
	way := func() time.Duration { return time.Duration(float64(p.rtt) * (0.4 + 0.1*p.random.Float64())) }
	out, back, lost := way(), way(), p.random.Float64() < p.loss
	w.mu.Unlock()

	time.Sleep(out)
	if network.refuses {
		time.Sleep(back)
		return errors.New("connection refused")
	}
	if !network.silent {
		var done time.Duration
		w.change(func() {
			w.busyUntil = max(w.busyUntil, w.clock()) + w.cost*time.Duration(requests)
			done = w.busyUntil
		})
		time.Sleep(done - w.clock())
		w.change(func() { run(w.clock() + w.step) })
	}
	if network.silent || lost {
		<-ctx.Done()
		return ctx.Err()
	}
	time.Sleep(back)
	return nil
}

func (p *path) Exchange(ctx context.Context, _ time.Duration, requests []ledger.Request) (replies []ledger.Reply, err error) {
	err = p.travel(ctx, len(requests), func(now time.Duration) {
		for _, r := range requests {
			replies = append(replies, p.world.redis.Exchange(now, r))
		}
	})
	return replies, err
}

func (p *path) Attend(ctx context.Context, presence ledger.Presence) (census ledger.Census, err error) {
	err = p.travel(ctx, 1, func(now time.Duration) {
		census = p.world.redis.Attend(now, presence)
	})
	return census, err
}

func (*path) Node(context.Context, string) (string, error) { return "", nil }
func (*path) Diagnose(_ context.Context, err error) error  { return err }
func (*path) Check(context.Context)                        {}
func (*path) Refresh(context.Context)                      {}

func globalRule(limit float64) core.FlowRule {
	return core.FlowRule{Resource: "r", Count: limit, ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 1, Global: true}}
}
