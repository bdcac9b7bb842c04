package call

import (
	"iter"
	"math/bits"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/core/internal/meter"
	"github.com/sluice/sluice/core/internal/table"
)

// spareNames is how many names a directory keeps only for their statistics.
const spareNames = 8192

// A node is what a directory holds: a resource, or one of its branches.
type node interface {
	comparable
	weigh(p *Path, now int64) table.Weight
	// retire readies the node to be dropped, or reports that it is in use.
	retire(p *Path) bool
}

// A directory finds nodes by hash without a lock, and bounds their number.
type directory[N node] struct {
	index  *xsync.Map[uint64, N]
	order  *table.Table[N] // decides what is dropped
	policy table.Policy[N]
}

func (d *directory[N]) init(p *Path, room int) {
	d.index, d.order = xsync.NewMap[uint64, N](), table.New[N](true)
	d.policy = table.Policy[N]{
		Room: room, Spare: min(room, spareNames), Evictions: &p.Evictions,
		Weigh: func(_ uint64, n *N, now int64) table.Weight { return (*n).weigh(p, now) },
		Release: func(key uint64, n *N) bool {
			retired := (*n).retire(p)
			if retired {
				d.index.Delete(key)
			}
			return retired
		},
	}
}

// add returns the node of a key, which it makes if there is none. It may lock
// other nodes' meters, so the caller must hold none.
func (d *directory[N]) add(key uint64, now int64, create func() N) N {
	shard := d.order.Shard(key)
	shard.Mutex.Lock()
	defer shard.Mutex.Unlock()
	var none N
	n := shard.Get(key, now, &d.policy)
	if *n == none {
		*n = create()
		d.index.Store(key, *n)
	}
	return *n
}

func (d *directory[N]) all() iter.Seq[N] { return d.order.All() }

// weighMeter says how much a meter matters. It is live while a rate limit reads passes
// that are still in its window. Otherwise it is a statistic, and the busier the better.
func weighMeter(exact meter.Exact) table.Weight {
	switch usage := exact.Usage(); {
	case usage.InFlight > 0:
		return table.Pinned
	case usage.Passed > 0 && usage.Limit < meter.Unlimited:
		weight := table.Spent(float64(usage.Passed), float64(usage.Limit))
		if usage.Calls > 1 {
			weight++ // not a name that came only once
		}
		return weight
	default: // from 1 to 14, by the logarithm of its calls
		return table.Weight(1 + 2*min(int64(bits.Len64(uint64(usage.Calls))), 6) + min(usage.Passed, 1))
	}
}
