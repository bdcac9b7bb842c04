package proxy

import (
	"sync"
	"time"
)

// A ruleTimeout is the time that a rule gives the upstream. It stands still while
// the proxy waits for the client, who could otherwise run it out and open a breaker
// for the others. A nil one never runs out.
type ruleTimeout struct {
	mu     sync.Mutex
	timer  *time.Timer
	left   time.Duration // as of since
	since  time.Time
	pauses int
}

func newRuleTimeout(d time.Duration, ranOut func()) *ruleTimeout {
	return &ruleTimeout{timer: time.AfterFunc(d, ranOut), left: d, since: time.Now()}
}

// pause stops the clock until the matching resume, if one comes.
func (t *ruleTimeout) pause() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses++; t.pauses == 1 {
		t.timer.Stop()
		t.left -= time.Since(t.since)
	}
}

func (t *ruleTimeout) resume() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses--; t.pauses == 0 {
		t.since = time.Now()
		t.timer.Reset(t.left)
	}
}
