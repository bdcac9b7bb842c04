package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

const (
	// reportGrace is how long, after an outage, long windows keep to their shares. The
	// others need that time to find Redis again and report what they spent. Until
	// then Redis would grant those tokens a second time.
	reportGrace = 1500 * time.Millisecond

	probeInterval = 200 * time.Millisecond // between attempts during an outage
	minRest       = 20 * time.Millisecond  // between the watcher's rounds, however often it is woken
)

func (c *Cluster) wakeWatcher() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// connect makes the first attempt to reach Redis and join the fleet.
func (c *Cluster) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*c.ioTimeout)
	defer cancel()
	home := &c.fleet.route
	node, err := c.store.Node(ctx, home.key)
	l := newLink(c, node)
	c.links[node], c.routes[home] = l, struct{}{}
	home.link.Store(l)

	if err == nil {
		err = c.attend(ctx, int(c.fleet.members.Load()))
	}
	var rtt time.Duration
	if err == nil {
		// Keys of many slots ready the way to each node of a Redis Cluster, and
		// show one up that was taken for a single server.
		keys := make([]string, 32)
		for i := range keys {
			keys[i] = ledger.RuleKey(c.namespace, "flow", strconv.Itoa(i))
		}
		rtt, err = c.probe(ctx, l, keys...)
	}
	if _, moved := redis.IsMovedError(err); moved {
		err = fmt.Errorf("this Redis is a node of a Redis Cluster; add ?cluster=true to the URL: %w", err)
	} else {
		err = c.store.Diagnose(ctx, err)
	}
	l.probed(rtt, err, 0)
	return err
}

// watch sends heartbeats, follows keys to their nodes, probes the links that are
// down or slow, and starts the other periodic work.
func (c *Cluster) watch(ctx context.Context) {
	var attending, syncing, saving atomic.Bool
	// Instances that start together should soon know of each other.
	for rest := probeInterval / 2; ; rest = min(2*rest, heartbeat) {
		if !c.Health().Connected {
			rest = probeInterval
		}
		if !sleep(ctx, minRest, nil) || !sleep(ctx, rest-minRest, c.wake) {
			return
		}

		for l, key := range c.reroute(ctx) {
			if !l.timely() {
				c.goOnce(&l.probing, func() { c.revive(ctx, l, key) })
			}
		}
		c.review()

		home := c.fleet.route.link.Load()
		if s := home.session.Load(); s != nil {
			c.goOnce(&attending, func() {
				if err := c.attend(ctx, int(c.fleet.members.Load())); err != nil && ctx.Err() == nil {
					home.fail(s, err)
				}
			})
		}
		c.renewPlaces()
		c.goOnce(&syncing, func() { c.syncRecords(ctx) })
		c.goOnce(&saving, c.saveIfDue)
	}
}

// goOnce runs f in the background, unless it is still running from an earlier call.
func (c *Cluster) goOnce(running *atomic.Bool, f func()) {
	if running.CompareAndSwap(false, true) {
		c.watching.Go(func() {
			defer running.Store(false)
			f()
		})
	}
}

// sleep waits for d or for wake, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// revive probes a link that is down or slow.
func (c *Cluster) revive(ctx context.Context, l *link, key string) {
	wasUp := l.up()
	rtt, err := c.probe(ctx, l, key)
	if ctx.Err() != nil {
		return
	}
	var grace time.Duration
	if c.fleet.shares() > max(c.fleet.members.Load(), 1) && c.hasLongWindow() {
		grace = reportGrace
	}
	l.probed(rtt, err, grace)
	c.review()
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, c.ioTimeout)
		defer cancel()
		c.store.Refresh(ctx)
	} else if !wasUp {
		c.wakeWatcher() // to report what was spent meanwhile
	}
}

// probe runs the real script beside each key, so it fails if a rule's request
// would. It returns the time of a round trip.
func (c *Cluster) probe(ctx context.Context, l *link, keys ...string) (time.Duration, error) {
	requests := make([]ledger.Request, len(keys))
	for i, key := range keys {
		requests[i] = ledger.Request{Key: key + ":probe", Window: ledger.Window{Width: probeInterval, Buckets: 1}}
	}
	try := func() (time.Duration, error) {
		sent := c.now()
		_, err := l.exchange(ctx, requests)
		return c.now() - sent, err
	}
	rtt, err := try()
	if err != nil || l.up() {
		return rtt, err
	}
	if rtt > c.timeout/lanes {
		rtt, err = try() // the first may have had to connect and load the script
	}
	if err == nil && c.timeout/lanes < rtt && rtt <= c.timeout {
		// So far away, a call can't afford to open a connection. Open them all now.
		errs := make([]error, maxLanes+1)
		var tries sync.WaitGroup
		for i := range errs {
			tries.Go(func() { _, errs[i] = try() })
		}
		tries.Wait()
		err = cmp.Or(errs...)
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, c.ioTimeout)
		defer cancel()
		c.store.Check(ctx)
	}
	return rtt, err
}

// review brings the health up to date with the links, and logs a change.
func (c *Cluster) review() {
	c.mu.Lock()
	was := c.err
	if errors.Is(was, errClosed) {
		c.mu.Unlock()
		return
	}
	var err error
	for _, l := range c.links {
		err = cmp.Or(l.problem(), err)
	}
	changed, lasted := (err == nil) != (was == nil), time.Since(c.since)
	if c.err = err; changed {
		c.since = time.Now()
	}
	c.healthy.Store(err == nil)
	if changed && err != nil {
		c.outages++
	}
	c.mu.Unlock()

	switch {
	case changed && err != nil && c.fleet.assumed.Load():
		c.logger.Warn("Redis is unreachable and the fleet's size is unknown; assuming 4 instances, so this one enforces a quarter of each shared limit",
			"error", err, "fix", "set the fleet size (--fleet-size), or keep the cache directory across restarts")
	case changed && err != nil:
		c.logger.Warn("Redis is unreachable or slow; cluster rules fall back on this instance's share", "error", err, "shares", c.fleet.shares())
	case changed:
		c.logger.Info("Redis is back; cluster rules are shared again", "outage", lasted.Round(time.Millisecond))
	}
}
