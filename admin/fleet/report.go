package fleet

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/datasource"
)

// A Report compares the instances of one service.
type Report struct {
	// Agree says that every instance answered, and runs the newest document of
	// each of its sources. It is false if all of them refuse the newest document, or if the
	// store has lost it.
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
	Newest string `json:"newest"`
	// Lost says that the store no longer holds the document, and nobody saw it
	// deleted. The instances that still run it count as current.
	Lost bool `json:"lost,omitempty"`
	// Followers leaves out the instances that need not follow this source, as when
	// only a canary has it.
	Followers []Follower `json:"instances"`
}

// A Follower is the state of one source on one instance.
type Follower struct {
	Address  string `json:"address"`
	Current  bool   `json:"current"`
	Revision string `json:"revision"`
	Rules    int    `json:"rules"`
	// Reason says why it is not current or, if it is, what is wrong even so.
	Reason string `json:"reason,omitempty"`
}

// Runs reports whether some source is at that revision on a current instance.
// With Agree, all that follow the source then run that document.
func (r Report) Runs(revision string) bool {
	return slices.ContainsFunc(r.Sources, func(s Source) bool {
		return slices.ContainsFunc(s.Followers, func(f Follower) bool { return f.Current && f.Revision == revision })
	})
}

// Compare tells which instances are behind, and why.
func Compare(answers []Answer) Report {
	report := Report{Sources: []Source{}}
	var names []string
	var compared []Answer
	for _, a := range answers {
		instance := Instance{Address: a.Address, Host: a.Status.Host, Cluster: a.Status.Cluster}
		switch {
		case a.Err != nil:
			instance.Problem = a.Err.Error()
		case len(a.Status.Sources) == 0:
			instance.Problem = "it reports no sources; give its admin handler the bindings"
		default:
			instance.Current = true
			compared = append(compared, a)
			for _, s := range a.Status.Sources {
				if !s.Unused && !slices.Contains(names, s.Source) {
					names = append(names, s.Source)
				}
			}
		}
		report.Instances = append(report.Instances, instance)
	}

	behind := map[string]bool{}
	for _, name := range names {
		source := compareSource(name, compared)
		for _, f := range source.Followers {
			behind[f.Address] = behind[f.Address] || !f.Current
		}
		report.Sources = append(report.Sources, source)
	}
	report.Agree = len(answers) > 0 && !slices.ContainsFunc(report.Sources, func(s Source) bool { return s.Lost })
	for i := range report.Instances {
		instance := &report.Instances[i]
		instance.Current = instance.Current && !behind[instance.Address]
		report.Agree = report.Agree && instance.Current
	}
	return report
}

func compareSource(name string, answers []Answer) Source {
	followers := slices.DeleteFunc(slices.Clone(answers), func(a Answer) bool { return a.find(name) == nil })
	newest := newestOf(name, followers)
	source := Source{Name: name, Newest: newest.revision}
	if newest.known && newest.digest == "" {
		if survivor := survivorOf(name, followers); survivor.known {
			newest, source.Lost = survivor, true
		}
	}
	for _, a := range answers {
		s := a.find(name)
		if s == nil {
			s = a.findDigest(newest.digest) // it may reach the same document by another address
		}
		switch {
		case s != nil:
			current := newest.known && s.Digest == newest.digest && !s.LastRefusal.Current
			source.Followers = append(source.Followers, Follower{
				Address: a.Address, Current: current, Revision: s.Revision, Rules: s.Rules,
				Reason: reason(*s, current, source, a.Status.Time),
			})
		// A source that a few instances have on top of the common ones is an extra.
		case 2*len(followers) > len(answers) || !slices.ContainsFunc(followers, a.sharesASource):
			source.Followers = append(source.Followers, Follower{Address: a.Address, Reason: "it does not follow this source"})
		}
	}
	return source
}

func (a Answer) find(name string) *datasource.Status {
	return a.findFunc(func(s datasource.Status) bool { return s.Source == name })
}

func (a Answer) findDigest(digest string) *datasource.Status {
	return a.findFunc(func(s datasource.Status) bool { return digest != "" && s.Digest == digest })
}

func (a Answer) findFunc(match func(datasource.Status) bool) *datasource.Status {
	if at := slices.IndexFunc(a.Status.Sources, match); at >= 0 {
		return &a.Status.Sources[at]
	}
	return nil
}

func (a Answer) sharesASource(other Answer) bool {
	return slices.ContainsFunc(a.Status.Sources, func(s datasource.Status) bool { return other.find(s.Source) != nil })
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
func newestOf(name string, followers []Answer) (newest sighting) {
	for _, a := range followers {
		if seen := sightingOf(*a.find(name), a.Status.Time); seen.known && (!newest.known || seen.age < newest.age) {
			newest = seen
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

// survivorOf returns the newest document that an instance still runs, when the
// store holds none. There is no survivor if an instance saw the document deleted.
func survivorOf(name string, followers []Answer) (newest sighting) {
	for _, a := range followers {
		s := a.find(name)
		age := a.Status.Time.Sub(s.AppliedAt)
		if s.FromCopy { // it was applied at a restart, which says nothing of its age
			age = math.MaxInt64
		}
		switch {
		case s.Deleted:
			return sighting{}
		case s.Digest != "" && (!newest.known || age < newest.age):
			newest = sighting{s.Revision, s.Digest, age, true}
		}
	}
	return newest
}

func reason(s datasource.Status, current bool, source Source, now time.Time) string {
	var why []string
	switch {
	case s.FromCopy:
		why = append(why, "it runs on its last good copy")
	case s.FromBaseline:
		why = append(why, "it runs on its baseline rules")
	}
	switch {
	case s.Health == datasource.Missing && source.Lost && s.Digest == "":
		why = append(why, "the store holds no such document, and it lacks the one that others still run")
	case s.Health == datasource.Missing && !source.Lost && source.Newest == "" && s.Digest != "":
		why = append(why, "the store holds no such document, and it missed the deletion; publish [] to clear its rules")
	case s.Health == datasource.Missing:
		why = append(why, "the store holds no such document")
	case s.Health == datasource.Denied:
		why = append(why, "the store denies it access (for "+roughly(now.Sub(s.HealthSince))+"): "+s.Problem)
	case s.Health != datasource.OK:
		why = append(why, "the store is "+string(s.Health)+" (for "+roughly(now.Sub(s.HealthSince))+"): "+s.Problem)
	case s.LastRefusal.Current:
		why = append(why, "it refused revision "+s.LastRefusal.Revision+": "+s.LastRefusal.Reason)
	case !current:
		why = append(why, "it has not seen the newest yet; it last read the store "+roughly(now.Sub(s.CheckedAt))+" ago")
	}
	if s.CopyProblem != "" {
		why = append(why, "it cannot write its last good copy: "+s.CopyProblem)
	}
	return strings.Join(why, "; ")
}

func roughly(d time.Duration) string { return d.Round(time.Second).String() }
