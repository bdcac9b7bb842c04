package datasource

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// This file holds what the documents of a source with {kind} know of each other.
// Most kinds have no document, and these must not fill the log or raise alerts.

// inUse reports whether there is a document, good or bad, or rules that stand in for one.
func (s Status) inUse() bool { return s.Revision != Absent || s.Rules > 0 || s.LastRefusal.Current }

func (b *Binding) anySibling(test func(Status) bool) bool {
	return slices.ContainsFunc(b.siblings, func(other *Binding) bool { return other != b && test(other.ownStatus()) })
}

// unused reports whether own is the status of a kind that has no document, and
// no trouble but what a kind in use reports too.
func (b *Binding) unused(own Status) bool {
	return !own.inUse() && b.anySibling(func(other Status) bool {
		return other.inUse() && (own.Health == Missing || own.Health == other.Health)
	})
}

// quietAbout reports whether a change to this health is not worth announcing, because
// the kind is not in use and either nothing is wrong or someone else reports it.
func (b *Binding) quietAbout(health Health) bool {
	if b.siblings == nil || b.status.inUse() {
		return false
	}
	starting := b.status.Health == "" // see reportParts
	return starting || health == Missing || health == OK || b.anySibling(func(other Status) bool {
		return other.Health == health || health == Unreachable && other.inUse()
	})
}

// reportParts announces how the first reads went, once for all the kinds.
func (b *Binding) reportParts() {
	switch status := b.statusOfParts(); status.Health {
	case OK:
	case Missing:
		if status.Revision == Absent {
			b.log.Warn("source has no document of any kind")
		}
	default:
		b.log.Warn("source is "+string(status.Health), "rules_in_force", status.Rules, "error", status.Problem)
	}
}

// baselineReplaced reports whether the store has another kind's document and none
// of this kind. That is the source's answer, so the baseline must not add to it.
func (b *Binding) baselineReplaced() bool {
	return b.status.Health == Missing && b.anySibling(func(other Status) bool { return other.Revision != Absent })
}

// wakeBaselineSiblings has the kinds that run on the baseline read again, now that there is a document.
func (b *Binding) wakeBaselineSiblings() {
	for _, other := range b.siblings {
		if other.ownStatus().FromBaseline {
			other.watch.hint()
		}
	}
}

// healthOrder ranks the states of health, worst last.
var healthOrder = []Health{OK, Missing, Unreachable, Denied}

func (b *Binding) statusOfParts() Status {
	sum := Status{Source: b.name()}
	var revisions, digests []string
	for _, part := range b.parts {
		s := part.Status()
		sum.Applied += s.Applied
		sum.Refused += s.Refused
		sum.AppliedAt, sum.CheckedAt = later(sum.AppliedAt, s.AppliedAt), later(sum.CheckedAt, s.CheckedAt)
		if s.LastRefusal.Current || !sum.LastRefusal.Current && s.LastRefusal.At.After(sum.LastRefusal.At) {
			sum.LastRefusal = s.LastRefusal
		}
		if s.Unused {
			continue
		}
		if s.Revision != Absent {
			revisions = append(revisions, string(part.Kind())+"="+s.Revision)
			digests = append(digests, string(part.Kind())+"="+s.Digest)
		}
		sum.Rules += s.Rules
		sum.FromCopy, sum.FromBaseline = sum.FromCopy || s.FromCopy, sum.FromBaseline || s.FromBaseline
		sum.CopyProblem = cmp.Or(sum.CopyProblem, s.CopyProblem)
		if slices.Index(healthOrder, s.Health) > slices.Index(healthOrder, sum.Health) {
			sum.Health, sum.Problem, sum.HealthSince = s.Health, s.Problem, s.HealthSince
		}
	}
	if revisions != nil {
		sum.Revision = strings.Join(revisions, ",")
		sum.Digest = Document{Data: []byte(strings.Join(digests, ","))}.Digest()
	}
	return sum
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (b *Binding) rulesOfParts() (all core.Rules) {
	for _, part := range b.parts {
		all.Add(slices.Collect(part.Rules().All())...)
	}
	return all
}
