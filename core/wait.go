package core

import (
	"time"

	"github.com/sluice/sluice/core/internal/pace"
)

// patience returns how long the call can wait in a queue. Were it to take a place
// beyond that, an overloaded queue would fill with places that nobody uses.
func (c *call) patience(s *step) int64 {
	deadline, ok := c.ctx.Deadline()
	if !ok || s.shadow || c.engine.clock != nil || c.ctx.Done() == nil {
		return pace.Forever
	}
	return max(0, int64(time.Until(deadline)))
}

// awaitDeadline ends a call as if it had waited for its turn. To end it sooner would
// make its error look like the resource's fault to the calls around it.
func (c *call) awaitDeadline() error {
	c.unlock()
	<-c.ctx.Done()
	return c.ctx.Err()
}

// turnedAway is the outcome for a call that got no place, by the wait that was offered.
func turnedAway(wait int64) outcome {
	if wait > 0 {
		return tooLate
	}
	return refused
}

// delay makes the call wait, with no hold taken.
func (c *call) delay(s *step, wait int64) outcome {
	if wait == 0 || s.shadow {
		return passed
	}
	c.unlock()
	if c.err = c.engine.sleep(c.ctx, time.Duration(wait)); c.err != nil {
		return ended
	}
	c.now = c.engine.now()
	return delayed
}
