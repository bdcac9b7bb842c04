package lease

import "time"

// shareSlices is how finely a Share divides its window. It remembers one slice
// more, so its bound holds for a window that starts anywhere.
const shareSlices = 40

// A Share enforces an instance's part of a limit by itself. It is not safe
// for concurrent use.
type Share struct {
	slice  time.Duration
	newest int64 // the number of the latest slice
	spent  [shareSlices + 1]int64
	total  int64

	// Calls larger than the share are paced instead, and the phase keeps a
	// fleet's instances from all admitting theirs at once.
	phase     float64
	begun     time.Duration
	paidUntil time.Duration
}

// NewShare returns a share of a window of the given length. It starts as if
// used tokens had been spent evenly over the last window, so an instance that
// was using its share gets no second one. The phase is random, from 0 to 1.
func NewShare(now, window time.Duration, used int64, phase float64) *Share {
	s := &Share{slice: (window + shareSlices - 1) / shareSlices, total: used, phase: phase, begun: now}
	s.newest = int64(now / s.slice)
	for i := range s.spent {
		s.spent[i] = used / int64(len(s.spent)-i)
		used -= s.spent[i]
	}
	return s
}

// Allows reports whether n more tokens fit a share of size tokens a window.
func (s *Share) Allows(now time.Duration, n int64, size float64) bool {
	s.advance(now)
	switch {
	case now < s.paidUntil:
		return false
	case float64(n) <= size:
		return float64(s.total+n) <= size
	default:
		// A turn in the first window may be taken at once, or a hot value that
		// comes only once would never pass.
		turn := s.firstTurn(n, size)
		return s.total == 0 && (now >= turn || turn < s.begun+s.slice*shareSlices)
	}
}

// Spend takes n tokens that Allows has allowed.
func (s *Share) Spend(now time.Duration, n int64, size float64) {
	if float64(n) > size {
		s.paidUntil = max(now, s.firstTurn(n, size)) + s.cost(n, size)
		return
	}
	s.spent[s.newest%int64(len(s.spent))] += n
	s.total += n
}

func (s *Share) firstTurn(n int64, size float64) time.Duration {
	return s.begun + time.Duration(s.phase*float64(s.cost(n, size)))
}

// cost is the time in which the share earns n tokens.
func (s *Share) cost(n int64, size float64) time.Duration {
	const forever = 1 << 60
	return time.Duration(min(float64(n)/size*float64(s.slice*shareSlices), forever))
}

func (s *Share) advance(now time.Duration) {
	target := int64(now / s.slice)
	for s.newest = max(s.newest, target-int64(len(s.spent))); s.newest < target; {
		s.newest++
		expired := &s.spent[s.newest%int64(len(s.spent))]
		s.total -= *expired
		*expired = 0
	}
}
