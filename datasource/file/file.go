// Package file is the driver for rules kept in a file. Package datasource imports
// it, so a plain path or a file:// URL opens with no further import.
//
// It follows a file that is overwritten, renamed over, swapped behind a symbolic
// link as a Kubernetes ConfigMap is, or replaced with its whole directory.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/atomicfile"
)

func init() {
	driver.Register("file", driver.Opener{
		Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) {
			if addr.Key == "" {
				return nil, errors.New("it names no file")
			}
			// file:///C:/rules.json
			if rest := strings.TrimPrefix(addr.Key, "/"); filepath.VolumeName(rest) != "" {
				return New(rest), nil
			}
			return New(addr.Key), nil
		},
	})
}

// A Driver reads, watches and writes one file. A revision is a digest of the content.
type Driver struct {
	path string
}

// New returns a driver for the file at path, which need not exist yet.
func New(path string) *Driver {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return &Driver{path: path}
}

// Name returns the file's absolute path.
func (d *Driver) Name() string { return d.path }

// Close does nothing: the driver holds nothing between calls.
func (d *Driver) Close() error { return nil }

// Read returns the file's content. An overwrite empties a file before it fills
// it, so an empty file is given a moment to fill.
func (d *Driver) Read(ctx context.Context) (driver.Document, error) {
	for waited := time.Duration(0); ; waited += quietPeriod {
		doc, err := d.read(ctx)
		if err != nil || len(doc.Data) > 0 || waited >= 10*quietPeriod {
			return doc, classify(err)
		}
		select {
		case <-time.After(quietPeriod):
		case <-ctx.Done():
			return driver.Document{}, ctx.Err()
		}
	}
}

func (d *Driver) read(ctx context.Context) (driver.Document, error) {
	// The path may be a pipe, as in <(command), which must not block for ever.
	f, err := os.OpenFile(d.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return driver.Document{}, err
	}
	defer func() { _ = f.Close() }()
	defer context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })()

	var doc driver.Document
	if doc.Data, err = io.ReadAll(io.LimitReader(f, driver.MaxSize+1)); err != nil {
		return driver.Document{}, err
	}
	if len(doc.Data) > driver.MaxSize {
		return driver.Document{}, fmt.Errorf("%w: the limit is %d bytes", driver.ErrTooLarge, driver.MaxSize)
	}
	doc.Revision = doc.Digest()
	return doc, nil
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
	return driver.Document{Data: data}.Digest(), nil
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
	if info, err := os.Stat(d.path); err == nil && !info.Mode().IsRegular() {
		return nil, rejected(errors.New("not a regular file"))
	}
	f, err := atomicfile.Lock(ctx, target)
	if err != nil {
		return nil, rejected(err)
	}
	doc, err := d.read(ctx)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		err = rejected(err)
	case doc.Revision != revision:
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
	}
	return err
}

// rejected marks the failure of a write, which on a file is never in doubt.
func rejected(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return classify(err)
	}
	return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
}
