package datasource

import (
	"log/slog"
	"time"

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
	pollInterval time.Duration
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
// in status and in logs. Two bindings of one document to one target need it:
// those with the same name replace each other's rules.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithLogger sets the logger. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// OnEvent calls f for each event, in order, beginning before Bind returns. The
// binding waits for f, so f must be quick and must not call [Binding.Close].
func OnEvent(f func(Event)) Option { return func(o *options) { o.onEvent = append(o.onEvent, f) } }

// WithCopyDir keeps the last good copy in dir. The default is sluice/rules in
// [os.UserCacheDir].
func WithCopyDir(dir string) Option { return func(o *options) { o.copyDir = dir } }

// WithoutCopy neither keeps nor uses a last good copy.
func WithoutCopy() Option { return func(o *options) { o.noCopy = true } }

// Optional makes Bind succeed when it finds neither a good document nor a copy.
// The target runs without the source's rules while the binding keeps trying.
func Optional() Option { return func(o *options) { o.optional = true } }

// WithPollInterval sets how often the document is read when no change is
// announced, which bounds how long a lost notification or an outage goes
// unnoticed. The default is five seconds.
func WithPollInterval(d time.Duration) Option { return func(o *options) { o.pollInterval = d } }
