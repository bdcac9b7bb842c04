package datasource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/file" // also so that a plain path always opens
)

// callTimeout bounds each call to a store.
const callTimeout = 4 * time.Second

// Errors to test for with [errors.Is].
var (
	ErrNotFound  = driver.ErrNotFound  // the store holds no such document
	ErrDenied    = driver.ErrDenied    // the store refused the credentials, or the access
	ErrTooLarge  = driver.ErrTooLarge  // the document is over a size limit
	ErrConflict  = driver.ErrConflict  // the document is not at the revision given
	ErrUncertain = driver.ErrUncertain // a reply was lost, and reading back did not settle it
	ErrReadOnly  = errors.New("the source is read-only")
	ErrClosed    = errors.New("the source is closed")
)

var errSlowStore = errors.New("the store did not answer in time")

// Absent is the revision of a document that does not exist.
const Absent = driver.Absent

// A Document is the bytes that a store holds, and their revision.
type Document = driver.Document

// A Source is one rule document in one store or, if its URL has {kind}, one
// document for each kind: see [Source.Split]. It is safe for concurrent use.
// Each call to the store is given four seconds, and errors begin with the source's name.
type Source struct {
	driver driver.Driver
	kind   core.Kind
	parts  []*Source // one for each kind, if the URL has {kind}

	life  context.Context // ends at Close
	close func() error
}

// New returns the source behind a driver, such as one that etcd.New made from a
// client that the program already has.
func New(d driver.Driver) *Source { return newSource(d, d.Close) }

// newSource returns a source whose first Close calls release.
func newSource(d driver.Driver, release func() error) *Source {
	life, end := context.WithCancel(context.Background())
	return &Source{driver: d, life: life, close: sync.OnceValue(func() error {
		end()
		return release()
	})}
}

// Split returns a source for each document: one for each kind if the URL has
// {kind}, and otherwise s itself. Closing s closes them all.
func (s *Source) Split() []*Source {
	if s.parts == nil {
		return []*Source{s}
	}
	return slices.Clone(s.parts)
}

// Name identifies the source. It holds no secret.
func (s *Source) Name() string { return s.driver.Name() }

// String returns the source's name.
func (s *Source) String() string { return s.Name() }

// Kind returns the kind that the URL gave, or "" if the document is to tell.
func (s *Source) Kind() core.Kind { return s.kind }

// mayBeHalfWritten reports whether the document is a file, on disk or behind a web
// server. Every other store replaces a document in one step.
func (s *Source) mayBeHalfWritten() bool {
	_, isFile := s.driver.(*file.Driver)
	return isFile || strings.HasPrefix(s.Name(), "http://") || strings.HasPrefix(s.Name(), "https://")
}

// Close ends the calls in progress, and any binding, and releases the
// connection unless the program supplied it. Later calls change nothing.
func (s *Source) Close() error { return s.close() }

// Read returns the document that the store holds, or [ErrNotFound].
func (s *Source) Read(ctx context.Context) (Document, error) {
	doc, err := s.read(ctx)
	return doc, s.named(err)
}

func (s *Source) read(ctx context.Context) (doc Document, err error) {
	err = s.call(ctx, func(ctx context.Context) error {
		doc, err = s.driver.Read(ctx)
		return err
	})
	if err != nil {
		return Document{}, err
	}
	return doc, nil
}

// readIfChanged returns known, without fetching it again, if the store can tell
// that it still holds that revision.
func (s *Source) readIfChanged(ctx context.Context, known Document) (doc Document, err error) {
	reader, ok := s.driver.(driver.ConditionalReader)
	if !ok || known.Revision == Absent {
		return s.read(ctx)
	}
	err = s.call(ctx, func(ctx context.Context) error {
		doc, err = reader.ReadIfChanged(ctx, known.Revision)
		return err
	})
	switch {
	case errors.Is(err, driver.ErrUnchanged):
		return known, nil
	case err != nil:
		return Document{}, err
	}
	return doc, nil
}

// call runs one call to the store, until its deadline or Close.
func (s *Source) call(ctx context.Context, do func(context.Context) error) error {
	if s.life.Err() != nil {
		return ErrClosed
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	err := do(bounded)
	if errors.Is(err, context.DeadlineExceeded) && (ctx.Err() == nil || errors.Is(context.Cause(ctx), errSlowStore)) {
		return fmt.Errorf("%w: %w", errSlowStore, err)
	}
	return err
}

func (s *Source) named(err error) error {
	if _, hasName := errors.AsType[*converter.Error](err); hasName || err == nil {
		return err
	}
	return fmt.Errorf("%s: %w", s.Name(), err)
}
