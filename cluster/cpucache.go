package cluster

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
)

// cacheRate is the calls a second from which an account has per-CPU caches.
const cacheRate = 20_000

// cpuCaches let each processor give verdicts from a part of the lease, or from the
// last refusal, without touching memory that the others write. Methods that take
// the lease need the account's lock, and do nothing on nil caches.
type cpuCaches struct {
	all     []cpuCache
	stocked bool // some cache may hold tokens; guarded by the account's lock
}

type cpuCache struct {
	mu      sync.Mutex
	receipt lease.Receipt
	tokens  int64
	refuses int64      // if not 0, calls of this size are refused
	grant   core.Grant // the verdict to repeat; its Remaining leaves out tokens
	resetAt time.Duration
	calls   int64 // answered here, and not yet counted as demand
	asked   int64 // tokens, by those calls
	_       cpu.CacheLinePad
}

// A sync.Pool keeps an item for each processor, which makes these numbers
// stick to processors.
var (
	lastProcessor atomic.Uint32
	processors    = sync.Pool{New: func() any { return new(lastProcessor.Add(1)) }}
)

func newCPUCaches() *cpuCaches {
	return &cpuCaches{all: make([]cpuCache, 2<<bits.Len(uint(runtime.GOMAXPROCS(0))))}
}

// lock returns this processor's cache, locked.
func (cs *cpuCaches) lock() *cpuCache {
	number := processors.Get().(*uint32)
	c := &cs.all[int(*number)&(len(cs.all)-1)]
	if !c.mu.TryLock() {
		*number = lastProcessor.Add(1) // two processors have met: move on
		c.mu.Lock()
	}
	processors.Put(number)
	return c
}

// takeLocked answers a call if the cache can.
func (c *cpuCache) takeLocked(now time.Duration, n int64) (grant core.Grant, decided bool) {
	switch {
	case now >= c.receipt.Until:
	case n <= c.tokens:
		c.tokens -= n
		decided = true
	case n == c.refuses:
		decided = true
	}
	if decided {
		grant = c.grant
		grant.Remaining, grant.Reset = grant.Remaining+c.tokens, max(0, c.resetAt-now)
		c.calls++
		c.asked = min(c.asked+min(n, ledger.MaxTokens), ledger.MaxTokens)
	}
	return grant, decided
}

// empty hands the cache's tokens and counts back to the lease.
func (c *cpuCache) empty(l *lease.Account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens > 0 {
		l.Restore(c.receipt, c.tokens)
	}
	l.Count(c.calls, c.asked)
	c.receipt, c.tokens, c.refuses, c.calls, c.asked = lease.Receipt{}, 0, 0, 0, 0
}

func (cs *cpuCaches) recall(l *lease.Account) {
	if cs == nil {
		return
	}
	for i := range cs.all {
		cs.all[i].empty(l)
	}
	cs.stocked = false
}

// recallTokens is recall if any cache may hold tokens, and reports whether so.
func (cs *cpuCaches) recallTokens(l *lease.Account) bool {
	if cs == nil || !cs.stocked {
		return false
	}
	cs.recall(l)
	return true
}

// stockLocked sets up an emptied cache to repeat a verdict on a call of size n.
func (a *account) stockLocked(c *cpuCache, now time.Duration, n int64, grant core.Grant) {
	cs := a.caches.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.grant, c.resetAt = grant, now+grant.Reset
	if !grant.OK {
		c.receipt, c.refuses = lease.Receipt{Until: a.lease.RefusesUntil(now)}, n
	} else if part := a.lease.Surplus(now) / int64(len(cs.all)); part >= 4*n {
		c.receipt, c.tokens = a.lease.Spend(now, part), part
		c.grant.Remaining, cs.stocked = grant.Remaining-part, true
	}
}
