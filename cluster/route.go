package cluster

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

// A route leads to the node that holds a key, and all keys that extend it.
type route struct {
	key  string
	link atomic.Pointer[link]
}

// addRouteLocked starts r on the fleet's link. On Redis Cluster the watcher then
// finds the right one; until it has, the client still delivers every request.
func (c *Cluster) addRouteLocked(r *route) {
	home := c.fleet.route.link.Load()
	r.link.Store(home)
	c.routes[r] = struct{}{}
	if home.node != "" {
		c.wakeWatcher()
	}
}

// quotaShards returns the routes that all quotas share.
func (c *Cluster) quotaShards() []route {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shards == nil {
		c.shards = make([]route, ledger.QuotaShards)
		for i := range c.shards {
			c.shards[i].key = ledger.ShardKey(i)
			c.addRouteLocked(&c.shards[i])
		}
	}
	return c.shards
}

func (c *Cluster) addBudget(b *Budget) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.shards == nil {
		c.addRouteLocked(&b.route)
	}
	c.budgets[b.route.key] = append([]*Budget{b}, c.budgets[b.route.key]...)
}

// removeBudget leaves the budget on the fleet's link, since its own may now close,
// and its calls in flight still have places to give back.
func (c *Cluster) removeBudget(b *Budget) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.routes, &b.route)
	b.route.link.Store(c.fleet.route.link.Load())
	others := slices.DeleteFunc(c.budgets[b.route.key], func(other *Budget) bool { return other == b })
	if c.budgets[b.route.key] = others; len(others) == 0 {
		delete(c.budgets, b.route.key)
	}
}

// newestBudgets returns one budget for each limit, by key.
func (c *Cluster) newestBudgets() map[string]*Budget {
	c.mu.Lock()
	defer c.mu.Unlock()
	newest := make(map[string]*Budget, len(c.budgets))
	for key, budgets := range c.budgets {
		newest[key] = budgets[0]
	}
	return newest
}

func (c *Cluster) hasLongWindow() bool {
	for _, b := range c.newestBudgets() {
		if w := b.limit.Window(b.limit.Count, 1); w.Long() {
			return true
		}
	}
	return false
}

// reroute points each route at the link to its node, and closes links that
// have no route left. It returns the others, each with one of its keys.
func (c *Cluster) reroute(ctx context.Context) map[*link]string {
	c.mu.Lock()
	routes := slices.Collect(maps.Keys(c.routes))
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, c.ioTimeout)
	defer cancel()
	nodes := make(map[*route]string, len(routes))
	for _, r := range routes {
		node, err := c.store.Node(ctx, r.key)
		if err != nil {
			break // the probes will meet the same error, and report it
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
				c.links[node].clock.Store(l.clock.Load()) // a better guess than the wall clock
				if l.up() {
					c.links[node].probed(0, nil, 0)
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

func (c *Cluster) allLinks() []*link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.links))
}
