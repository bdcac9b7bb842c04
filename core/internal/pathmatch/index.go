package pathmatch

import "slices"

// An Index finds the patterns that match a text without trying them all: it
// looks them up by their literal prefixes. The zero value is empty. Once built,
// it is safe for concurrent use.
type Index[T any] struct {
	patterns []*Pattern
	values   []T
	byPrefix map[string][]int
	lengths  []int // of the prefixes, ascending
}

// Add files a value under a pattern.
func (x *Index[T]) Add(p *Pattern, value T) {
	if x.byPrefix == nil {
		x.byPrefix = make(map[string][]int)
	}
	x.byPrefix[p.prefix] = append(x.byPrefix[p.prefix], len(x.patterns))
	x.patterns, x.values = append(x.patterns, p), append(x.values, value)
	if at, found := slices.BinarySearch(x.lengths, len(p.prefix)); !found {
		x.lengths = slices.Insert(x.lengths, at, len(p.prefix))
	}
}

// Len returns the number of patterns.
func (x *Index[T]) Len() int { return len(x.patterns) }

// AppendMatches appends the value of each pattern that matches text, in the
// order in which they were added.
func (x *Index[T]) AppendMatches(values []T, text string) []T {
	matches := make([]int, 0, 8)
	for _, length := range x.lengths {
		if length > len(text) {
			break
		}
		for _, i := range x.byPrefix[text[:length]] {
			if x.patterns[i].whole(text) {
				matches = append(matches, i)
			}
		}
	}
	slices.Sort(matches)
	for _, i := range matches {
		values = append(values, x.values[i])
	}
	return values
}
