package admin

import (
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

// A reading is what the page asks for each second. It holds running totals, and
// the page draws their differences, so the process keeps no history.
type reading struct {
	Millis    int64    `json:"millis"` // since the handler was made
	Started   int64    `json:"started"`
	Resources []totals `json:"resources"`
	Routes    []totals `json:"routes"` // of the resources that some call reached through a named entrance
}

type totals struct {
	Name     string `json:"name"`
	Entrance string `json:"entrance,omitempty"`
	Passed   int64  `json:"passed,omitempty"`
	Blocked  int64  `json:"blocked,omitempty"`
	Failed   int64  `json:"failed,omitempty"`
	Timed    int64  `json:"timed,omitempty"`
	Micros   int64  `json:"micros,omitempty"`
	InFlight int64  `json:"inFlight,omitempty"`
}

func totalsOf(entrance, name string, s core.Stats) totals {
	return totals{
		Name: traffic.Name(name), Entrance: traffic.Name(entrance),
		Passed: s.Passed, Blocked: s.Blocked(), Failed: s.Failed,
		Timed: s.Timed, Micros: s.ResponseTime.Microseconds(), InFlight: s.InFlight,
	}
}

func (h *Handler) traffic() reading {
	r := reading{
		Millis: time.Since(h.started).Milliseconds(), Started: h.started.UnixMilli(),
		Resources: []totals{}, Routes: []totals{},
	}
	for name, stats := range h.engine.Resources() {
		r.Resources = append(r.Resources, totalsOf("", name, stats))
	}
	routed := make(map[string]bool)
	for route := range h.engine.Routes() {
		if route.Entrance != core.DefaultEntrance {
			routed[route.Resource] = true
		}
	}
	for route, stats := range h.engine.Routes() {
		if routed[route.Resource] {
			r.Routes = append(r.Routes, totalsOf(route.Entrance, route.Resource, stats))
		}
	}
	return r
}
