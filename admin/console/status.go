package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/datasource"
)

const (
	maxBlocks    = 2000 // sums of a second
	maxAddresses = 3    // named for one breaker
)

// fleetStatus has the form of an [admin.Status], so that the same panels draw it.
// Its times are on the console's clock.
type fleetStatus struct {
	Time     time.Time      `json:"time"`
	Rules    []fleetRule    `json:"rules"`
	Breakers []fleetBreaker `json:"breakers"`
	Blocks   []admin.Blocks `json:"blocks"`
	Summed   int            `json:"summed"` // the number of instances in those three

	// One is set if the request names an instance. Its times are on its own clock.
	One *admin.Status `json:"one,omitempty"`

	Instances      []instanceStatus `json:"instances"`
	Documents      []documentStatus `json:"documents"`
	LookupProblems []string         `json:"lookupProblems,omitempty"`
}

type fleetRule struct {
	admin.Rule
	Instances int `json:"instances"` // that have it
}

type fleetBreaker struct {
	admin.Breaker
	Instances int      `json:"instances"`           // on which it is in this state
	Addresses []string `json:"addresses,omitempty"` // the first of them, unless it is closed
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
		Time: time.Now(), Rules: mergeRules(chosen), Breakers: mergeBreakers(chosen), Blocks: mergeBlocks(chosen), Summed: len(chosen),
		Instances: compareInstances(observations), Documents: []documentStatus{}, LookupProblems: problems,
	}
	if r.FormValue("instance") != "" && len(chosen) == 1 {
		one := chosen[0].Status
		one.Rules, one.Breakers, one.Blocks = nil, nil, nil
		status.One = &one
	}
	for _, d := range c.documents {
		status.Documents = append(status.Documents, d.status(observations))
	}
	return status, nil
}

// mergeRules lists each rule once. It is unmatched only if it is so everywhere.
func mergeRules(observations []*observation) []fleetRule {
	rules, index := []fleetRule{}, make(map[string]int)
	for _, o := range observations {
		counted := make(map[int]bool, len(o.Status.Rules)) // two rules may read the same
		for _, r := range o.Status.Rules {
			i, ok := index[r.Text]
			if !ok {
				i, index[r.Text] = len(rules), len(rules)
				rules = append(rules, fleetRule{Rule: r})
				rules[i].Blocked = 0
			}
			merged := &rules[i]
			if !counted[i] {
				counted[i] = true
				merged.Instances++
			}
			merged.Blocked += r.Blocked
			merged.Unshared = cmp.Or(merged.Unshared, r.Unshared)
			merged.Idle = cmp.Or(merged.Idle, r.Idle)
			merged.Nearest = cmp.Or(merged.Nearest, r.Nearest)
			if merged.Unmatched = merged.Unmatched && r.Unmatched; !merged.Unmatched {
				merged.Nearest = ""
			}
		}
	}
	return rules
}

// mergeBreakers lists each breaker once for each state that it is in, open ones first.
func mergeBreakers(observations []*observation) []fleetBreaker {
	type key struct{ resource, rule, state string }
	breakers, index := []fleetBreaker{}, make(map[key]int)
	for _, o := range observations {
		for _, b := range o.Status.Breakers {
			k := key{b.Resource, b.Rule, b.State}
			i, ok := index[k]
			if !ok {
				i, index[k] = len(breakers), len(breakers)
				breakers = append(breakers, fleetBreaker{Breaker: b})
			}
			merged := &breakers[i]
			merged.Instances++
			if b.State != "closed" && len(merged.Addresses) < maxAddresses {
				merged.Addresses = append(merged.Addresses, o.Address)
			}
			if !b.RetryAt.IsZero() && (!ok || o.onOurClock(b.RetryAt).Before(merged.RetryAt)) {
				merged.RetryAt = o.onOurClock(b.RetryAt)
			}
		}
	}
	order := map[string]int{"open": 0, "half-open": 1, "closed": 2}
	slices.SortStableFunc(breakers, func(a, b fleetBreaker) int {
		return cmp.Or(order[a.State]-order[b.State], cmp.Compare(a.Resource, b.Resource))
	})
	return breakers
}

// mergeBlocks sums the refusals of each rule, resource and second, newest first.
func mergeBlocks(observations []*observation) []admin.Blocks {
	type key struct {
		rule, resource, reason string
		second                 int64
	}
	blocks, index := []admin.Blocks{}, make(map[key]int)
	for _, o := range observations {
		for _, b := range o.Status.Blocks {
			b.Time = o.onOurClock(b.Time).Truncate(time.Second)
			k := key{b.Rule, b.Resource, b.Reason, b.Time.Unix()}
			if i, ok := index[k]; ok {
				blocks[i].Count += b.Count
			} else {
				index[k] = len(blocks)
				blocks = append(blocks, b)
			}
		}
	}
	slices.SortStableFunc(blocks, func(a, b admin.Blocks) int { return b.Time.Compare(a.Time) })
	return blocks[:min(len(blocks), maxBlocks)]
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
