package admin

import (
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/core"
)

func rowOf(entrance, name string, s core.Stats) web.Row {
	return web.Row{
		Name: traffic.Name(name), Entrance: traffic.Name(entrance), InFlight: s.InFlight,
		Counts: web.Counts{
			Passed: float64(s.Passed), Blocked: float64(s.Blocked()), Failed: float64(s.Failed),
			Timed: float64(s.Timed), Micros: float64(s.ResponseTime.Microseconds()),
			JoinedPassed: float64(s.Joined.Passed), JoinedBlocked: float64(s.Joined.Blocked),
		},
	}
}

// traffic returns what /traffic serves.
func (h *Handler) traffic() web.Reading {
	r := web.Reading{
		Millis: time.Since(h.started).Milliseconds(), Started: h.started.UnixMilli(),
		Resources: []web.Row{}, Routes: []web.Row{},
	}
	for name, stats := range h.engine.Resources() {
		r.Resources = append(r.Resources, rowOf("", name, stats))
	}
	routed := make(map[string]bool)
	for route := range h.engine.Routes() {
		if route.Entrance != core.DefaultEntrance {
			routed[route.Resource] = true
		}
	}
	if len(routed) == 0 {
		return r
	}
	for route, stats := range h.engine.Routes() {
		if routed[route.Resource] {
			r.Routes = append(r.Routes, rowOf(route.Entrance, route.Resource, stats))
		}
	}
	return r
}
