package core

import (
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// KindSystem is the kind of a [SystemRule].
const KindSystem Kind = "system"

// A SystemRule guards all inbound calls together. A nil field is off.
type SystemRule struct {
	QPS       *float64       // inbound calls per second
	MaxThread *int64         // inbound calls already in flight
	AvgRT     *time.Duration // their average response time
	Load      *float64       // the host's one-minute load
	CPU       *float64       // share of the CPU quota in use, from 0 to 1
	Shedding  Shedding

	// Adaptive has the engine find a limit on inbound calls in flight from their
	// latency, as [FlowRule.Adaptive] does for one resource.
	Adaptive bool

	Mode  Mode
	Extra string
}

// Shedding is what a system rule refuses while Load or CPU is too high.
type Shedding uint8

// The ways to shed. A backlog is more calls in flight than the best recent
// rate times the shortest recent response time, as in TCP's BBR.
const (
	ShedAsJava  Shedding = iota // the backlog for Load, every call for CPU
	ShedAll                     // every call
	ShedBacklog                 // only calls that would add to a backlog
)

// Kind returns [KindSystem].
func (SystemRule) Kind() Kind { return KindSystem }

// String explains the rule in a plain sentence.
func (r SystemRule) String() string {
	var conditions []string
	add := func(condition string, needsBacklog bool) {
		if needsBacklog {
			condition += " with a backlog of calls"
		}
		conditions = append(conditions, condition)
	}
	if r.Adaptive {
		add("more arrive than the service can serve without a backlog", false)
	}
	if r.QPS != nil {
		add("they exceed "+decimal(*r.QPS)+" a second", false)
	}
	if r.MaxThread != nil {
		add(fmt.Sprintf("more than %d are in flight", *r.MaxThread), false)
	}
	if r.AvgRT != nil {
		add("they take over "+describeTime(*r.AvgRT)+" on average", false)
	}
	if r.Load != nil {
		add("the host's load is above "+decimal(*r.Load), r.Shedding != ShedAll)
	}
	if r.CPU != nil {
		add("CPU use is above "+percent(*r.CPU), r.Shedding == ShedBacklog)
	}
	if len(conditions) == 0 {
		return "inbound calls are not limited by this rule"
	}
	return "inbound calls are refused while " + strings.Join(conditions, ", or ") + r.Mode.describe()
}

// Faults lists what is wrong with the rule.
func (r SystemRule) Faults() []Fault { return r.check().faults }

func (r SystemRule) check() checker {
	var c checker
	if r.QPS != nil {
		c.amount("QPS", *r.QPS)
	}
	if r.MaxThread != nil {
		c.need("MaxThread", *r.MaxThread >= 0, "0 or more")
	}
	if r.AvgRT != nil {
		c.wait("AvgRT", *r.AvgRT)
	}
	if r.Load != nil {
		c.amount("Load", *r.Load)
	}
	if r.CPU != nil {
		c.ratio("CPU", *r.CPU)
	}
	c.known("Shedding", r.Shedding <= ShedBacklog)
	c.known("Mode", r.Mode <= Off)
	return c
}

func (r SystemRule) normal() SystemRule { return r }

func (r SystemRule) clone() SystemRule {
	r.QPS, r.MaxThread, r.AvgRT = clonePointer(r.QPS), clonePointer(r.MaxThread), clonePointer(r.AvgRT)
	r.Load, r.CPU = clonePointer(r.Load), clonePointer(r.CPU)
	return r
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func (r SystemRule) header() header {
	return header{everywhere: true, mode: r.Mode, period: time.Second}
}

func (r SystemRule) identity(seed maphash.Seed) uint64 {
	return call.Combine(maphash.Comparable(seed, r.limits()), uint64(r.Mode))
}

// subject keeps adaptive rules apart, so that what one has learnt goes to the next.
func (r SystemRule) subject(seed maphash.Seed) uint64 { return maphash.Comparable(seed, r.Adaptive) }
