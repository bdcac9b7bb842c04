package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

const (
	writeTimeout = 8 * time.Second // the Dashboard waits for 10
	applyPoll    = 10 * time.Millisecond
	applyTimeout = 1500 * time.Millisecond
)

// An editor lists one kind of rule for the Dashboard, and takes its edits. The
// source is nil if none is named for the kind.
type editor interface {
	list(engine *core.Engine, source *datasource.Binding) ([]byte, error)
	save(ctx context.Context, engine *core.Engine, source *datasource.Binding, posted []byte) (changes []string, err error)
}

func (l *Link) listRules(kind core.Kind) ([]byte, error) {
	return l.editors[kind].list(l.engine, l.options.Sources[kind])
}

func (l *Link) saveRules(r *http.Request, kind core.Kind) ([]byte, error) {
	changes, err := l.write(r, kind)
	if err != nil {
		// Most of the Dashboard's pages do not show this reply, so the log must.
		l.log.Warn("refused an edit from the Dashboard", "peer", r.RemoteAddr, "kind", kind, "error", err)
		return nil, err
	}
	for _, change := range changes {
		l.log.Info("wrote an edit from the Dashboard", "peer", r.RemoteAddr,
			"source", l.options.Sources[kind].Status().Source, "change", change)
	}
	return []byte("success"), nil // compared exactly, so no newline
}

func (l *Link) write(r *http.Request, kind core.Kind) (changes []string, err error) {
	source := l.options.Sources[kind]
	switch {
	case !l.options.Writes:
		return nil, errors.New("this machine's rules are read-only to the Dashboard; publish them in the config center")
	case source == nil:
		return nil, fmt.Errorf("no source is named for the Dashboard's edits of %s rules", kind)
	case r.Method != http.MethodPost:
		return nil, errors.New("rules are written by POST")
	}
	if err := r.ParseForm(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), writeTimeout)
	defer cancel()
	return l.editors[kind].save(ctx, l.engine, source, []byte(r.PostFormValue("data")))
}

// awaitApplied gives a write time to come back through the binding, since the
// Dashboard lists the rules again the moment that it has its reply.
func awaitApplied(ctx context.Context, source *datasource.Binding, revision string) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	for ticks := time.Tick(applyPoll); source.Status().Revision != revision; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
