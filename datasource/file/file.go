// Package file is the driver for rules kept in a file. Package datasource imports
// it, so a plain path or a file:// URL opens with no further import.
//
// It follows a file that is overwritten, renamed over, swapped behind a symbolic
// link as a Kubernetes ConfigMap is, or replaced with its whole directory.
package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/atomicfile"
	"github.com/sluice/sluice/internal/pause"
)

func init() {
	driver.Register("file", driver.Opener{
		Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) { return open(addr, new(notifier)) },
	})
}

func open(addr driver.Address, n *notifier) (driver.Driver, error) {
	if addr.Key == "" {
		return nil, errors.New("it names no file")
	}
	path := addr.Key
	if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" { // file:///C:/rules.json
		path = rest
	}
	d := New(path)
	d.notifier = n
	return d, nil
}

// Share returns a driver for another file, which gets its events as this one does.
func (d *Driver) Share(addr driver.Address) (driver.Driver, error) { return open(addr, d.notifier) }

// A Driver reads, watches and writes one file. A revision is a digest of the content.
type Driver struct {
	path     string
	notifier *notifier
	last     atomic.Pointer[snapshot] // what Read last returned
}

// New returns a driver for the file at path, which need not exist yet.
func New(path string) *Driver {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return &Driver{path: path, notifier: new(notifier)}
}

// Name returns the file's absolute path.
func (d *Driver) Name() string { return d.path }

// Close does nothing: the driver holds nothing open between calls.
func (d *Driver) Close() error { return nil }

var (
	errUnfinished = errors.New("the file is still being written")
	errOldMount   = errors.New("the file is mounted by itself and has been replaced on the host, so this is its old content; " +
		"restart the container, and mount the file's directory in its place")
	errMounted = errors.New("the file is mounted by itself, so it can't be replaced from here; " +
		"mount its directory in its place, with write access")
)

// Read returns the file's content, once that seems complete: it waits a moment if
// the file is empty, and longer if it is YAML that may still be being written.
func (d *Driver) Read(ctx context.Context) (driver.Document, error) {
	previous := d.last.Load()
	// The first read gives the old content, since a service should not start without rules.
	if _, replaced := mountState(d.path); replaced && previous != nil {
		return driver.Document{}, errOldMount
	}
	var seen []byte
	for since := time.Now(); ; {
		now, err := d.read(ctx)
		if err != nil {
			return driver.Document{}, classify(err)
		}
		if !bytes.Equal(now.data, seen) {
			seen, since = now.data, time.Now()
		}
		wait := now.unsettledFor(previous, since)
		if wait <= 0 {
			d.last.Store(&now)
			return documentOf(bytes.Clone(now.data)), nil
		}
		if !pause.For(ctx, min(wait, max(quietPeriod, time.Since(since)/4))) {
			return driver.Document{}, fmt.Errorf("%w: %s", errUnfinished, ctx.Err().Error())
		}
	}
}

func (d *Driver) read(ctx context.Context) (s snapshot, err error) {
	// The path may be a pipe, as in <(command), which must not block for ever.
	f, err := os.OpenFile(d.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return snapshot{}, err
	}
	defer func() { _ = f.Close() }()
	defer context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })()

	if s.data, err = io.ReadAll(io.LimitReader(f, driver.MaxSize+1)); err != nil {
		return snapshot{}, err
	}
	if len(s.data) > driver.MaxSize {
		return snapshot{}, fmt.Errorf("%w: the limit is %d bytes", driver.ErrTooLarge, driver.MaxSize)
	}
	if mayBeCutOff(s.data) {
		s.writers = writersOf(f)
	}
	if s.info, err = f.Stat(); err == nil && s.info.Size() > int64(len(s.data)) && s.writers == noWriters {
		s.writers = writersUnknown // one may have finished since the content was read
	}
	return s, err
}

func documentOf(data []byte) driver.Document {
	doc := driver.Document{Data: data}
	doc.Revision = doc.Digest()
	return doc
}

// PrepareWrite refuses a file that can't be replaced.
func (d *Driver) PrepareWrite(_ context.Context, data []byte, ifRevision string, _ driver.WriteOptions) (driver.PreparedWrite, error) {
	return driver.PreparedWrite{Commit: func(ctx context.Context) (string, error) { return d.Write(ctx, data, ifRevision) }}, d.checkReplaceable()
}

func (d *Driver) checkReplaceable() error {
	if info, err := os.Stat(d.path); err == nil && !info.Mode().IsRegular() {
		return rejected(errors.New("not a regular file"))
	}
	if mounted, _ := mountState(d.path); mounted {
		return rejected(errMounted)
	}
	return nil
}

// Write replaces the file atomically, keeping its mode. Through a symbolic link
// it replaces the target. The revision is checked under a lock that all Sluice
// writers take; an editor does not.
func (d *Driver) Write(ctx context.Context, data []byte, ifRevision string) (string, error) {
	target := d.target()
	f, err := d.lockAt(ctx, target, ifRevision)
	if err != nil {
		return "", err
	}
	defer f.Unlock()
	if err := f.Replace(data, 0o666); err != nil {
		return "", rejected(err)
	}
	return documentOf(data).Revision, nil
}

// Delete removes the file, or a symbolic link's target.
func (d *Driver) Delete(ctx context.Context, ifRevision string) error {
	target := d.target()
	f, err := d.lockAt(ctx, target, ifRevision)
	if err != nil {
		return err
	}
	defer f.Unlock()
	if err := os.Remove(target); err != nil {
		return rejected(err)
	}
	return nil
}

// lockAt locks target, provided that the file is at the given revision.
func (d *Driver) lockAt(ctx context.Context, target, revision string) (*atomicfile.File, error) {
	if err := d.checkReplaceable(); err != nil {
		return nil, err
	}
	f, err := atomicfile.Lock(ctx, target)
	if err != nil {
		return nil, rejected(err)
	}
	stored, err := d.read(ctx)
	current := driver.Absent
	if err == nil {
		current = documentOf(stored.data).Revision
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		err = rejected(err)
	case current != revision:
		err = driver.ErrConflict
	default:
		return f, nil
	}
	f.Unlock()
	return nil, err
}

// target returns the path behind all symbolic links, even if the last one dangles.
func (d *Driver) target() string {
	if path, err := filepath.EvalSymlinks(d.path); err == nil {
		return path
	}
	link, err := os.Readlink(d.path)
	if err != nil {
		return d.path
	}
	if filepath.IsAbs(link) {
		return link
	}
	dir, _ := filepath.EvalSymlinks(filepath.Dir(d.path))
	return filepath.Join(dir, link)
}

func classify(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w", driver.ErrNotFound, fs.ErrNotExist)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	case errors.Is(err, syscall.EISDIR):
		return errors.New("it is a directory; for one file of each kind, write DIRECTORY/{kind}.json")
	}
	return err
}

// rejected marks the failure of a write, which on a file is always certain.
func rejected(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return classify(err)
	}
	if errors.Is(err, syscall.EBUSY) { // where mountState can't tell
		err = errMounted
	}
	return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
}
