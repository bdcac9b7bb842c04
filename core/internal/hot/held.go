package hot

// Held counts the calls in flight for each value, and remembers no others.
// The zero value is empty. It is not safe for concurrent use.
type Held struct{ counts map[uint64]int64 }

// Count returns the calls in flight that hold key.
func (h *Held) Count(key uint64) int64 { return h.counts[key] }

// Take counts a call for each of the keys.
func (h *Held) Take(keys []uint64) {
	if h.counts == nil {
		h.counts = make(map[uint64]int64)
	}
	for _, key := range keys {
		h.counts[key]++
	}
}

// Release undoes [Held.Take].
func (h *Held) Release(keys []uint64) {
	for _, key := range keys {
		if h.counts[key]--; h.counts[key] <= 0 {
			delete(h.counts, key)
		}
	}
}
