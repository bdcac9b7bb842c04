// Package lockset lets a goroutine hold several mutexes that it discovers one
// by one, in any order, without a deadlock.
package lockset

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
)

// A Set is the mutexes that one goroutine holds. The zero value is empty.
//
// The goroutine waits only for its first mutex. If a later one is taken, it must
// undo its work, call [Set.Unlock], and start again with [Set.Resume]. That takes
// all the mutexes that it had asked for, in an order that every goroutine agrees on.
type Set struct {
	held   []*sync.Mutex
	wanted []*sync.Mutex
}

// Lock takes m unless the set has it already. It reports false if another
// goroutine has m and waiting could deadlock.
func (s *Set) Lock(m *sync.Mutex) bool {
	switch {
	case len(s.held) == 0:
		m.Lock()
	case m.TryLock(): // tried first, so that a call with thousands of rules does not search held for each
	case slices.Contains(s.held, m):
		return true
	default:
		s.wanted = append(append(s.wanted[:0], s.held...), m)
		return false
	}
	s.held = append(s.held, m)
	return true
}

// Unlock releases every mutex in the set.
func (s *Set) Unlock() {
	for _, m := range s.held {
		m.Unlock()
	}
	s.held = s.held[:0]
}

// Resume takes the mutexes of an attempt that failed, if there was one. The set
// must be empty.
func (s *Set) Resume() {
	if len(s.wanted) > 0 {
		s.lockWanted()
	}
}

func (s *Set) lockWanted() {
	slices.SortFunc(s.wanted, func(a, b *sync.Mutex) int {
		return cmp.Compare(reflect.ValueOf(a).Pointer(), reflect.ValueOf(b).Pointer())
	})
	for _, m := range s.wanted {
		m.Lock()
	}
	s.held, s.wanted = s.wanted, s.held
}
