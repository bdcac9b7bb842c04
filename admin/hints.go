package admin

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hbollon/go-edlib"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

// hintBudget bounds the search that one status request does, in pairs of
// characters compared: some 20 ms. With thousands of unmatched rules and of
// names, the hints fill in over several requests.
const hintBudget = 10_000_000

// hints finds the called names that unmatched rules may have meant.
type hints struct {
	mu    sync.Mutex
	known map[string]hint // by the rule's resource
	round int
}

type hint struct {
	nearest string
	among   uint64 // the fingerprint of the names that were searched
	round   int
}

var fingerprintSeed = maphash.MakeSeed()

// fill sets Nearest on the unmatched rules.
func (h *hints) fill(rules []Rule, engine *core.Engine) {
	wanted := make(map[string]hint)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range rules {
		if r.Unmatched && r.Resource != "" {
			wanted[r.Resource] = h.known[r.Resource]
		}
	}
	if h.known = wanted; len(wanted) == 0 {
		return
	}
	h.searchLocked(engine)
	for i, r := range rules {
		if r.Unmatched {
			rules[i].Nearest = h.known[r.Resource].nearest
		}
	}
}

// searchLocked renews the hints that predate a change in the names, oldest first.
func (h *hints) searchLocked(engine *core.Engine) {
	called := make(map[string]string) // to the folded name
	var fingerprint uint64
	for name, stats := range engine.Resources() {
		if stats != (core.Stats{}) {
			called[name] = fold(name)
			fingerprint += maphash.String(fingerprintSeed, name)
		}
	}
	h.round++
	budget := hintBudget
	for _, resource := range slices.SortedFunc(maps.Keys(h.known), func(a, b string) int {
		return cmp.Or(h.known[a].round-h.known[b].round, cmp.Compare(a, b))
	}) {
		if _, ok := called[resource]; ok {
			h.known[resource] = hint{resource, fingerprint, h.round}
		} else if h.known[resource].among != fingerprint && budget > 0 {
			name, cost := nearest(fold(resource), called)
			h.known[resource] = hint{traffic.Name(name), fingerprint, h.round}
			budget -= cost
		}
	}
}

func fold(name string) string { return strings.ToLower(name[:min(len(name), traffic.LongestName)]) }

// nearest returns the called name with the smallest edit distance from folded. A name counts
// only if that distance is at most half the length of the longer of the two.
func nearest(folded string, called map[string]string) (best string, cost int) {
	fewest := traffic.LongestName
	for name, candidate := range called {
		shorter, longer := min(len(folded), len(candidate)), max(len(folded), len(candidate))
		allowed := min(fewest, longer/2)
		cost += 10
		if longer-shorter > allowed {
			continue
		}
		cost += shorter * longer
		edits := edlib.LevenshteinDistance(folded, candidate)
		if edits <= allowed && (edits < fewest || name < best) {
			best, fewest = name, edits
		}
	}
	return best, cost
}
