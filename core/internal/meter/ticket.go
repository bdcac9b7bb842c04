package meter

// A Ticket can be redeemed once, however often it is copied. It lets an exit
// be counted once with no allocation and no lock beyond the meter's.
type Ticket struct {
	slot   *slot
	serial uint64
}

// A slot is reused for ticket after ticket, always under its cell's lock.
type slot struct {
	cell   *cell
	next   *slot
	serial uint64
	_      [40]byte // a cache line to itself
}

// Ticket issues a ticket.
func (h Hold) Ticket() Ticket {
	s := h.cell.free
	if s == nil {
		s = &slot{cell: h.cell}
	}
	h.cell.free = s.next
	return Ticket{s, s.serial}
}

// Redeem spends one of the meter's tickets and returns a hold, or reports that
// the ticket was spent before.
func (m *Meter) Redeem(t Ticket, now int64) (Hold, bool) {
	s := t.slot
	c := s.cell
	c.mu.Lock()
	if s.serial != t.serial {
		c.mu.Unlock()
		return Hold{}, false
	}
	s.serial++
	s.next, c.free = c.free, s
	if now < c.until {
		return Hold{m, c}, true
	}
	c.mu.Unlock()
	return m.Lock(now), true
}
