package driver

import (
	"context"
	"time"
)

// A Version is a document as it was at some time.
type Version struct {
	// Document is the zero value, with the revision [Absent], for a deletion.
	Document
	Author string    // who stored it; "" if the store does not tell
	Time   time.Time // when it was stored; zero if the store does not tell
}

// A Historian is a driver whose store keeps earlier versions of its document.
type Historian interface {
	Driver

	// History returns a reader of the versions. It does not contact the store.
	History() VersionReader
}

// A VersionReader reads a document's versions, newest first, beginning with the
// current one. One goroutine uses it, and may stop at any time.
type VersionReader interface {
	// Next returns the next older version, or [io.EOF] if the store keeps no more.
	Next(ctx context.Context) (Version, error)
}
