package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/admin"
)

const (
	maxBlocks    = 2000 // sums of a second
	maxAddresses = 3    // named for one breaker
)

type fleetRule struct {
	admin.Rule
	Instances int `json:"instances"` // that have it
}

type fleetBreaker struct {
	admin.Breaker
	Instances int      `json:"instances"`           // on which it is in this state
	Addresses []string `json:"addresses,omitempty"` // the first of them, unless it is closed
}

type fleetLimit struct {
	admin.AdaptiveLimit     // summed, but for UnloadedMillis, which is the highest
	Instances           int `json:"instances"` // on which Limiting is as here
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

// mergeLimits lists each adaptive limit once for the instances on which it is
// limiting, and once for the others.
func mergeLimits(observations []*observation) []fleetLimit {
	type key struct {
		resource, origin, rule string
		limiting               bool
	}
	limits, index := []fleetLimit{}, make(map[key]int)
	for _, o := range observations {
		for _, l := range o.Status.Adaptive {
			k := key{l.Resource, l.Origin, l.Rule, l.Limiting}
			i, ok := index[k]
			if !ok {
				index[k] = len(limits)
				limits = append(limits, fleetLimit{l, 1})
				continue
			}
			sum := &limits[i]
			sum.Instances++
			sum.Limit += l.Limit
			sum.InFlight += l.InFlight
			sum.Waiting += l.Waiting
			sum.UnloadedMillis = max(sum.UnloadedMillis, l.UnloadedMillis)
			sum.Refused.Critical += l.Refused.Critical
			sum.Refused.Normal += l.Refused.Normal
			sum.Refused.Low += l.Refused.Low
			sum.Refused.Bulk += l.Refused.Bulk
		}
	}
	return limits
}
