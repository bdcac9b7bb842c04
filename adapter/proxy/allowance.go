package proxy

import (
	"sync"
	"time"
)

// An allowance is the time that a rule gives the upstream. It stands still while
// the proxy waits for the client, who could else run it out and open a breaker
// for the others. A nil allowance never runs out.
type allowance struct {
	mu     sync.Mutex
	timer  *time.Timer
	left   time.Duration // as of since
	since  time.Time
	pauses int
}

func newAllowance(d time.Duration, ranOut func()) *allowance {
	return &allowance{timer: time.AfterFunc(d, ranOut), left: d, since: time.Now()}
}

// pause stops the clock until the matching resume, if one comes.
func (a *allowance) pause() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pauses++; a.pauses == 1 {
		a.timer.Stop()
		a.left -= time.Since(a.since)
	}
}

func (a *allowance) resume() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pauses--; a.pauses == 0 {
		a.since = time.Now()
		a.timer.Reset(a.left)
	}
}
