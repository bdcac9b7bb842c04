package console

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/datasource"
)

// fleetStatus has the form of an [admin.Status], so that the same panels draw it.
// Its times are on the console's clock.
type fleetStatus struct {
	Time     time.Time      `json:"time"`
	Rules    []fleetRule    `json:"rules"`
	Breakers []fleetBreaker `json:"breakers"`
	Blocks   []admin.Blocks `json:"blocks"`
	Adaptive []fleetLimit   `json:"adaptive"`
	Summed   int            `json:"summed"` // the number of instances in those four

	// One is set if the request names an instance. Its times are on its own clock.
	One *admin.Status `json:"one,omitempty"`

	Instances      []instanceStatus `json:"instances"`
	Documents      []documentStatus `json:"documents"`
	LookupProblems []string         `json:"lookupProblems,omitempty"`
}

type instanceStatus struct {
	Address string    `json:"address"`
	Host    string    `json:"host,omitempty"`
	State   string    `json:"state"`          // "current", "behind", "no answer" or "waiting"
	Since   time.Time `json:"since,omitzero"` // for "no answer"
	Reasons []string  `json:"reasons,omitempty"`
}

func (c *Console) status(r *http.Request) (fleetStatus, error) {
	observations, problems := c.monitor.observe()
	chosen := slices.DeleteFunc(slices.Clone(observations), func(o *observation) bool { return !selected(r, o) })
	status := fleetStatus{
		Time: time.Now(), Rules: mergeRules(chosen), Breakers: mergeBreakers(chosen), Blocks: mergeBlocks(chosen),
		Adaptive: mergeLimits(chosen), Summed: len(chosen),
		Instances: compareInstances(observations), Documents: []documentStatus{}, LookupProblems: problems,
	}
	if r.FormValue("instance") != "" && len(chosen) == 1 {
		one := chosen[0].Status
		one.Rules, one.Breakers, one.Blocks, one.Adaptive = nil, nil, nil, nil
		status.One = &one
	}
	for _, d := range c.documents {
		status.Documents = append(status.Documents, d.status(observations))
	}
	return status, nil
}

// compareInstances says who is behind and why, as "sluice status" does.
func compareInstances(observations []*observation) []instanceStatus {
	answers := make([]fleet.Answer, len(observations))
	for i, o := range observations {
		answers[i] = o.Answer
	}
	report := fleet.Compare(answers)
	reasons := make(map[string][]string)
	for _, source := range report.Sources {
		for _, f := range source.Followers {
			if f.Reason != "" {
				reasons[f.Address] = append(reasons[f.Address], source.Name+": "+f.Reason)
			}
		}
	}

	statuses := make([]instanceStatus, len(observations))
	for i, o := range observations {
		compared := report.Instances[i]
		s := instanceStatus{Address: o.Address, Host: o.Status.Host, State: "current", Reasons: reasons[o.Address]}
		switch {
		case errors.Is(o.Err, errNoAnswerYet):
			s.State, compared.Problem = "waiting", ""
		case o.Err != nil:
			s.State, s.Since = "no answer", o.at
		case !compared.Current:
			s.State = "behind"
		}
		if compared.Problem != "" {
			s.Reasons = append(s.Reasons, compared.Problem)
		}
		if cluster := o.Status.Cluster; cluster != nil && !cluster.Connected {
			s.Reasons = append(s.Reasons, "it cannot reach Redis: "+cluster.Problem)
		}
		if o.Status.Evictions > 0 {
			s.Reasons = append(s.Reasons, fmt.Sprintf("it has dropped %d live counts for lack of room", o.Status.Evictions))
		}
		statuses[i] = s
	}
	return statuses
}

// whyNotRunning says why an instance does not run a stored document, or "" if it
// does. The instance may know the source by another address, and so another name.
func whyNotRunning(o *observation, source, digest string) string {
	if o.Err != nil {
		return "it does not answer"
	}
	candidates := o.Status.Sources
	why := "it has not taken it up, or follows another source"
	if i := slices.IndexFunc(candidates, func(s datasource.Status) bool { return s.Source == source }); i >= 0 {
		candidates, why = candidates[i:i+1], "it has not taken it up yet"
		if s := candidates[0]; s.Health != datasource.OK && s.Problem != "" {
			why = s.Problem
		}
	}
	for _, s := range candidates {
		switch {
		case s.Digest == digest:
			return ""
		case s.LastRefusal.Current && s.LastRefusal.Digest == digest:
			why = "it refused the document: " + s.LastRefusal.Reason
		}
	}
	return why
}
