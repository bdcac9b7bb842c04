package driver

import (
	"context"
	"errors"
)

// ErrLosesMetadata refuses a write that may erase what the store keeps beside
// the document, such as its description. Nothing was stored.
var ErrLosesMetadata = errors.New("the write may erase metadata")

// A Preparer is a writer that has checks to make, or metadata to fetch, before a
// write. A dry run then reports what would fail, and a push of several documents
// can stop before the first is written.
type Preparer interface {
	Writer

	// PrepareWrite does the part of Write that changes nothing, and returns the
	// error for which Write would refuse data. The result may be left unused.
	PrepareWrite(ctx context.Context, data []byte, ifRevision string, options WriteOptions) (PreparedWrite, error)
}

// WriteOptions are the parts of a write other than the document.
type WriteOptions struct {
	// Author is recorded in the store's history. For "", the driver chooses a name.
	Author string
	// DiscardMetadata lets a write go ahead that would fail with ErrLosesMetadata.
	DiscardMetadata bool
}

// A PreparedWrite is a write that has passed its checks.
type PreparedWrite struct {
	// Commit does the rest of Write, and has the same results.
	Commit func(context.Context) (revision string, err error)
	// Note, if set, tells the user of a check that could not be made.
	Note string
}
