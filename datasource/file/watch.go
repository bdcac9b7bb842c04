package file

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/sluice/sluice/datasource/driver"
)

const (
	quietPeriod  = 10 * time.Millisecond // events must pause this long before a change is reported
	maxSettle    = 40 * time.Millisecond // unless they have gone on for this long
	statInterval = time.Second           // for the changes that send no event
)

// Watch reports changes to the file. It watches directories, since a watch on a
// file ends when another is renamed over it.
func (d *Driver) Watch(ctx context.Context, changed func(driver.Change)) error {
	events, err := d.notifier.subscribe()
	if err != nil {
		return err
	}
	defer d.notifier.unsubscribe(events)

	w := watch{driver: d, events: events}
	w.look()
	changed(driver.Change{})

	timer := time.NewTimer(statInterval)
	defer timer.Stop()
	var (
		settleBy time.Time // zero while no event is pending
		named    bool      // a pending event names the file
	)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-events.errors:
			return errors.Join(errors.New("file events were lost"), err)
		case event := <-events.events:
			ours := event.Name == d.path || event.Name == w.target
			if !ours && !event.Has(fsnotify.Create|fsnotify.Rename|fsnotify.Remove) {
				continue // a neighbour, such as a log, is being written
			}
			named = named || ours
			if settleBy.IsZero() {
				settleBy = time.Now().Add(maxSettle)
			}
			timer.Reset(min(quietPeriod, time.Until(settleBy)))
		case <-timer.C:
			if w.look() || named {
				changed(driver.Change{})
			}
			settleBy, named = time.Time{}, false
			timer.Reset(statInterval)
		}
	}
}

// A watch knows what the path led to when it last looked.
type watch struct {
	driver *Driver
	events *subscription

	target string
	file   fs.FileInfo    // nil if missing
	dirs   [2]fs.FileInfo // of the path and of its target; nil if not watched
}

// look moves the watches to the directories that the path now leads through,
// and reports whether the file seems to have changed.
func (w *watch) look() bool {
	w.target = w.driver.target()
	names := [2]string{filepath.Dir(w.driver.path), filepath.Dir(w.target)}
	dirs, notifier := [2]fs.FileInfo{stat(names[0]), stat(names[1])}, w.driver.notifier
	if !os.SameFile(w.dirs[0], dirs[0]) || !os.SameFile(w.dirs[1], dirs[1]) || !notifier.watching(w.events) {
		if w.dirs = dirs; !notifier.watch(w.events, names[:]...) {
			w.dirs = [2]fs.FileInfo{} // the next look tries again
		}
	}

	before, now := w.file, stat(w.driver.path)
	w.file = now
	if before == nil || now == nil {
		return before != now
	}
	return !os.SameFile(before, now) || before.Size() != now.Size() || !before.ModTime().Equal(now.ModTime())
}

func stat(name string) fs.FileInfo {
	info, _ := os.Stat(name)
	return info
}
