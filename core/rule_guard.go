package core

import "time"

// An AuthorityRule admits or refuses calls by their origin.
type AuthorityRule struct {
	Resource string
	Regex    bool   // Resource is a pattern for whole names
	LimitApp string // callers' names joined by commas; spaces around a name are ignored
	Deny     bool   // refuse those listed, instead of all others

	Mode  Mode
	Extra string
}

// A SystemRule guards all inbound calls together. A nil field is off.
type SystemRule struct {
	QPS       *float64       // inbound calls per second
	MaxThread *int64         // inbound calls already in flight
	AvgRT     *time.Duration // their average response time
	Load      *float64       // the host's one-minute load
	CPU       *float64       // share of the CPU quota in use, from 0 to 1
	Shedding  Shedding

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
