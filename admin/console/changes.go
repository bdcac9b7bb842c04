package console

import (
	"fmt"

	"github.com/sluice/sluice/converter"
)

// The most changes that are sent to the page, and that are logged.
const maxShownChanges, maxLoggedChanges = 200, 5

// changes are the difference between two documents, in words.
type changes struct {
	List []change `json:"list,omitempty"`
	// These count all changes, of which List may hold only the first.
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Removed int `json:"removed"`
}

// A change has the sentences of a rule before and after. One is empty if the
// rule was added or removed.
type change struct {
	Old    string        `json:"old,omitempty"`
	New    string        `json:"new,omitempty"`
	Fields []fieldChange `json:"fields,omitempty"`
}

type fieldChange struct {
	Name string `json:"name"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

func describe(diff []converter.Change) (all changes) {
	for _, c := range diff {
		switch {
		case c.Old == nil:
			all.Added++
		case c.New == nil:
			all.Removed++
		default:
			all.Changed++
		}
		if len(all.List) < maxShownChanges {
			all.List = append(all.List, describeOne(c))
		}
	}
	return all
}

func describeOne(c converter.Change) (described change) {
	if c.Old != nil {
		described.Old = c.Old.String()
	}
	if c.New != nil {
		described.New = c.New.String()
	}
	for _, field := range c.Fields {
		described.Fields = append(described.Fields, fieldChange(field))
	}
	return described
}

// firstChanges describes a publication for the log, in bounded length.
func firstChanges(diff []converter.Change) string {
	return fmt.Sprintf("%.1000s", fmt.Sprint(diff[:min(len(diff), maxLoggedChanges)]))
}
