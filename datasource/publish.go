package datasource

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/datasource/driver"
)

// The safeguards of publishing. Each can be overridden, and nothing was written.
var (
	// ErrBreaksJava refuses a document that Java services sharing it would misread.
	ErrBreaksJava = errors.New("the stored document may be read by Java Sentinel, which would misread the new one")
	// ErrUnknownKey refuses a document that brings in a key which has no effect, such as "shadow": true.
	ErrUnknownKey = errors.New("the new document brings in a key that has no effect")
	// ErrLosesMetadata refuses a write that may erase a Nacos config's description,
	// because it can't be read to be sent again.
	ErrLosesMetadata = driver.ErrLosesMetadata
	// ErrNeedsForce is wrapped beside them by [Proposal.Check] and [Source.Publish].
	ErrNeedsForce = errors.New("nothing was written")
)

// NoRevision is how [PublishOptions.IfRevision] spells a document that must not exist.
const NoRevision = "none"

// PublishOptions adjust [Source.Publish]. The nil and zero values work.
type PublishOptions struct {
	// IfRevision is the revision that the new text was based on, or [NoRevision].
	// If the store has another, the result is [ErrConflict]. By default only a
	// write since [Source.Propose] is a conflict.
	IfRevision string
	// Force accepts the proposal's Risks. It never overrides a conflict.
	Force bool
	// Author is recorded where the store keeps one. On Nacos the default is the
	// login's name, or without a login the user who runs the program.
	Author string
}

// Check returns the error for which [Source.Publish] would refuse the proposal
// before it tries to write. It is a dry run, and does not contact the store.
func (p Proposal) Check(options *PublishOptions) error {
	options = cmp.Or(options, &PublishOptions{})
	switch now := cmp.Or(p.Stored.Revision, NoRevision); {
	case options.IfRevision != "" && options.IfRevision != now:
		return fmt.Errorf("%w: it is at revision %s, not %s", ErrConflict, now, options.IfRevision)
	case p.Identical:
		return nil
	case p.refusal != nil:
		return p.refusal
	case len(p.Risks) > 0 && !options.Force:
		return fmt.Errorf("%w: %w", ErrNeedsForce, errors.Join(p.Risks...))
	}
	return nil
}

// Publish stores a proposal that [Source.Propose] made, if it passes
// [Proposal.Check] and nobody has written since. It returns the new revision as
// [Source.Write] does. An identical document is not written again.
func (s *Source) Publish(ctx context.Context, p Proposal, options *PublishOptions) (revision string, err error) {
	options = cmp.Or(options, &PublishOptions{})
	if err := p.Check(options); err != nil {
		return "", s.named(err)
	}
	if p.Identical {
		return p.Stored.Revision, nil
	}
	// Force accepts only the risks that the proposal showed.
	discard := errors.Is(errors.Join(p.Risks...), ErrLosesMetadata)
	return s.write(ctx, p.Data, p.Stored.Revision, driver.WriteOptions{Author: options.Author, DiscardMetadata: discard})
}
