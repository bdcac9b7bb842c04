package cluster

// Node returns the address of the Redis Cluster node that the budget's link leads to.
func (b *Budget) Node() string { return b.route.link.Load().node }
