package datasource

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// An Option changes how [Bind] works.
type Option func(*options)

type options struct {
	name         string
	kind         core.Kind
	convert      func([]byte) (core.Rules, error)
	logger       *slog.Logger
	onEvent      []func(Event)
	copyDir      string
	noCopy       bool
	optional     bool
	required     bool
	baseline     *core.Rules
	pollInterval time.Duration
}

func newOptions(src *Source, opts []Option) (options, error) {
	o := options{kind: src.kind}
	for _, opt := range opts {
		opt(&o)
	}
	if o.pollInterval <= 0 {
		o.pollInterval = defaultPollInterval
	}
	if _, err := converter.ParseKind(string(o.kind)); err != nil {
		return o, err
	}
	if o.kind != "" && src.parts != nil {
		return o, errKindGivenTwice
	}
	if o.baseline != nil {
		if err := o.baseline.Validate(); err != nil {
			return o, fmt.Errorf("baseline rules: %w", err)
		}
	}
	return o, nil
}

// forKind returns the options for one document of a source with {kind}.
func (o options) forKind(kind core.Kind) options {
	o.kind = kind
	if o.name != "" {
		o.name += "/" + string(kind)
	}
	return o
}

// WithKind gives the kind of the rules, for a document that cannot tell. It
// takes the place of the URL's kind parameter.
func WithKind(kind core.Kind) Option { return func(o *options) { o.kind = kind } }

// WithConverter reads documents with convert, for a format of the program's own.
// An error or a panic in it refuses the document.
func WithConverter(convert func(data []byte) (core.Rules, error)) Option {
	return func(o *options) { o.convert = convert }
}

// WithName replaces the source's name as the owner of the rules in the target,
// in status and in logs. [Bind] refuses a name that another binding of the target
// has. With {kind}, each document is named as in "name/flow".
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithLogger sets the logger. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// OnEvent calls f for each event, in order, beginning before Bind returns. The
// binding waits for f, so f must be quick and must not call [Binding.Close].
func OnEvent(f func(Event)) Option {
	var mu sync.Mutex // the documents of a source with {kind} take turns
	inTurn := func(e Event) {
		mu.Lock()
		defer mu.Unlock()
		f(e)
	}
	return func(o *options) { o.onEvent = append(o.onEvent, inTurn) }
}

// WithCopyDir keeps the last good copy in dir. The default is sluice/rules in
// [os.UserCacheDir].
func WithCopyDir(dir string) Option { return func(o *options) { o.copyDir = dir } }

// WithoutCopy neither keeps nor uses a last good copy.
func WithoutCopy() Option { return func(o *options) { o.noCopy = true } }

// Optional makes Bind succeed when it finds neither a good document nor a copy.
// The target runs without the source's rules while the binding keeps trying,
// and [Binding.Ready] says when it has them.
func Optional() Option { return func(o *options) { o.optional = true } }

// Required makes a missing document an error at the start, as a missing file is,
// so that a mistyped key can't start a service with no limits. The last good copy
// still stands in for it, since that shows that the key is right. The baseline does not.
func Required() Option { return func(o *options) { o.required = true } }

// WithBaseline gives rules that stand in while the source has neither a good
// document nor a copy, as on a new machine during an outage. The first document
// replaces them. A source with a kind takes only the rules of that kind.
func WithBaseline(rules core.Rules) Option { return func(o *options) { o.baseline = &rules } }

// WithPollInterval sets how often the document is read when no change is
// announced, which bounds how long a lost notification or an outage goes
// unnoticed. The default is five seconds.
func WithPollInterval(d time.Duration) Option { return func(o *options) { o.pollInterval = d } }
