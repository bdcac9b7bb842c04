package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/pause"
)

const (
	readEvery = 2 * time.Second

	// The most versions of a document that the console lists or remembers, and
	// the most bytes that it remembers of them.
	maxVersions  = 20
	maxSeenBytes = 4 * converter.MaxSize
)

// A document is one source, and the versions of it that the console has seen.
type document struct {
	source *datasource.Source

	mu      sync.Mutex
	seen    []datasource.Version // newest first
	seenAt  time.Time            // when the call began that found seen[0]
	kind    core.Kind            // of the rules in seen[0], if they have just one
	problem error                // of the latest read
}

// follow reads the document until ctx ends.
func (d *document) follow(ctx context.Context) {
	for again := true; again; again = pause.For(ctx, readEvery) {
		_, _ = d.read(ctx) // the status shows a failure
	}
}

// read returns what the store holds, which is the zero value if it holds nothing.
func (d *document) read(ctx context.Context) (datasource.Document, error) {
	began := time.Now()
	stored, err := d.source.Read(ctx)
	if err == nil || errors.Is(err, datasource.ErrNotFound) {
		d.note(datasource.Version{Document: stored, Time: began})
		return stored, nil
	}
	if ctx.Err() == nil {
		d.mu.Lock()
		d.problem = err
		d.mu.Unlock()
	}
	return stored, err
}

// note remembers a version that the store held at or after v.Time.
func (d *document) note(v datasource.Version) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if v.Time.Before(d.seenAt) {
		return // a slow read, overtaken by a write or a later read
	}
	d.problem, d.seenAt = nil, v.Time
	switch {
	case len(d.seen) == 0:
		v.Time = time.Time{} // it was stored before the console started
	case d.seen[0].Revision == v.Revision && d.seen[0].Digest() == v.Digest():
		d.seen[0].Author = cmp.Or(d.seen[0].Author, v.Author)
		return
	}
	rules, _ := d.decode(v.Data)
	d.seen, d.kind = slices.Insert(d.seen, 0, v), rules.SoleKind()
	size := 0
	for i, version := range d.seen {
		if size += len(version.Data); i == maxVersions || size > maxSeenBytes {
			d.seen = slices.Delete(d.seen, i, len(d.seen))
			break
		}
	}
}

func (d *document) seenVersions() []datasource.Version {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.seen)
}

func (d *document) decode(text []byte, more ...converter.Option) (core.Rules, error) {
	return converter.Decode(text, append(more, converter.WithKind(d.source.Kind()))...)
}

type documentStatus struct {
	Source   string    `json:"source"`
	Kind     core.Kind `json:"kind,omitempty"` // of all its rules, by its URL or its text
	Writable bool      `json:"writable"`
	Revision string    `json:"revision,omitempty"` // none if the store holds nothing, or has not said
	Digest   string    `json:"digest,omitempty"`
	Problem  string    `json:"problem,omitempty"` // why the console cannot read it
	// Lost says that the store holds nothing, while instances still run rules from it.
	Lost bool `json:"lost,omitempty"`

	// Behind tells, by address, why instances do not run this revision. All others do.
	Behind map[string]string `json:"behind"`
}

func (d *document) status(observations []*observation) documentStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := documentStatus{
		Source: d.source.Name(), Kind: cmp.Or(d.source.Kind(), d.kind), Writable: d.source.Writable(),
		Behind: make(map[string]string),
	}
	if d.problem != nil {
		s.Problem = d.problem.Error()
	}
	if len(d.seen) == 0 {
		return s
	}
	if d.seen[0].Revision == datasource.Absent {
		s.Lost = slices.ContainsFunc(observations, func(o *observation) bool {
			return slices.ContainsFunc(o.Status.Sources, func(kept datasource.Status) bool {
				return kept.Source == s.Source && kept.Health == datasource.Missing && kept.Rules > 0 && !kept.FromBaseline
			})
		})
		return s
	}
	s.Revision, s.Digest = d.seen[0].Revision, d.seen[0].Digest()
	for _, o := range observations {
		if why := whyNotRunning(o, s.Source, s.Digest); why != "" {
			s.Behind[o.Address] = why
		}
	}
	return s
}

// document finds one of the console's documents. A request cannot name any other source.
func (c *Console) document(source string) (*document, error) {
	for _, d := range c.documents {
		if d.source.Name() == source {
			return d, nil
		}
	}
	return nil, failure(http.StatusNotFound, "The console was not started with this source.")
}

// A documentText is a document for the editor.
type documentText struct {
	Source   string `json:"source"`
	Text     string `json:"text"`
	Revision string `json:"revision"` // [datasource.NoRevision] if the store holds none
}

func (d *document) textOf(stored datasource.Document) (documentText, error) {
	switch {
	case stored.Revision == datasource.Absent:
		return documentText{d.source.Name(), "[]\n", datasource.NoRevision}, nil
	case !utf8.Valid(stored.Data): // saving it from a browser would replace the other bytes
		return documentText{}, failure(http.StatusUnprocessableEntity, "The document is not UTF-8. Convert it, and publish it with \"sluice push\".")
	}
	return documentText{d.source.Name(), string(stored.Data), stored.Revision}, nil
}

// readDocument serves the stored document, or the earlier revision that the request names.
func (c *Console) readDocument(r *http.Request) (documentText, error) {
	d, err := c.document(r.FormValue("source"))
	if err != nil {
		return documentText{}, err
	}
	var stored datasource.Document
	if revision := r.FormValue("revision"); revision != "" {
		stored, err = d.version(r.Context(), revision)
	} else {
		stored, err = d.read(r.Context())
	}
	if err != nil {
		return documentText{}, err
	}
	return d.textOf(stored)
}
