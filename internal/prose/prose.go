// Package prose builds parts of the sentences in messages. Package core imports
// it, so it may import only the standard library.
package prose

import "strings"

// List joins items with a conjunction, as in "a, b or c". No items give "".
func List(items []string, conjunction string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
}

// Clip returns at most the first longest bytes of text, without splitting a
// character. The ellipsis is "..." if anything was left out, and otherwise "".
func Clip(text string, longest int) (kept, ellipsis string) {
	if len(text) <= longest {
		return text, ""
	}
	return strings.ToValidUTF8(text[:longest], ""), "..."
}
