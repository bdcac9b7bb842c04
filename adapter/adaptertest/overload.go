package adaptertest

import (
	"io"
	"net/http"
	"testing"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

func (f Framework[C]) forbiddenRetry(t *testing.T) {
	client := f.serve(t, NewEngine(t, core.Rules{}), nil, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/orders/1" {
			adapter.ForbidRetry(r.Context())
		}
		w.WriteHeader(http.StatusBadGateway)
	})
	Equal(t, "forbidden", client.Get("/orders/1").Header.Get(adapter.RetryHeader), "no")
	Equal(t, "not forbidden", client.Get("/orders/2").Header.Get(adapter.RetryHeader), "")
}

func (f Framework[C]) shed(t *testing.T) {
	engine := NewEngine(t, core.Rules{Flow: []core.FlowRule{
		{Resource: orders, Grade: core.InFlight, Count: 1, Adaptive: true, MaxQueueingTime: core.NoWait},
	}})
	held := Must(engine.Enter(t.Context(), orders))
	defer held.Exit(nil)
	f.serve(t, engine, nil, obey).Want(http.StatusServiceUnavailable, "/orders/1")
}

func (f Framework[C]) priorities(t *testing.T) {
	engine := NewEngine(t, core.Rules{})
	byUser := func(c C) (core.Priority, bool) { return core.PriorityLow, f.userHeader(c) == "crawler" }
	for _, test := range []struct {
		options    adapter.Options[C]
		sent, want string
	}{
		{adapter.Options[C]{}, "critical", "normal"},
		{adapter.Options[C]{}, "bulk", "bulk"},
		{adapter.Options[C]{TrustedProxies: Loopback}, "critical", "critical"},
		{adapter.Options[C]{TrustedProxies: Loopback}, "urgent", "normal"},
		{adapter.Options[C]{TrustedProxies: Loopback, Priority: byUser}, "critical", "low"},
		{adapter.Options[C]{Priority: byUser}, "bulk", "bulk"},
	} {
		client := f.serve(t, engine, &test.options, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, core.PriorityOf(r.Context()).String())
		})
		Equal(t, "sending "+test.sent, client.Get("/orders/1", "S-user: crawler", "Sluice-Priority: "+test.sent).Body, test.want)
	}
}
