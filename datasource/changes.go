package datasource

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// A log line lists this many changed rules, each cut to this many characters.
const (
	loggedChanges      = 5
	loggedChangeLength = 300
)

// logApplied logs a revision, with what it changed.
func (b *Binding) logApplied(revision string, before, after core.Rules) {
	if b.log.Enabled(context.Background(), slog.LevelInfo) {
		b.log.Info("rules applied", "revision", revision, "rules", after.Len(), "changes", describeChanges(before, after))
	}
}

func describeChanges(before, after core.Rules) string {
	var changes []converter.Change
	if before.Len() > 0 {
		changes = converter.Diff(before, after)
	} else { // every rule is new, as at a start, so skip the cost of Diff
		for rule := range after.All() {
			changes = append(changes, converter.Change{New: rule})
		}
	}
	if len(changes) == 0 {
		return "none"
	}
	var lines []string
	for _, change := range changes[:min(len(changes), loggedChanges)] {
		line := change.String()
		if cut := fmt.Sprintf("%.*s", loggedChangeLength, line); cut != line {
			line = cut + "…"
		}
		lines = append(lines, line)
	}
	if len(changes) > loggedChanges {
		var added, removed int
		for _, change := range changes {
			if change.Old == nil {
				added++
			} else if change.New == nil {
				removed++
			}
		}
		lines = append(lines, fmt.Sprintf("and %d more (in all %d added, %d changed, %d removed)",
			len(changes)-loggedChanges, added, len(changes)-added-removed, removed))
	}
	return strings.Join(lines, "; ")
}
