// Package traffic turns an engine's running totals into what happened between
// two readings, although the engine forgets names and starts their totals again.
package traffic

import (
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/core"
)

// Counts are the calls of some period.
type Counts struct {
	Passed, Blocked, Completed, Failed, Timed int64
	ResponseTime                              time.Duration // the sum over the Timed calls
}

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.Passed += more.Passed
	c.Blocked += more.Blocked
	c.Completed += more.Completed
	c.Failed += more.Failed
	c.Timed += more.Timed
	c.ResponseTime += more.ResponseTime
}

// MeanResponseTime returns 0 if no call was timed.
func (c Counts) MeanResponseTime() time.Duration {
	return c.ResponseTime / time.Duration(max(c.Timed, 1))
}

// A Step is two readings of one name's totals.
type Step struct{ Before, Now core.Stats }

// Counts returns the calls between the readings.
func (s *Step) Counts() Counts {
	return Counts{
		Passed:       s.Now.Passed - s.Before.Passed,
		Blocked:      s.Now.Blocked() - s.Before.Blocked(),
		Completed:    s.Now.Completed - s.Before.Completed,
		Failed:       s.Now.Failed - s.Before.Failed,
		Timed:        s.Now.Timed - s.Before.Timed,
		ResponseTime: s.Now.ResponseTime - s.Before.ResponseTime,
	}
}

// BlockedByKind yields the calls that each kind refused between the readings.
func (s *Step) BlockedByKind() iter.Seq2[core.Kind, int64] {
	return func(yield func(core.Kind, int64) bool) {
		for kind, n := range s.Now.BlockedByKind() {
			for earlier, had := range s.Before.BlockedByKind() {
				if earlier == kind {
					n -= had
				}
			}
			if n > 0 && !yield(kind, n) {
				return
			}
		}
	}
}

func (s *Step) restarted() bool {
	c := s.Counts()
	return min(c.Passed, c.Blocked, c.Completed, c.Failed, c.Timed, int64(c.ResponseTime)) < 0
}

// A Tracker remembers the latest reading of each name that the engine still
// has. The zero value is ready. It is not safe for concurrent use.
type Tracker[K comparable] struct {
	readings map[K]*reading
	round    int
}

type reading struct {
	Step
	round int
}

// Advance takes a new reading of every name, and calls visit with each. The step is valid only
// during that call.
func (t *Tracker[K]) Advance(totals iter.Seq2[K, core.Stats], visit func(K, *Step)) {
	if t.readings == nil {
		t.readings = make(map[K]*reading)
	}
	t.round++
	for key, now := range totals {
		r := t.readings[key]
		if r == nil {
			r = new(reading)
			t.readings[key] = r
		}
		r.Before, r.Now, r.round = r.Now, now, t.round
		if r.restarted() {
			r.Before = core.Stats{}
		}
		visit(key, &r.Step)
	}
	maps.DeleteFunc(t.readings, func(_ K, r *reading) bool { return r.round != t.round })
}

// LongestName is the most bytes of a name that [Name] keeps.
const LongestName = 256

// Name returns a name that is safe to report. One that is too long, or is not
// UTF-8, is shortened and made valid. A checksum of the original is added, so that
// two such names stay different.
func Name(name string) string {
	if len(name) <= LongestName && utf8.ValidString(name) {
		return name
	}
	kept := strings.ToValidUTF8(name[:min(len(name), LongestName)], "?")
	return fmt.Sprintf("%s…%08x", kept, crc32.ChecksumIEEE([]byte(name)))
}
