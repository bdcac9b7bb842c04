package cluster

import "github.com/sluice/sluice/core"

// Verdict leaves out the parts of a grant that depend on the time or the rule.
func Verdict(g core.Grant) core.Grant {
	return core.Grant{OK: g.OK, Fallback: g.Fallback, Remaining: g.Remaining}
}

// Node returns the address of the Redis Cluster node that the budget's link leads to.
func (b *Budget) Node() string { return b.route.link.Load().node }
