package ratelimit

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// A domain holds the limits of one domain, from all sources. Once built it never changes.
type domain struct {
	root   node
	exact  map[string]*limit // in Sentinel's form, by their entries
	quotas []*limit
}

// A node is a descriptor of the configuration, with those below it.
type node struct {
	limit     *limit
	children  map[entry]*node // the value is empty for "any"
	wildcards []wildcard      // of those children; the first that matches wins
}

type wildcard struct {
	key   string
	parts []string // between the stars
	node  *node
}

func (d *domain) add(l *limit) {
	if l.quota != nil {
		if !slices.Contains(d.quotas, l) { // two sources may publish the same
			d.quotas = append(d.quotas, l)
		}
		return
	}
	if resources := l.path[0].Resources; len(resources) > 0 {
		var key []byte
		for _, e := range resources {
			key = appendText(appendText(key, e.Key), e.Value)
		}
		d.exact[string(key)] = l
		return
	}
	n := &d.root
	for _, step := range l.path {
		n = n.child(entry{step.Key, step.Value})
	}
	n.limit = l
}

// child returns the node below n for a key and a value, which it adds if need be.
func (n *node) child(e entry) *node {
	if child := n.children[e]; child != nil {
		return child
	}
	if n.children == nil {
		n.children = map[entry]*node{}
	}
	child := new(node)
	if n.children[e] = child; strings.Contains(e.Value, "*") {
		n.wildcards = append(n.wildcards, wildcard{e.Key, strings.Split(e.Value, "*"), child})
	}
	return child
}

// find returns the limit that a descriptor's last entry reaches, or nil. It never goes
// back to try another branch, since envoyproxy/ratelimit does not.
func (d *domain) find(entries []entry) *limit {
	if len(d.exact) > 0 {
		var room [128]byte
		if l := d.exact[string(appendEntries(room[:0], entries))]; l != nil {
			return l
		}
	}
	n := &d.root
	for _, e := range entries {
		if n = n.next(e); n == nil {
			return nil
		}
	}
	return n.limit
}

// next prefers an exact value to a wildcard, and that to a key alone.
func (n *node) next(e entry) *node {
	if child := n.children[e]; child != nil && e.Value != "" {
		return child
	}
	for _, w := range n.wildcards {
		if w.key == e.Key && w.matches(e.Value) {
			return w.node
		}
	}
	return n.children[entry{Key: e.Key}]
}

func (w wildcard) matches(value string) bool {
	last := len(w.parts) - 1
	rest, ok := strings.CutPrefix(value, w.parts[0])
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, w.parts[i])
	}
	return ok && strings.HasSuffix(rest, w.parts[last])
}

// counterOf returns the value under which a limit counts a descriptor that has reached it.
func (l *limit) counterOf(entries []entry) core.Value {
	if !l.Shared.PerValue {
		return core.Value{}
	}
	key := make([]byte, 0, 128)
	for i := range l.path {
		if l.path[i].CountsApart() {
			key = appendText(key, entries[i].Value)
		}
	}
	return core.ValueOf(string(key))
}

// quotaCounterOf returns the value under which a quota counts a descriptor, if that
// has every entry that the quota names and meets its conditions.
func (l *limit) quotaCounterOf(entries []entry) (counter core.Value, applies bool) {
	valueOf := func(selector core.Selector) (string, bool) {
		key, _ := entryKey(selector)
		i := slices.IndexFunc(entries, func(e entry) bool { return e.Key == key })
		if i < 0 {
			return "", false
		}
		return entries[i].Value, true
	}
	for _, condition := range l.quota.When {
		if value, ok := valueOf(condition.Selector); !ok || value != condition.Value {
			return counter, false
		}
	}
	values := make([]string, 0, 4)
	for _, selector := range l.quota.By {
		value, ok := valueOf(selector)
		if !ok {
			return counter, false
		}
		values = append(values, value)
	}
	return l.quota.Key(values...), true
}

// entryKey returns the key of the entry that a selector names, if it names one.
func entryKey(selector core.Selector) (key string, ok bool) {
	key, ok = strings.CutPrefix(string(selector), "arg:")
	key = strings.TrimSpace(key)
	return key, ok && strings.Trim(key, "+-0123456789") != ""
}

func appendEntries(key []byte, entries []entry) []byte {
	for _, e := range entries {
		key = appendText(appendText(key, e.Key), e.Value)
	}
	return key
}

// appendText puts the length first, so that no two lists of texts make the same key.
func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}
