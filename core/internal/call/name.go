package call

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The names of two entrances, as Java has them.
const (
	DefaultEntrance = "sentinel_default_context"    // that of a call that names none
	WebEntrance     = "sentinel_spring_web_context" // stands for every HTTP request
)

// longestName is the most bytes that are kept of a name that traffic brings.
const longestName = 256

// Clip returns a name that is too long as its beginning and a digest of the whole.
// Different names stay different, and a name has the same short form in every process.
func Clip(name string) string {
	if len(name) <= longestName {
		return name
	}
	return clipLong(name)
}

func clipLong(name string) string {
	const prefix = 96
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s…%x", strings.ToValidUTF8(name[:prefix], ""), digest[:12])
}

// cacheSlot returns a name's place in a small cache in front of a directory. It is computed from
// a few of the name's bytes, so a hit saves the hash and the table lookup: about a tenth of a
// call. If another name has the slot, the name is looked up as usual.
func cacheSlot(name string) uint8 {
	if name == "" {
		return 0
	}
	n := len(name)
	return byte(n)*29 + name[n-1]*7 + name[n/2]*3 + name[n*3/4]
}

// Combine returns a hash of two hashes, in that order.
func Combine(a, b uint64) uint64 { return a*oddMultiplier + b }

const oddMultiplier = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio
