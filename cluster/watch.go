package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

const (
	probeInterval = 200 * time.Millisecond // between attempts during an outage
	minRest       = 20 * time.Millisecond  // between the watcher's rounds, however often it is roused
)

// A route leads to the node that holds a key, and all keys that extend it.
type route struct {
	key  string
	link atomic.Pointer[link]
}

// addRoute starts r on the fleet's link. On Redis Cluster the watcher then
// finds the right one; until it has, the client still delivers every request.
func (c *Cluster) addRoute(r *route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	home := c.fleet.route.link.Load()
	r.link.Store(home)
	c.routes[r] = struct{}{}
	if home.node != "" {
		c.rouse()
	}
}

func (c *Cluster) removeRoute(r *route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.routes, r)
}

func (c *Cluster) rouse() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// connect makes the first attempt to reach Redis and join the fleet.
func (c *Cluster) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*c.patience)
	defer cancel()
	home := &c.fleet.route
	node, err := c.store.Node(ctx, home.key)
	l := newLink(c, node)
	c.links[node], c.routes[home] = l, struct{}{}
	home.link.Store(l)

	if err == nil {
		err = c.attend(ctx, int(c.fleet.members.Load()))
	}
	if err == nil {
		// Keys of many slots ready the way to each node of a Redis Cluster, and
		// show one up that was taken for a single server.
		keys := make([]string, 32)
		for i := range keys {
			keys[i] = ledger.RuleKey(c.namespace, "flow", int64(i))
		}
		err = c.probe(ctx, l, keys...)
	}
	if _, moved := redis.IsMovedError(err); moved {
		err = fmt.Errorf("this Redis is a node of a Redis Cluster; add ?cluster=true to the URL: %w", err)
	}
	l.probed(err)
	return err
}

// watch sends heartbeats, follows keys to their nodes, and probes the links
// that are down.
func (c *Cluster) watch(ctx context.Context) {
	var attending atomic.Bool
	// Instances that start together should soon know of each other.
	for rest := probeInterval / 2; ; rest = min(2*rest, heartbeat) {
		if !c.Health().Connected {
			rest = probeInterval
		}
		if !sleep(ctx, minRest, nil) || !sleep(ctx, rest-minRest, c.wake) {
			return
		}

		for l, key := range c.reroute(ctx) {
			if !l.up() && l.probing.CompareAndSwap(false, true) {
				c.watching.Go(func() {
					defer l.probing.Store(false)
					c.revive(ctx, l, key)
				})
			}
		}
		c.review()

		home := c.fleet.route.link.Load()
		if s := home.session.Load(); s != nil && attending.CompareAndSwap(false, true) {
			c.watching.Go(func() {
				defer attending.Store(false)
				if err := c.attend(ctx, int(c.fleet.members.Load())); err != nil && ctx.Err() == nil {
					home.fail(s, err)
				}
			})
		}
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

// reroute points each route at the link to its node, and closes links that
// have no route left. It returns the others, each with one of its keys.
func (c *Cluster) reroute(ctx context.Context) map[*link]string {
	c.mu.Lock()
	routes := slices.Collect(maps.Keys(c.routes))
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	nodes := make(map[*route]string, len(routes))
	for _, r := range routes {
		node, err := c.store.Node(ctx, r.key)
		if err != nil {
			break // the probes will meet the same fault, and report it
		}
		nodes[r] = node
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	inUse := map[*link]string{}
	for r := range c.routes {
		l := r.link.Load()
		if node, found := nodes[r]; found && node != l.node {
			if c.links[node] == nil {
				c.links[node] = newLink(c, node)
				if l.up() {
					c.links[node].probed(nil)
				}
			}
			l = c.links[node]
			r.link.Store(l)
		}
		inUse[l] = r.key
	}
	for node, l := range c.links {
		if _, used := inUse[l]; !used {
			delete(c.links, node)
			c.watching.Go(l.close)
		}
	}
	return inUse
}

// revive brings a link back up if its node answers in time.
func (c *Cluster) revive(ctx context.Context, l *link, key string) {
	err := c.probe(ctx, l, key)
	if ctx.Err() != nil {
		return
	}
	l.probed(err)
	c.review()
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, c.patience)
		defer cancel()
		c.store.Refresh(ctx)
	}
}

// probe runs the real script beside each key, so it fails if a rule's request would.
func (c *Cluster) probe(ctx context.Context, l *link, keys ...string) error {
	requests := make([]ledger.Request, len(keys))
	for i, key := range keys {
		requests[i] = ledger.Request{Key: key + ":probe", Window: ledger.Window{Width: probeInterval, Buckets: 1}}
	}
	try := func() (time.Duration, error) {
		sent := c.now()
		_, err := c.exchange(ctx, requests)
		return c.now() - sent, err
	}
	rtt, err := try()
	if err == nil && rtt > c.timeout/lanes {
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
	if err == nil && rtt > c.timeout {
		err = fmt.Errorf("an answer took %v, over the timeout of %v", rtt.Round(time.Millisecond), c.timeout)
	}
	l.measured(rtt)
	return err
}

func (c *Cluster) exchange(ctx context.Context, requests []ledger.Request) ([]ledger.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	c.roundTrips.Add(1)
	return c.store.Exchange(ctx, requests)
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
		if fault := l.fault(); fault != nil {
			err = fault
		}
	}
	changed, lasted := (err == nil) != (was == nil), time.Since(c.since)
	if c.err = err; changed {
		c.since = time.Now()
	}
	c.mu.Unlock()

	switch {
	case changed && err != nil:
		c.logger.Warn("Redis is away; cluster rules fall back on this instance's share", "error", err, "shares", c.fleet.shares())
	case changed:
		c.logger.Info("Redis is back; cluster rules are shared again", "outage", lasted.Round(time.Millisecond))
	}
}

func (c *Cluster) allLinks() []*link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.links))
}
