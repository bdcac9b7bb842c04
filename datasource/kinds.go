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

// unused reports whether a kind, whose status is own, can be left out of reports. That is so
// if it is not in use, another kind is, and it has no problem but that of the other kind.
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
// of this kind. The source then means to have no rules of this kind, so the baseline must not supply any.
func (b *Binding) baselineReplaced() bool {
	return b.status.Health == Missing && b.anySibling(func(other Status) bool { return other.Revision != Absent })
}

// wakeBaselineSiblings is called when this kind gets a document. It makes the kinds that run
// on the baseline read again, so that they drop the baseline's rules.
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
