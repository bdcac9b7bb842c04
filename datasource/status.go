package datasource

import (
	"errors"
	"time"

	"github.com/sluice/sluice/core"
)

// Health is what the latest read of a source found.
type Health string

// The states of health. A document that was read and refused is still OK.
const (
	OK          Health = "ok"
	Missing     Health = "missing"     // the store answers, and holds no such document
	Unreachable Health = "unreachable" // the store does not answer
	Denied      Health = "denied"      // the store refuses the credentials, or the access
)

func healthOf(readErr error) Health {
	switch {
	case readErr == nil, errors.Is(readErr, ErrTooLarge):
		return OK
	case errors.Is(readErr, ErrNotFound):
		return Missing
	case errors.Is(readErr, ErrDenied):
		return Denied
	}
	return Unreachable
}

// Status says which document a binding enforces, and why not a newer one. It holds no secret.
type Status struct {
	Source string `json:"source"`

	// The document in force. Revision and Digest are empty if there is none.
	// Instances with the same Digest run the same bytes, whatever their store.
	Revision  string    `json:"revision"`
	Digest    string    `json:"digest"`
	Rules     int       `json:"rules"`
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	FromCopy  bool      `json:"fromCopy"` // it came from the last good copy on disk

	// FromBaseline says that the program's baseline rules stand in for a document.
	FromBaseline bool `json:"fromBaseline,omitempty"`
	// Deleted says that there are no rules because the document was seen to be deleted.
	Deleted bool `json:"deleted,omitempty"`
	// Unused marks a kind that has no document, in a source with {kind} where
	// another kind has one. That is normal, and not worth showing.
	Unused bool `json:"unused,omitempty"`
	// CopyProblem says why the last good copy can't be written. A restart during an
	// outage then runs older rules, or none.
	CopyProblem string `json:"copyProblem,omitempty"`

	Health      Health    `json:"health"`
	Problem     string    `json:"problem,omitempty"` // why Health is not OK
	HealthSince time.Time `json:"healthSince,omitzero"`
	CheckedAt   time.Time `json:"checkedAt,omitzero"` // the latest read, answered or not

	Applied     int     `json:"applied"` // times that rules were put in force or cleared
	Refused     int     `json:"refused"` // documents refused
	LastRefusal Refusal `json:"lastRefusal,omitzero"`
}

// A Refusal describes a document that was not put in force. The zero value is none.
type Refusal struct {
	Revision string    `json:"revision"`
	Digest   string    `json:"digest"`
	At       time.Time `json:"at"`
	Reason   string    `json:"reason"`
	Current  bool      `json:"current"` // the store still held it when it last answered
}

// EventType says what an [Event] reports.
type EventType string

// The types of event.
const (
	Applied       EventType = "applied" // a document was put in force
	Refused       EventType = "refused" // a document was refused; the rules stay
	Cleared       EventType = "cleared" // the document was deleted, and its rules with it
	HealthChanged EventType = "health"  // Status.Health changed, or began as other than OK
)

// An Event is a change in a binding, for [OnEvent].
type Event struct {
	Type   EventType
	Status Status     // after the change
	Rules  core.Rules // in force after the change; read-only
	Err    error      // why a document was refused, or why Health is not OK
}
