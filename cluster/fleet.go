package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

const (
	heartbeat = 500 * time.Millisecond
	// memberTTL and a heartbeat fit in the 2 s after which the Java clients of a
	// dead token server turn up at another, so they count twice only
	// while the fleet regroups.
	memberTTL = 1500 * time.Millisecond
	// memberMemory is how long a member that has expired keeps its share. It may be
	// cut off and using it, as the first of many in an outage that spreads.
	memberMemory = 30 * time.Second
	// regroup is how long the others may take to come back after an outage.
	regroup = 3 * time.Second

	maxMembers = 1 << 14
	// assumedSize stands in for a size that nothing tells. With 1, each instance of a
	// rolling restart during an outage would take the whole limit.
	assumedSize = 4
)

// fleet is what an instance knows of who else shares its namespace.
type fleet struct {
	route    route
	instance string
	members  atomic.Int64 // that this process stands for
	others   atomic.Int64
	claimed  atomic.Int64 // shares, by the others and by missing members
	assumed  atomic.Bool  // the size is assumedSize

	// One heartbeat at a time uses these.
	sent      int           // the most members that Redis may hold for us
	confirmed int           // how many it surely held
	heardAt   time.Duration // of the last census
	holdUntil time.Duration // until then, the fleet may grow but not shrink
}

// init starts from the size that was configured or remembered, which is 0 if neither.
func (f *fleet) init(namespace string, size int64, broker bool) {
	f.route.key = ledger.FleetKey(namespace)
	f.instance = rand.Text()
	if !broker {
		f.members.Store(1)
	}
	f.assumed.Store(size == 0)
	f.others.Store(cmp.Or(size, assumedSize) - 1)
	f.claimed.Store(f.others.Load())
}

func (f *fleet) size() int64 { return f.others.Load() + f.members.Load() }

// shares returns how many ways a limit is divided in an outage.
func (f *fleet) shares() int64 { return f.claimed.Load() + f.members.Load() }

// portion returns this process's part of a limit in an outage.
func (f *fleet) portion() lease.Portion {
	members := max(f.members.Load(), 1)
	return lease.Portion{Members: members, Fleet: max(f.shares(), members)}
}

// SetMembers says how many members of the fleet this process stands for, from
// 0 to 16,384. That is 1 at first, or 0 for a broker; a token server stands for
// its clients. It does not wait: other instances learn of it within a second.
func (c *Cluster) SetMembers(n int) {
	c.fleet.members.Store(int64(min(max(n, 0), maxMembers)))
}

// attend renews this process's members and counts the others.
func (c *Cluster) attend(ctx context.Context, members int) error {
	f := &c.fleet
	f.sent = max(f.sent, members)
	ctx, cancel := context.WithTimeout(ctx, c.ioTimeout)
	defer cancel()
	c.roundTrips.Add(1)
	census, err := c.store.Attend(ctx, ledger.Presence{
		Key: f.route.key, Instance: f.instance, Members: members, Previous: f.sent, TTL: memberTTL, Memory: memberMemory,
	})
	if err != nil {
		return err
	}

	// A Redis that was unreachable, or has forgotten us, may have forgotten the others.
	// To believe its count before they are back would make every share too large.
	now, others := c.now(), int64(census.Size-members)
	if census.Joined > max(0, members-f.confirmed) || f.heardAt > 0 && now-f.heardAt > memberTTL-heartbeat {
		f.holdUntil = now + regroup
	}
	follow := func(known *atomic.Int64, counted int64) {
		if now >= f.holdUntil || counted > known.Load() {
			known.Store(counted)
		}
	}
	follow(&f.others, others)
	follow(&f.claimed, others+int64(census.Missing))
	f.assumed.Store(false)
	f.sent, f.confirmed, f.heardAt = members, members, now
	return nil
}

func (c *Cluster) leave() {
	if err := c.attend(context.Background(), 0); err != nil {
		c.logger.Debug("could not leave the fleet; the membership will expire", "error", redisclient.Explain(err))
	}
}
