package datasource

import (
	"fmt"
	"reflect"
	"sync"
)

// owners lists the open bindings, so that no two of them load rules into one target
// under one name, where each would erase the other's. It is here, and not in the
// targets, because [Target.Load] can't tell a second binding from a new revision.
var owners = ownerTable{open: map[*Binding]struct{}{}}

type ownerTable struct {
	mu   sync.Mutex
	open map[*Binding]struct{}
}

func (t *ownerTable) claim(b *Binding) error {
	if !reflect.ValueOf(b.target).Comparable() {
		return nil // such as a function: there is no telling whether two are one
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for other := range t.open {
		if other.target == b.target && other.name() == b.name() && !sameRules(b, other) {
			return fmt.Errorf("another binding has the name %q, and each would replace the other's rules; give one another name with WithName", b.name())
		}
	}
	t.open[b] = struct{}{}
	return nil
}

func (t *ownerTable) release(b *Binding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, b)
}

// sameRules reports whether two bindings read one document in one way. They may
// share a name, as when a program binds with new credentials and then closes the old binding.
func sameRules(a, b *Binding) bool {
	return a.source.Name() == b.source.Name() && a.options.kind == b.options.kind &&
		a.options.convert == nil && b.options.convert == nil
}
