package datasource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/pause"
)

const (
	// After a lost reply, a write is given this long to show in reads.
	readBackFor   = 3 * time.Second
	readBackPause = 250 * time.Millisecond
)

// A WriteOption changes how [Source.Edit] or [Source.Write] works.
type WriteOption func(*writeOptions)

type writeOptions struct {
	driver.WriteOptions
	ignoreJava bool
}

func collectWriteOptions(opts []WriteOption) (options writeOptions) {
	for _, opt := range opts {
		opt(&options)
	}
	return options
}

// WithAuthor names who made the change, where the store keeps that. The default
// is that of [PublishOptions.Author].
func WithAuthor(name string) WriteOption { return func(o *writeOptions) { o.Author = name } }

// DiscardMetadata lets a write through that would fail with [ErrLosesMetadata].
// Metadata that can be read is kept even so.
func DiscardMetadata() WriteOption { return func(o *writeOptions) { o.DiscardMetadata = true } }

// IgnoreJava lets an edit through that would fail with [ErrBreaksJava], such as
// one that adds a shadow rule or a second kind. It is for documents that only Sluice reads.
func IgnoreJava() WriteOption { return func(o *writeOptions) { o.ignoreJava = true } }

// Writable reports whether the source's driver can write.
func (s *Source) Writable() bool { return s.whyReadOnly() == nil }

// CheckWritable returns nil if the source's driver can write, and otherwise
// [ErrReadOnly] with the reason.
func (s *Source) CheckWritable() error { return s.named(s.whyReadOnly()) }

func (s *Source) whyReadOnly() error {
	switch d := s.driver.(type) {
	case driver.Writer:
		return nil
	case interface{ WhyReadOnly() string }:
		return fmt.Errorf("%w: %s", ErrReadOnly, d.WhyReadOnly())
	}
	return ErrReadOnly
}

// Write stores data as it is, if the document is still at ifRevision; with
// [Absent], if there is no document. Otherwise it returns [ErrConflict]. To have
// the rules checked, use [Source.Publish] or [Source.Edit].
//
// It returns the new revision, or "" if the store does not tell it and a
// read then fails or finds a newer one. When a reply is lost Write reads back to
// learn the outcome, and returns [ErrUncertain] if that does not settle it.
func (s *Source) Write(ctx context.Context, data []byte, ifRevision string, opts ...WriteOption) (revision string, err error) {
	return s.write(ctx, data, ifRevision, collectWriteOptions(opts).WriteOptions)
}

func (s *Source) write(ctx context.Context, data []byte, ifRevision string, options driver.WriteOptions) (revision string, err error) {
	prepared, err := s.prepareWrite(ctx, data, ifRevision, options)
	if err != nil {
		return "", s.named(err)
	}
	err = s.change(ctx, func(ctx context.Context, _ driver.Writer) error {
		revision, err = prepared.Commit(ctx)
		return err
	})
	stored := func(doc Document) bool { return bytes.Equal(doc.Data, data) }
	switch {
	case mayBeStored(err):
		revision, err = s.readBack(ctx, err, ifRevision, stored)
	case err == nil && revision == "":
		if doc, err := s.read(ctx); err == nil && stored(doc) {
			revision = doc.Revision
		}
	}
	return revision, s.named(err)
}

// prepareWrite returns the reason, if one is known in advance, why data can't be
// written, or else the write. It changes nothing.
func (s *Source) prepareWrite(ctx context.Context, data []byte, ifRevision string, options driver.WriteOptions) (prepared driver.PreparedWrite, err error) {
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return prepared, errors.New("the document is empty; write [] for no rules")
	case len(data) > driver.MaxSize:
		return prepared, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), driver.MaxSize)
	}
	err = s.change(ctx, func(ctx context.Context, w driver.Writer) (err error) {
		if preparer, ok := w.(driver.Preparer); ok {
			prepared, err = preparer.PrepareWrite(ctx, data, ifRevision, options)
			return err
		}
		prepared.Commit = func(ctx context.Context) (string, error) { return w.Write(ctx, data, ifRevision) }
		return nil
	})
	return prepared, err
}

// Delete removes the document if it is still at ifRevision, and otherwise
// returns [ErrConflict]. Lost replies are settled as in [Source.Write].
func (s *Source) Delete(ctx context.Context, ifRevision string) error {
	if ifRevision == Absent {
		return s.named(errors.New("a deletion needs the revision that Read returned"))
	}
	err := s.change(ctx, func(ctx context.Context, w driver.Writer) error {
		return w.Delete(ctx, ifRevision)
	})
	if mayBeStored(err) {
		_, err = s.readBack(ctx, err, ifRevision, func(doc Document) bool { return doc.Revision == Absent })
	}
	return s.named(err)
}

func (s *Source) change(ctx context.Context, do func(context.Context, driver.Writer) error) error {
	w, ok := s.driver.(driver.Writer)
	if !ok {
		return s.whyReadOnly()
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return s.call(ctx, func(ctx context.Context) error { return do(ctx, w) })
}

// mayBeStored reports whether a write that returned err may have been stored even so.
func mayBeStored(err error) bool {
	if errors.Is(err, ErrUncertain) {
		return true
	}
	for _, certain := range []error{ErrConflict, ErrDenied, ErrTooLarge, driver.ErrNotStored, ErrReadOnly, ErrClosed} {
		if errors.Is(err, certain) {
			return false
		}
	}
	return err != nil
}

// readBack learns the outcome of a write that failed with cause. It reads until
// the document leaves ifRevision, since a store's reads may trail its writes.
func (s *Source) readBack(ctx context.Context, cause error, ifRevision string, stored func(Document) bool) (string, error) {
	for until := time.Now().Add(readBackFor); ; {
		doc, err := s.read(ctx)
		answered := err == nil || errors.Is(err, ErrNotFound)
		if answered && stored(doc) {
			return doc.Revision, nil
		}
		movedOn := answered && doc.Revision != ifRevision
		if movedOn && errors.Is(cause, ErrConflict) {
			return "", ErrConflict
		}
		if movedOn || errors.Is(err, ErrClosed) || time.Now().After(until) || !pause.For(ctx, readBackPause) {
			break
		}
	}
	if errors.Is(cause, ErrConflict) {
		return "", ErrUncertain // not a conflict, which would be safe to retry
	}
	if errors.Is(cause, ErrUncertain) {
		return "", cause
	}
	return "", fmt.Errorf("%w: %w", ErrUncertain, cause)
}
