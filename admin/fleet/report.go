package fleet

import (
	"slices"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/datasource"
)

// A Report compares the instances of one service.
type Report struct {
	// Agree says that every instance answered, and runs the newest document of
	// every source. A publication that all of them refuse is no agreement.
	Agree     bool       `json:"agree"`
	Instances []Instance `json:"instances"`
	Sources   []Source   `json:"sources"`
}

// An Instance is one process that was asked.
type Instance struct {
	Address string               `json:"address"`
	Current bool                 `json:"current"`           // it runs the newest document of every source
	Problem string               `json:"problem,omitempty"` // why it cannot be compared
	Host    string               `json:"host,omitempty"`
	Cluster *admin.ClusterStatus `json:"cluster,omitempty"`
}

// A Source is one rule document, as the instances have it.
type Source struct {
	Name string `json:"name"`
	// Newest is the revision that the store holds, going by the instances that
	// reach it. It is empty if the store holds no document, or none reaches it.
	Newest    string     `json:"newest"`
	Followers []Follower `json:"instances"`
}

// A Follower is how one instance stands with one source.
type Follower struct {
	Address  string `json:"address"`
	Current  bool   `json:"current"`
	Revision string `json:"revision"`
	Rules    int    `json:"rules"`
	// Reason says why it is not current or, if it is, what is amiss even so.
	Reason string `json:"reason,omitempty"`
}

// Runs reports whether some source is at that revision on a current instance.
// With Agree, all of them then run that document.
func (r Report) Runs(revision string) bool {
	return slices.ContainsFunc(r.Sources, func(s Source) bool {
		return slices.ContainsFunc(s.Followers, func(f Follower) bool { return f.Current && f.Revision == revision })
	})
}

func compare(answers []answer) Report {
	report := Report{Sources: []Source{}}
	var names []string
	for _, a := range answers {
		instance := Instance{Address: a.address, Host: a.status.Host, Cluster: a.status.Cluster}
		if a.err != nil {
			instance.Problem = a.err.Error()
		} else if len(a.status.Sources) == 0 {
			instance.Problem = "it reports no sources; give its admin handler the bindings"
		}
		instance.Current = instance.Problem == ""
		report.Instances = append(report.Instances, instance)
		for _, s := range a.status.Sources {
			if !slices.Contains(names, s.Source) {
				names = append(names, s.Source)
			}
		}
	}

	for _, name := range names {
		newest := newestOf(name, answers)
		source := Source{Name: name, Newest: newest.revision}
		for i, a := range answers {
			if instance := &report.Instances[i]; instance.Problem == "" {
				follower := newest.judge(name, a)
				source.Followers = append(source.Followers, follower)
				instance.Current = instance.Current && follower.Current
			}
		}
		report.Sources = append(report.Sources, source)
	}
	report.Agree = len(answers) > 0 && !slices.ContainsFunc(report.Instances, func(i Instance) bool { return !i.Current })
	return report
}

// A sighting is what an instance found in a store. Both strings are empty if
// that was no document.
type sighting struct {
	revision, digest string
	age              time.Duration
	known            bool
}

// newestOf returns the latest change that any instance has seen. Revisions have
// no order, and clocks may be wrong, so it compares ages by each instance's own clock.
func newestOf(name string, answers []answer) (newest sighting) {
	for _, a := range answers {
		for _, s := range a.status.Sources {
			if seen := sightingOf(s, a.status.Time); s.Source == name && seen.known && (!newest.known || seen.age < newest.age) {
				newest = seen
			}
		}
	}
	return newest
}

func sightingOf(s datasource.Status, now time.Time) sighting {
	switch {
	case s.Health == datasource.Missing:
		return sighting{age: now.Sub(s.HealthSince), known: true}
	case s.Health != datasource.OK:
		return sighting{}
	case s.LastRefusal.Current:
		return sighting{s.LastRefusal.Revision, s.LastRefusal.Digest, now.Sub(s.LastRefusal.At), true}
	}
	return sighting{s.Revision, s.Digest, now.Sub(s.AppliedAt), true}
}

func (newest sighting) judge(name string, a answer) Follower {
	sources := a.status.Sources
	at := slices.IndexFunc(sources, func(s datasource.Status) bool { return s.Source == name })
	if at < 0 { // it may reach the same document by another address
		at = slices.IndexFunc(sources, func(s datasource.Status) bool { return s.Digest != "" && s.Digest == newest.digest })
	}
	if at < 0 {
		return Follower{Address: a.address, Reason: "it does not follow this source"}
	}
	s := sources[at]
	current := newest.known && s.Digest == newest.digest && !s.LastRefusal.Current
	return Follower{Address: a.address, Current: current, Revision: s.Revision, Rules: s.Rules, Reason: reason(s, current, a.status.Time)}
}

func reason(s datasource.Status, current bool, now time.Time) string {
	var why string
	switch {
	case s.Health == datasource.Missing:
		why = "the store holds no such document"
	case s.Health != datasource.OK:
		why = "the store is " + string(s.Health)
		if s.Health == datasource.Denied {
			why = "the store denies it access"
		}
		why += " (for " + roughly(now.Sub(s.HealthSince)) + "): " + s.Problem
	case s.LastRefusal.Current:
		why = "it refused revision " + s.LastRefusal.Revision + ": " + s.LastRefusal.Reason
	case !current:
		why = "it has not seen the newest yet; it last read the store " + roughly(now.Sub(s.CheckedAt)) + " ago"
	}
	if s.FromCopy {
		why = "it runs on its last good copy; " + why
	}
	return why
}

func roughly(d time.Duration) string { return d.Round(time.Second).String() }
