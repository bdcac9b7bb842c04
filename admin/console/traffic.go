package console

import (
	"net/http"

	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/core"
)

// fleetTraffic is the instances' readings summed. Rates are worked out for each
// instance, by its own clock, before they are added.
type fleetTraffic struct {
	// RatesReady says that nine in ten of the instances have been read twice. Until
	// then the page draws no rates, since the sums would be too low.
	RatesReady bool `json:"ratesReady"`

	Resources []web.Row `json:"resources"`
	Routes    []web.Row `json:"routes"`
	// Instances has a row for each address: its calls to the resource that the
	// request names, or else to all.
	Instances []web.Row `json:"instances"`
}

// selected reports whether a request is about an instance: it names that one, or none.
func selected(r *http.Request, o *observation) bool {
	only := r.FormValue("instance")
	return o.Err == nil && (only == "" || only == o.Address)
}

func (c *Console) traffic(r *http.Request) (fleetTraffic, error) {
	observations, _ := c.monitor.observe()
	resources, routes, instances := newSums(), newSums(), newSums()
	var chosen []*observation
	withRates := 0
	resource, oneResource := r.FormValue("resource"), r.Form.Has("resource")
	for _, o := range observations {
		total := instances.row(rowKey{name: o.Address})
		for i := range o.traffic.Resources {
			if row := &o.traffic.Resources[i]; !oneResource || row.Name == resource {
				add(total, row)
			}
		}
		if selected(r, o) {
			chosen = append(chosen, o)
			if o.hasRates {
				withRates++
			}
			resources.add(o.traffic.Resources)
			routes.add(o.traffic.Routes)
		}
	}
	routes.addUnrouted(chosen)
	ready := withRates > 0 && withRates*10 >= len(chosen)*9
	return fleetTraffic{RatesReady: ready, Resources: resources.rows, Routes: routes.rows, Instances: instances.rows}, nil
}

// sums adds up the rows that have the same name and entrance.
type sums struct {
	rows  []web.Row
	index map[rowKey]int
}

func newSums() *sums { return &sums{[]web.Row{}, make(map[rowKey]int)} }

// row returns the sum for a key. The pointer holds until the next call.
func (s *sums) row(key rowKey) *web.Row {
	i, ok := s.index[key]
	if !ok {
		i = len(s.rows)
		s.index[key] = i
		s.rows = append(s.rows, web.Row{Name: key.name, Entrance: key.entrance})
	}
	return &s.rows[i]
}

func (s *sums) add(rows []web.Row) {
	for i := range rows {
		add(s.row(keyOf(&rows[i])), &rows[i])
	}
}

// addUnrouted completes the sums of routes. An instance lists no routes for a
// resource that no call reached through a named entrance there, though some may
// have on another instance.
func (s *sums) addUnrouted(observations []*observation) {
	inFleet := namesIn(s.rows)
	for _, o := range observations {
		here := namesIn(o.traffic.Routes)
		if len(here) == len(inFleet) {
			continue
		}
		for i := range o.traffic.Resources {
			if row := &o.traffic.Resources[i]; inFleet[row.Name] && !here[row.Name] {
				add(s.row(rowKey{core.DefaultEntrance, row.Name}), row)
			}
		}
	}
}

func namesIn(rows []web.Row) map[string]bool {
	names := make(map[string]bool)
	for i := range rows {
		names[rows[i].Name] = true
	}
	return names
}

func add(sum, row *web.Row) {
	sum.Add(row.Counts, 1)
	sum.InFlight += row.InFlight
	if row.Rate != nil {
		if sum.Rate == nil {
			sum.Rate = new(web.Counts)
		}
		sum.Rate.Add(*row.Rate, 1)
	}
}
