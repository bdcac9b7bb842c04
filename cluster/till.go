package cluster

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/core"
)

// tillRate is the calls a second from which an account opens tills.
const tillRate = 20_000

// tills let each processor give verdicts from a part of the lease, or from the
// last refusal, without touching memory that the others write. Methods that
// take the lease need the account's lock, and do nothing on nil tills.
type tills struct {
	all     []till
	stocked bool // some till may hold tokens; guarded by the account's lock
}

type till struct {
	mu        sync.Mutex
	receipt   lease.Receipt
	tokens    int64
	refuses   int64 // if not 0, calls of this size or more are refused
	remaining int64 // in the window, beside tokens
	calls     int64 // answered here, and not yet counted as demand
	asked     int64 // tokens, by those calls
	_         cpu.CacheLinePad
}

// A sync.Pool keeps an item for each processor, which makes these numbers
// stick to processors.
var (
	lastProcessor atomic.Uint32
	processors    = sync.Pool{New: func() any { return new(lastProcessor.Add(1)) }}
)

func newTills() *tills {
	return &tills{all: make([]till, 2<<bits.Len(uint(runtime.GOMAXPROCS(0))))}
}

// lock returns this processor's till, locked.
func (ts *tills) lock() *till {
	number := processors.Get().(*uint32)
	t := &ts.all[int(*number)&(len(ts.all)-1)]
	if !t.mu.TryLock() {
		*number = lastProcessor.Add(1) // two processors have met: move on
		t.mu.Lock()
	}
	processors.Put(number)
	return t
}

// takeLocked answers a call if the till can.
func (t *till) takeLocked(now time.Duration, n int64) (grant core.Grant, decided bool) {
	switch {
	case now >= t.receipt.Until:
	case n <= t.tokens:
		t.tokens -= n
		grant, decided = core.Grant{OK: true, Remaining: t.remaining + t.tokens}, true
	case t.refuses != 0 && n >= t.refuses:
		decided = true
	}
	if decided {
		t.calls++
		t.asked = min(t.asked+min(n, maxLimit), maxLimit)
	}
	return grant, decided
}

// empty hands the till's tokens and counts back to the lease.
func (t *till) empty(l *lease.Account) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tokens > 0 {
		l.Restore(t.receipt, t.tokens)
	}
	l.Count(t.calls, t.asked)
	t.receipt, t.tokens, t.refuses, t.calls, t.asked = lease.Receipt{}, 0, 0, 0, 0
}

func (ts *tills) recall(l *lease.Account) {
	if ts == nil {
		return
	}
	for i := range ts.all {
		ts.all[i].empty(l)
	}
	ts.stocked = false
}

// recallTokens is recall if any till may hold tokens, and reports whether so.
func (ts *tills) recallTokens(l *lease.Account) bool {
	if ts == nil || !ts.stocked {
		return false
	}
	ts.recall(l)
	return true
}

// stockLocked sets up an emptied till to repeat a verdict on a call of size n.
func (a *account) stockLocked(t *till, now time.Duration, n int64, grant core.Grant) {
	ts := a.tills.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !grant.OK {
		t.receipt, t.refuses = lease.Receipt{Until: a.lease.RefusesUntil(now)}, n
	} else if part := a.lease.Surplus(now) / int64(len(ts.all)); part >= 4*n {
		t.receipt, t.tokens = a.lease.Spend(now, part), part
		t.remaining, ts.stocked = grant.Remaining-part, true
	}
}
