package adapter

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
)

// A Visit is a request that a [Guard] has let in.
type Visit struct {
	// Request is the one to hand on. Its context has the origin and the entrance.
	Request *http.Request

	first core.Entry
	rest  []core.Entry
}

// Upgraded ends the request early, as a success, once its connection has been
// taken over. A WebSocket's lifetime is no response time.
func (v Visit) Upgraded() { v.exit(nil) }

// Timeout returns the shortest [core.Entry.Timeout] of the request's resources,
// or 0.
func (v Visit) Timeout() time.Duration {
	shortest := v.first.Timeout()
	for _, entry := range v.rest {
		if timeout := entry.Timeout(); timeout > 0 {
			shortest = min(cmp.Or(shortest, timeout), timeout)
		}
	}
	return shortest
}

func (v Visit) exit(err error) {
	for _, entry := range v.rest {
		entry.Exit(err)
	}
	v.first.Exit(err)
}

func (v Visit) abandon() {
	for _, entry := range v.rest {
		entry.Abandon()
	}
	v.first.Abandon()
}
