package adapter

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
)

// A Visit is a request that a [Guard] has let in.
type Visit struct {
	// Context is the one to serve it with. It has the origin and the entrance.
	Context context.Context

	// Timeout is the shortest [core.Entry.Timeout] of its resources, or 0.
	Timeout time.Duration

	// Upgraded is to be called if the connection is hijacked. It ends the request
	// as a success, since a WebSocket's lifetime is no response time. It is nil
	// unless the request asks for an upgrade.
	Upgraded func()
}

// entries are the calls of one request: its route's, then its groups'.
type entries struct {
	first core.Entry
	rest  []core.Entry
}

func (e *entries) visit(r *http.Request) Visit {
	visit := Visit{Context: e.first.Context(), Timeout: e.first.Timeout()}
	for i := range e.rest {
		if timeout := e.rest[i].Timeout(); timeout > 0 {
			visit.Timeout = min(cmp.Or(visit.Timeout, timeout), timeout)
		}
	}
	if len(r.Header["Upgrade"]) > 0 || r.Method == http.MethodConnect {
		kept := *e
		visit.Upgraded = func() { kept.exit(nil) }
	}
	return visit
}

func (e *entries) exit(err error) {
	for i := range e.rest {
		e.rest[i].Exit(err)
	}
	e.first.Exit(err)
}

func (e *entries) abandon() {
	for i := range e.rest {
		e.rest[i].Abandon()
	}
	e.first.Abandon()
}
