package file

import (
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// A notifier passes the events of one fsnotify.Watcher to the watches of several
// files. Linux allows a user 128 watchers on a whole machine, containers included,
// so a source with {kind} can't have one for each kind. The zero value is ready.
type notifier struct {
	mu        sync.Mutex
	watcher   *fsnotify.Watcher // nil without subscribers
	forwarded chan struct{}     // closed once the watcher's last event has been passed on
	active    []*subscription
}

// A subscription gets the events of all the notifier's directories.
type subscription struct {
	events chan fsnotify.Event
	errors chan error
	done   chan struct{}
	dirs   []string // guarded by the notifier's mutex
}

func (n *notifier) subscribe() (*subscription, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return nil, err
		}
		n.watcher, n.forwarded = watcher, make(chan struct{})
		go n.forward(watcher, n.forwarded)
	}
	s := &subscription{events: make(chan fsnotify.Event), errors: make(chan error), done: make(chan struct{})}
	n.active = append(n.active, s)
	return s, nil
}

func (n *notifier) unsubscribe(s *subscription) {
	close(s.done)
	n.mu.Lock()
	n.active = slices.DeleteFunc(n.active, func(other *subscription) bool { return other == s })
	watcher, forwarded, last := n.watcher, n.forwarded, len(n.active) == 0
	if last {
		n.watcher = nil
	}
	n.mu.Unlock()
	if last {
		_ = watcher.Close()
		<-forwarded
	}
}

// forward runs until the watcher is closed.
func (n *notifier) forward(watcher *fsnotify.Watcher, done chan<- struct{}) {
	defer close(done)
	for {
		var event fsnotify.Event
		var err error
		var open bool
		select {
		case event, open = <-watcher.Events:
		case err, open = <-watcher.Errors:
		}
		if !open {
			return
		}
		n.mu.Lock()
		active := slices.Clone(n.active)
		n.mu.Unlock()
		for _, s := range active {
			events, errors := s.events, s.errors
			if err == nil { // a nil channel is never chosen
				errors = nil
			} else {
				events = nil
			}
			select {
			case events <- event:
			case errors <- err:
			case <-s.done:
			}
		}
	}
}

// watch replaces a subscription's directories, and reports whether all are now
// watched. Its old ones are dropped first, since a name may lead to a new directory.
func (n *notifier) watch(s *subscription, dirs ...string) (all bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, dir := range s.dirs {
		_ = n.watcher.Remove(dir)
	}
	s.dirs, all = dirs, true
	for _, other := range n.active {
		for _, dir := range other.dirs {
			if n.watcher.Add(dir) != nil && other == s {
				all = false
			}
		}
	}
	return all
}

// watching reports whether any of a subscription's directories is still watched.
// The system drops the watch on a directory that is removed.
func (n *notifier) watching(s *subscription) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(n.watcher.WatchList(), func(dir string) bool { return slices.Contains(s.dirs, dir) })
}
