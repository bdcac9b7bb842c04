package core

import (
	"context"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/table"
)

// queues are the queues of one rule, by key.
type queues struct {
	store[pace.Queue]
	maxWait int64
	shadow  bool // calls take their places, but do not wait
}

func newQueues(c *compiler, manyKeys bool, room int, maxWait int64, weigh func(uint64, *pace.Queue, int64) table.Weight) *queues {
	return &queues{newStore(c, manyKeys || c.rule.regex, room, weigh), maxWait, c.rule.mode == Shadow}
}

// A queuePlace is what a call asks of a queue.
type queuePlace struct {
	key   uint64
	cost  int64   // how long after the call before it this one may go
	count float64 // the limit that the cost follows from
}

// full returns the refusal of a call that would have to wait too long.
func (q *queues) full(place queuePlace, wait int64) call.Answer {
	return call.Answer{Verdict: call.Refuse, Limit: max(1, whole(place.count)), Reset: max(1, wait-q.maxWait)}
}

// check lets a call go if its turn is now. Otherwise it refuses, or answers Wait.
func (q *queues) check(c *call.Call, place queuePlace) call.Answer {
	if !q.shadow && c.Context.Err() != nil {
		return ended
	}
	queue := q.lock(c, place.key)
	if queue == nil {
		return contended
	}
	queue.Serve(c.Now)
	due := queue.Due(c.Now, place.cost, c.Level)
	switch {
	case due-c.Now > q.maxWait:
		return q.full(place, due-c.Now)
	case !q.shadow && (due > c.Now || queue.Waiting()):
		return call.Answer{Verdict: call.Wait, Reset: due - c.Now}
	case queue.Waiting(): // the rule has just become a shadow, and must not delay those who were in line
		return call.Answer{}
	}
	c.Claim(q, call.Claim{Key: place.key, A: queue.Last})
	queue.Last = due
	return call.Answer{}
}

func (q *queues) Settle(c *call.Call, claim call.Claim, admitted bool) {
	if !admitted {
		q.locked(c, claim.Key).Last = claim.A
	}
}

// A turn is a call's place in a queue.
type turn struct {
	pace.Waiter
	queues *queues
	key    uint64
}

// Release gives the place to those behind, if the call did not get in.
func (t *turn) Release(c *call.Call, _ call.Claim) {
	if !c.Admitted() {
		now := c.Path.Now()
		t.queues.update(t.key, now, func(queue *pace.Queue) { queue.Leave(&t.Waiter, now) })
	}
}

// wait joins a queue, and returns when the call's turn has come or it has left.
func (q *queues) wait(c *call.Call, place queuePlace) (answer call.Answer) {
	now, budget := c.Path.Now(), waitBudget(c)
	t := &turn{pace.Waiter{Cost: place.cost, Level: c.Level}, q, place.key}
	q.update(place.key, now, func(queue *pace.Queue) {
		queue.Serve(now)
		switch wait := queue.Due(now, place.cost, c.Level) - now; {
		case wait > q.maxWait:
			answer = q.full(place, wait)
		case wait > budget:
			answer = q.full(place, wait)
			answer.Verdict = call.Late
		default:
			queue.Join(&t.Waiter, now)
			c.Keep(t, call.Claim{})
		}
	})
	if answer.Verdict != call.Pass {
		return answer
	}
	for giveUp := now + q.maxWait; ; {
		ctx, wake := context.WithCancel(c.Context)
		served, until := t.look(now, giveUp, wake)
		var err error
		if !served && now < giveUp {
			err = c.Path.Sleep(ctx, time.Duration(until-now))
		}
		woken := ctx.Err() != nil
		wake()
		switch {
		case c.Context.Err() != nil, err != nil && !woken: // the second is an error of a user's Clock
			return ended
		case served:
			return answer
		case now >= giveUp: // calls of a higher priority have overtaken it
			return q.full(place, q.maxWait+place.cost)
		case err == nil:
			now = until
		}
		now = max(now, c.Path.Now())
	}
}

// look reports whether the turn has come. If not, it returns until when to sleep,
// and leaves wake to be called if the turn comes sooner.
func (t *turn) look(now, giveUp int64, wake func()) (served bool, until int64) {
	t.queues.update(t.key, now, func(queue *pace.Queue) {
		queue.Serve(now)
		if served = t.Served(); !served && (t.Due <= now || t.Due > giveUp) {
			t.Due = giveUp
		}
		t.Wake, until = wake, t.Due
	})
	return served, until
}

// waitBudget returns how long the call can wait before its deadline. Were it to take a
// place beyond that, an overloaded queue would fill with places that nobody uses.
func waitBudget(c *call.Call) int64 {
	deadline, ok := c.Context.Deadline()
	if !ok || !c.Path.RealTime() || c.Context.Done() == nil {
		return math.MaxInt64
	}
	return max(0, int64(time.Until(deadline)))
}
