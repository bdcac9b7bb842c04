package datasource

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/datasource/driver"
)

// ErrNoHistory says that the store keeps no earlier versions. Nacos and etcd keep them.
var ErrNoHistory = errors.New("this store keeps no history")

// A Version is a document as it was at some time, with its author and time where
// the store tells them. A deletion is a version whose revision is [Absent].
type Version = driver.Version

// History returns at most limit versions of the document, newest first and
// beginning with the current one, or [ErrNoHistory]. A revision may occur twice,
// since in Nacos it is a digest of the content.
func (s *Source) History(ctx context.Context, limit int) (versions []Version, err error) {
	err = s.eachVersion(ctx, func(v Version) bool {
		if len(versions) < limit {
			versions = append(versions, v)
		}
		return len(versions) < limit
	})
	if err != nil {
		return nil, s.named(err)
	}
	return versions, nil
}

// Version returns the newest version that had the given revision, or [ErrNotFound].
// To roll back, pass its Data to [Source.Propose] and publish the result.
func (s *Source) Version(ctx context.Context, revision string) (found Version, err error) {
	err = s.eachVersion(ctx, func(v Version) bool {
		if v.Revision == revision {
			found = v
		}
		return found.Revision == Absent
	})
	if err == nil && found.Revision == Absent {
		err = fmt.Errorf("%w: the history has no revision %q", ErrNotFound, revision)
	}
	return found, s.named(err)
}

// eachVersion calls visit for each version, newest first, until it returns false.
func (s *Source) eachVersion(ctx context.Context, visit func(Version) bool) error {
	store, ok := s.driver.(driver.Historian)
	if !ok {
		return ErrNoHistory
	}
	for versions := store.History(); ; {
		var v Version
		err := s.call(ctx, func(ctx context.Context) (err error) {
			v, err = versions.Next(ctx)
			return err
		})
		// Not errors.Is: a broken connection's error may wrap io.EOF too.
		if err == io.EOF { //nolint:errorlint // see above
			return nil
		}
		if err != nil || !visit(v) {
			return err
		}
	}
}
