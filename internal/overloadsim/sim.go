// Package overloadsim plays traffic against a model of a service, in virtual time, to
// measure how well a guard protects it from overload.
//
// The service is a pool of workers with a first-in, first-out queue. Service times are
// lognormal, and calls arrive at random whether or not earlier ones were answered. At its
// deadline a queued call leaves. One that has started keeps its worker, but its guard
// hears of a timeout.
package overloadsim

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Guard stands in front of the service, on one instance.
type Guard interface {
	// Arrive must lead to [Call.Admit] or [Call.Refuse], at once or later.
	Arrive(*Call)
	// End reports that an admitted call was answered, or has timed out.
	End(call *Call, timedOut bool)
}

// A Call is one request.
type Call struct {
	Critical bool
	Ticket   any // for the guard's own use

	sim     *Sim
	guard   Guard
	arrived time.Duration
	ended   bool
	then    func() // if not nil, what its client does once it is over
}

// A Sim is one run of a scenario.
type Sim struct {
	scenario Scenario
	random   *rand.Rand
	now      time.Duration
	events   events

	busy    int
	queue   []*Call
	seconds []second
}

// Now returns the time since the run began.
func (s *Sim) Now() time.Duration { return s.now }

// After runs f once d has passed.
func (s *Sim) After(d time.Duration, f func()) { s.events.push(event{s.now + d, f}) }

// Run plays a scenario, with one guard for each of its instances.
func Run(scenario Scenario, seed uint64, newGuard func(sim *Sim, instance int) Guard) Result {
	s := &Sim{scenario: scenario, random: rand.New(rand.NewPCG(seed, 1)), seconds: make([]second, scenario.Seconds)}
	guards := make([]Guard, max(1, scenario.Instances))
	for i := range guards {
		guards[i] = newGuard(s, i)
	}
	traffic := rand.New(rand.NewPCG(seed, 2)) // apart, so that every guard meets the same arrivals
	var send func()
	send = func() {
		if int(s.now/time.Second) >= scenario.Seconds {
			return
		}
		call := &Call{Critical: traffic.Float64() < scenario.Critical, sim: s, guard: guards[traffic.IntN(len(guards))], arrived: s.now}
		gap := 1 / (s.conditions().Load * scenario.capacity())
		if scenario.Clients == 0 {
			s.After(seconds(traffic.ExpFloat64()*gap), send)
		} else {
			due := s.now + seconds((0.8+0.4*traffic.Float64())*gap*float64(scenario.Clients))
			call.then = func() { s.After(max(0, due-s.now), send) }
		}
		if call.tally().arrived++; s.now < scenario.Unguarded {
			call.guard = nil
			call.Admit()
		} else {
			call.guard.Arrive(call)
		}
	}
	for range max(1, scenario.Clients) {
		send()
	}
	for len(s.events) > 0 {
		next := s.events.pop()
		s.now = next.at
		next.run()
	}
	return s.result()
}

func (s *Sim) conditions() Conditions { return s.scenario.At(s.now.Seconds()) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Refuse ends the call as refused.
func (c *Call) Refuse() {
	if c.tally().refused++; c.then != nil {
		c.then()
	}
}

// Admit hands the call to the service.
func (c *Call) Admit() {
	s := c.sim
	s.queue = append(s.queue, c)
	s.After(0, s.startWork)
}

// startWork gives queued calls to idle workers.
func (s *Sim) startWork() {
	s.expireQueued()
	now := s.conditions()
	workers := int(float64(s.scenario.Workers) * now.Workers)
	for len(s.queue) > 0 && s.busy < workers {
		c := s.queue[0]
		s.queue = s.queue[1:]
		s.busy++
		work := s.serviceTime(now, workers)
		if s.now+work > c.deadline() {
			s.After(max(0, c.deadline()-s.now), func() { c.end(true) })
		}
		s.After(work, func() {
			s.busy--
			c.end(false)
			s.startWork()
		})
	}
}

// expireQueued ends the calls at the head of the queue that have passed their deadline.
func (s *Sim) expireQueued() {
	for len(s.queue) > 0 && s.queue[0].deadline() <= s.now {
		c := s.queue[0]
		s.queue = s.queue[1:]
		c.end(true)
	}
}

func (s *Sim) serviceTime(now Conditions, workers int) time.Duration {
	factor := now.Slowness * math.Exp(0.5*s.random.NormFloat64()-0.125)
	if s.scenario.Constant {
		factor = now.Slowness
	} else if s.scenario.Bimodal {
		if factor *= 0.25; s.random.Float64() < 0.1 {
			factor *= 31
		}
	}
	if s.scenario.Thrashes {
		factor *= 1 + 0.25*min(4, float64(len(s.queue))/float64(workers))
	}
	return seconds(factor * s.scenario.Mean.Seconds())
}

func (c *Call) deadline() time.Duration { return c.arrived + c.sim.scenario.Deadline }

func (c *Call) end(timedOut bool) {
	if c.ended {
		return
	}
	c.ended = true
	s, t := c.sim, c.tally()
	if !timedOut {
		t.timely++
	}
	t.latencies = append(t.latencies, (s.now-c.arrived).Seconds()/s.scenario.unloadedP99(c.arrived.Seconds()))
	if c.guard != nil {
		c.guard.End(c, timedOut)
	}
	if c.then != nil {
		c.then()
	}
}

type event struct {
	at  time.Duration
	run func()
}

// events are a binary heap. container/heap would allocate for each, and halve the speed.
type events []event

func (h *events) push(e event) {
	*h = append(*h, e)
	for s, i := *h, len(*h)-1; i > 0 && s[i].at < s[(i-1)/2].at; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

func (h *events) pop() event {
	s := *h
	first := s[0]
	s[0], s = s[len(s)-1], s[:len(s)-1]
	for i, child := 0, 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1].at < s[child].at {
			child++
		}
		if s[i].at <= s[child].at {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	*h = s
	return first
}
