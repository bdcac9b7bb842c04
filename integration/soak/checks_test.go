//go:build soak

package soak

import (
	"context"
	"slices"
	"time"
)

// checkWindows counts the requests that were surely admitted within each
// aligned window of a second, and compares them with what is promised then.
func (s *soak) checkWindows(what string, admitted []span, bucket time.Duration, limit int, outages []span) {
	if len(admitted) == 0 {
		s.Fatalf("%s: nothing was admitted", what)
	}
	windows := make(map[time.Time]int)
	for _, request := range admitted {
		for start := request.from.Truncate(bucket); request.to.Before(start.Add(time.Second)); start = start.Add(-bucket) {
			windows[start]++
		}
	}
	fullest := make(map[string]int)
	for start, count := range windows {
		when, allowed := "normally", limit
		during := func(from, to time.Time) bool { return start.Before(to) && from.Before(start.Add(time.Second)) }
		for _, outage := range outages {
			switch {
			case during(outage.from, outage.from.Add(bucket)), during(outage.to.Add(-time.Second), outage.to.Add(recovery)):
				when, allowed = "at a change", 2*limit
			case during(outage.from, outage.to):
				when, allowed = "in an outage", limit*11/10
			}
		}
		if fullest[when] = max(fullest[when], count); count > allowed {
			s.Errorf("%s: %d admitted in the second from %s, %s", what, count, start.Format(time.StampMilli), when)
		}
	}
	used := float64(len(admitted)) / admitted[len(admitted)-1].to.Sub(admitted[0].from).Seconds() / float64(limit)
	s.Logf("%s (%d): %.1f%% used; the fullest windows: %v", what, limit, 100*used, fullest)
	if used < 0.9 {
		s.Errorf("%s: too little was admitted", what)
	}
}

// watchGrowth compares the run's second quarter, when the caches have filled,
// with its last.
func (s *soak) watchGrowth(ctx context.Context, i int) {
	samples := map[string][]float64{"go_goroutines": nil, "process_resident_memory_bytes": nil, "process_open_fds": nil}
	every(ctx, 2*time.Second, func() {
		for name := range samples {
			value, err := s.proxies[i].gauge(name)
			if err != nil {
				s.Errorf("proxy %d has no %s: %v", i, name, err)
			}
			samples[name] = append(samples[name], value)
		}
	})
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for name, values := range samples {
		quarter := len(values) / 4
		early, late := median(values[quarter:2*quarter]), median(values[3*quarter:])
		if s.Logf("proxy %d: %s went from %.0f to %.0f", i, name, early, late); late > early*1.15+4 {
			s.Errorf("proxy %d: %s grows", i, name)
		}
	}
}

// checkQuotas judges each key but the last, whose time was cut short.
func (s *soak) checkQuotas() {
	counts := s.quotas[:len(s.quotas)-1]
	least, most := slices.Min(counts), slices.Max(counts)
	if s.Logf("quota (%d): each of %d keys got from %d to %d", quota, len(counts), least, most); least < quota*9/10 || most > quota*11/10 {
		s.Errorf("the keys of the quota got %v", counts)
	}
}

// checkPool judges the adaptive limit. Without it the pool is as busy, but every call
// waits behind those of all the other clients.
func (s *soak) checkPool() {
	var times []time.Duration
	for _, request := range s.pool {
		times = append(times, request.to.Sub(request.from))
	}
	slices.Sort(times)
	used, median := float64(len(times))*poolWork.Seconds()/poolSize/duration.Seconds(), times[len(times)/2]
	if s.Logf("adaptive limit: %.1f%% of the pool used; the median call took %v", 100*used, median); used < 0.85 || median > 5*poolWork {
		s.Error("the adaptive limit has not held the pool near its capacity")
	}
}
