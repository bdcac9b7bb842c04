package admin

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

const (
	defaultMaxResources = 5000
	otherResources      = "(other)"

	// A label is held this long after the engine has forgotten its resource, so
	// that a flood of names cannot fill Prometheus with ever new labels.
	labelRetention = time.Hour
)

// labels hands out a bounded number of resource labels, and keeps each one's
// counters rising whatever the engine forgets.
type labels struct {
	mu      sync.Mutex
	room    int // for resources that no rule names
	tracker traffic.Tracker[string]
	byValue map[string]*labelled
	inOrder []*labelled
	byRule  ruleCounters
}

// labelled is what is counted under one label.
type labelled struct {
	labels   labelSet
	total    traffic.Counts
	blocked  map[core.Kind]int64
	inFlight int64
	breaker  int // the worst severity; -1 without a breaker
	lastSeen time.Time
}

// updateLocked brings every label up to date with the engine.
func (l *labels) updateLocked(engine *core.Engine, rules []core.RuleStatus, now time.Time) {
	if l.byValue == nil {
		l.byValue, l.byRule = make(map[string]*labelled), make(ruleCounters)
	}
	ruled := make(map[string]bool, len(rules))
	for _, r := range rules {
		ruled[traffic.Name(r.Resource)] = true
	}
	expired := func(r *labelled) bool { return now.Sub(r.lastSeen) > labelRetention }
	free := l.room
	for value, r := range l.byValue {
		r.inFlight, r.breaker = 0, -1
		if !ruled[value] && value != otherResources {
			free--
		}
	}

	l.tracker.Advance(engine.Resources(), func(name string, step *traffic.Step) {
		value := traffic.Name(name)
		if l.byValue[value] == nil && !ruled[value] {
			if free--; free < 0 {
				value = otherResources
			}
		}
		l.labelLocked(value).count(step, now)
	})
	for b := range engine.Breakers() {
		if r := l.byValue[l.valueLocked(b.Resource)]; r != nil && b.Rule.Mode == core.Enforce {
			r.breaker = max(r.breaker, severity[b.State])
		}
	}

	if kept := slices.DeleteFunc(l.inOrder, expired); len(kept) < len(l.inOrder) {
		l.inOrder = kept
		maps.DeleteFunc(l.byValue, func(_ string, r *labelled) bool { return expired(r) })
	}
}

// valueLocked returns the label value under which a resource is counted.
func (l *labels) valueLocked(resource string) string {
	if value := traffic.Name(resource); l.byValue[value] != nil {
		return value
	}
	return otherResources
}

func (l *labels) labelLocked(value string) *labelled {
	r := l.byValue[value]
	if r == nil {
		r = &labelled{labels: labelSet{label("resource", value)}, breaker: -1}
		l.byValue[value] = r
		l.inOrder = append(l.inOrder, r)
	}
	return r
}

func (r *labelled) count(step *traffic.Step, now time.Time) {
	r.total.Add(step.Counts())
	r.inFlight += step.Now.InFlight
	r.lastSeen = now
	for kind, n := range step.BlockedByKind() {
		if r.blocked == nil {
			r.blocked = make(map[core.Kind]int64)
		}
		r.blocked[kind] += n
	}
}
