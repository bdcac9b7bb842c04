// Package atomicfile replaces files so that neither a reader nor a crash sees half of one.
package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A File is a path that is locked against other users of this package, in any process.
type File struct {
	path string
	lock *flock.Flock
}

// Lock waits for the right to change path, which need not exist.
func Lock(ctx context.Context, path string) (*File, error) {
	lock := lockFor(path)
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock for writing: %w", err)
	}
	return &File{path: path, lock: lock}, nil
}

// Unlock gives the right up.
func (f *File) Unlock() { _ = f.lock.Close() }

// Replace gives the file new content. An existing file keeps its mode and, where
// the process may set it, its owner; a new one gets perm, less the umask.
func (f *File) Replace(data []byte, perm fs.FileMode) error {
	// The lock allows a fixed name, so what a killed writer left is cleared by the next.
	temp := sibling(f.path, ".sluice-tmp")
	_ = os.Remove(temp)
	err := f.writeTemp(temp, data, perm)
	if err == nil {
		err = os.Rename(temp, f.path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	syncDir(filepath.Dir(f.path))
	return nil
}

func (f *File) writeTemp(name string, data []byte, perm fs.FileMode) (err error) {
	old, statErr := os.Stat(f.path)
	if statErr == nil {
		perm = old.Mode().Perm()
	}
	temp, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, temp.Close()) }()
	if statErr == nil {
		keepOwner(temp, old)
		if err := temp.Chmod(perm); err != nil {
			return err
		}
	}
	if _, err := temp.Write(data); err != nil {
		return err
	}
	return temp.Sync()
}

// syncDir makes a rename durable, on the systems that can.
func syncDir(name string) {
	if dir, err := os.Open(name); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

func sibling(path, suffix string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+suffix)
}
