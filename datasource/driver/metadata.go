package driver

import (
	"context"
	"errors"
)

// ErrLosesMetadata refuses a write that would erase what the store keeps beside
// the document, such as its description. Nothing was stored.
var ErrLosesMetadata = errors.New("the write may erase what the store keeps beside the document")

// A WriteChecker is a writer that can tell in advance that a write would fail.
// It lets a dry run report that, and a push of several documents stop before the first.
type WriteChecker interface {
	Writer

	// CheckWrite returns the error for which Write would refuse data, such as
	// ErrNotStored, ErrTooLarge or ErrLosesMetadata. It changes nothing.
	CheckWrite(ctx context.Context, data []byte) error
}

// WriteOptions are the parts of a write other than the document.
type WriteOptions struct {
	// Author is recorded in the store's history. For "", the driver chooses a name.
	Author string
	// DiscardMetadata lets a write go ahead that would fail with ErrLosesMetadata.
	DiscardMetadata bool
}

// A MetadataWriter is a writer whose store keeps an author, a description or the like.
type MetadataWriter interface {
	Writer

	// WriteWith is Write with options.
	WriteWith(ctx context.Context, data []byte, ifRevision string, options WriteOptions) (revision string, err error)
}
