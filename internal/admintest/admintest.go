// Package admintest sets up what the tests of admin and its packages observe:
// an engine, its log, and rule files bound to it.
package admintest

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// HostileNames would each break out of some format if written as they are.
var HostileNames = []string{
	`<script>document.title="owned"</script>`,
	`"><img src=x onerror="document.title='owned'">`,
	"two\nsluice_forged 1\r\n1700000000000|forged|9|9|9|9|9",
	`quote" back\slash} 1 #`,
	"\x1b[2J\x1b]0;owned\a\u202e",
	"not UTF-8 \xff",
	"not UTF-8 \xfe",
}

// A Process is an engine with a log of its own. It ends with the test.
type Process struct {
	Engine *core.Engine
	Logger *slog.Logger

	tb  testing.TB
	mu  sync.Mutex
	log bytes.Buffer
}

// Start returns a process without rules.
func Start(tb testing.TB, options ...core.Option) *Process {
	p := &Process{tb: tb}
	p.Logger = slog.New(slog.NewTextHandler(p, nil))
	p.Engine = core.New(append(options, core.WithLogger(p.Logger))...)
	tb.Cleanup(func() { _ = p.Engine.Close() })
	return p
}

func (p *Process) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(line)
}

// Log returns all that was logged.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// Load gives the engine rules that come from no binding.
func (p *Process) Load(rules core.Rules) {
	p.tb.Helper()
	require.NoError(p.tb, p.Engine.Load("code", rules))
}

// Call makes n calls that end with outcome, if they are admitted.
func (p *Process) Call(n int, resource string, outcome error, options ...core.CallOption) {
	for range n {
		entry, _ := p.Engine.Enter(p.tb.Context(), resource, options...)
		entry.Exit(outcome)
	}
}

// FillAdaptiveLimit gives a resource an adaptive limit of one call, keeps one in
// flight until the test ends, and has n more refused at bulk priority.
func (p *Process) FillAdaptiveLimit(resource string, n int) {
	p.tb.Helper()
	rule := core.FlowRule{Resource: resource, Grade: core.InFlight, Count: 1, Adaptive: true, MaxQueueingTime: core.NoWait}
	require.NoError(p.tb, p.Engine.Load("adaptive", core.Rules{Flow: []core.FlowRule{rule}}))
	entry, err := p.Engine.Enter(p.tb.Context(), resource)
	require.NoError(p.tb, err)
	p.tb.Cleanup(func() { entry.Exit(nil) })
	p.Call(n, resource, nil, core.WithPriority(core.PriorityBulk))
}

// A File is a rule file and its binding.
type File struct {
	*datasource.Binding
	Path string
	tb   testing.TB
}

// Bind writes a new rule file, and binds it to the engine.
func (p *Process) Bind(document string, options ...datasource.Option) *File {
	p.tb.Helper()
	f := &File{Path: filepath.Join(p.tb.TempDir(), "rules.json"), tb: p.tb}
	require.NoError(p.tb, os.WriteFile(f.Path, []byte(document), 0o600))
	f.Binding = p.Follow(f.Path, options...)
	return f
}

// Follow binds a source to the engine.
func (p *Process) Follow(url string, options ...datasource.Option) *datasource.Binding {
	p.tb.Helper()
	source, err := datasource.Open(p.tb.Context(), url)
	require.NoError(p.tb, err)
	binding, err := datasource.Bind(p.tb.Context(), p.Engine, source,
		append(options, datasource.WithoutCopy(), datasource.WithLogger(p.Logger))...)
	require.NoError(p.tb, err)
	p.tb.Cleanup(func() { _ = binding.Close() })
	return binding
}

// Publish replaces the document, and waits until it is applied or refused.
func (f *File) Publish(document string) {
	f.tb.Helper()
	before := f.Status()
	require.NoError(f.tb, os.WriteFile(f.Path+".new", []byte(document), 0o600))
	require.NoError(f.tb, os.Rename(f.Path+".new", f.Path))
	Await(f.tb, "the document to be read", func() bool {
		now := f.Status()
		return now.Applied+now.Refused > before.Applied+before.Refused
	})
}

// Read returns what the file holds.
func (f *File) Read() string {
	f.tb.Helper()
	data, err := os.ReadFile(f.Path)
	require.NoError(f.tb, err)
	return string(data)
}

// Await fails the test unless the condition comes true.
func Await(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	require.Eventually(tb, condition, 30*time.Second, 10*time.Millisecond, "waited for %s", what)
}
