package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

type history struct {
	Versions []version `json:"versions"` // newest first
	// OnlySeen says why these are only the versions that this console has seen.
	OnlySeen string `json:"onlySeen,omitempty"`
}

type version struct {
	Revision string    `json:"revision,omitempty"` // none for a deletion
	Author   string    `json:"author,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Refused  string    `json:"refused,omitempty"` // why its text is not valid rules
	// Changes are the differences from the previous valid version. If there is none, Oldest is
	// set and every rule is listed as added.
	Changes changes `json:"changes"`
	Oldest  bool    `json:"oldest,omitempty"`
}

func (c *Console) history(r *http.Request) (history, error) {
	d, err := c.document(r.FormValue("source"))
	if err != nil {
		return history{}, err
	}
	_, _ = d.read(r.Context()) // so that the versions seen end in the current one
	var h history
	seen := d.seenVersions()
	versions, err := d.source.History(r.Context(), maxVersions)
	switch {
	case errors.Is(err, datasource.ErrNoHistory):
		versions, h.OnlySeen = seen, "This store keeps no history."
	case err != nil:
		versions, h.OnlySeen = seen, "The store's history cannot be read: "+err.Error()+"."
	}

	h.Versions = make([]version, 0, len(versions))
	var before core.Rules
	oldest := true
	for _, v := range slices.Backward(versions) {
		if v.Revision == datasource.Absent && oldest {
			continue // nothing was deleted; it had yet to be published
		}
		// etcd records neither author nor time, but this console may know them.
		if i := indexOf(seen, v.Revision); i >= 0 && v.Time.IsZero() {
			v.Author, v.Time = cmp.Or(v.Author, seen[i].Author), seen[i].Time
		}
		listed := version{Revision: v.Revision, Author: v.Author, Time: v.Time, Oldest: oldest}
		if rules, err := d.decode(v.Data); err != nil && v.Revision != datasource.Absent {
			listed.Refused = err.Error()
		} else {
			listed.Changes, before, oldest = describe(converter.Diff(before, rules)), rules, false
		}
		h.Versions = append(h.Versions, listed)
	}
	slices.Reverse(h.Versions)
	return h, nil
}

// version returns an earlier version, from the console's memory or else from the store.
func (d *document) version(ctx context.Context, revision string) (datasource.Document, error) {
	seen := d.seenVersions()
	if i := indexOf(seen, revision); i >= 0 {
		return seen[i].Document, nil
	}
	v, err := d.source.Version(ctx, revision)
	return v.Document, err
}

func indexOf(versions []datasource.Version, revision string) int {
	return slices.IndexFunc(versions, func(v datasource.Version) bool { return v.Revision == revision })
}
