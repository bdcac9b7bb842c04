// Package replay runs a trace of loads and calls through an engine on a virtual
// clock. docs/replay.md describes the format.
package replay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/cluster/inmemory"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// start is when every trace begins. Windows are aligned to Unix time, so
// verdicts depend on it.
var start = time.UnixMilli(1_700_000_040_000)

var (
	errCallFailed = errors.New("the call failed")
	// A file that was left empty by mistake must not pass as a test.
	errNoCalls = errors.New(`the trace has no "call" or "request", so it tries nothing`)
)

// Run writes one verdict for each call of the trace. The base rules are in force
// throughout, beside those that the trace loads. On a bad line it writes the
// verdicts of the calls before it and returns an error. Verdicts that are not
// the wanted ones are an error too, after the whole trace has run.
func Run(ctx context.Context, trace io.Reader, base core.Rules, verdicts io.Writer) error {
	p := &player{host: core.HostReadings{Load: -1, CPU: -1, Memory: -1}, out: bufio.NewWriter(verdicts)}
	p.engine = core.New(core.WithClock(&p.clock), core.WithHost(p), core.WithCluster(inmemory.New(p.clock.Now)),
		core.WithLogger(slog.New(slog.DiscardHandler)))
	defer p.engine.Close()
	p.handler = p.newHandler()
	if err := p.engine.Load("base", base); err != nil {
		return err
	}

	err := p.play(ctx, trace)
	p.clock.wakeInterrupted()
	for len(p.clock.events) > 0 {
		p.clock.step()
	}
	return errors.Join(p.wrong.err(), err, p.out.Flush())
}

type player struct {
	engine  *core.Engine
	handler http.Handler
	clock   clock
	host    core.HostReadings

	out     *bufio.Writer
	written int      // how many verdicts are out
	pending []string // the verdicts after those; empty for a call that still waits
	wrong   mismatches
}

func (p *player) Read() core.HostReadings { return p.host }

func (p *player) play(ctx context.Context, trace io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(trace, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, converter.MaxSize)
	number := 1
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 && text[0] != '#' && !bytes.HasPrefix(text, []byte("//")) {
			if err := p.playLine(ctx, number, text); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than %d MiB", number, converter.MaxSize>>20)
	}
	if err := errors.Join(lines.Err(), ctx.Err()); err != nil || p.written+len(p.pending) > 0 {
		return err
	}
	return errNoCalls
}

func (p *player) playLine(ctx context.Context, number int, text []byte) error {
	l, err := parseLine(text)
	if err != nil {
		return err
	}
	at := start.Add(time.Duration(*l.T) * time.Millisecond)
	if at.Before(p.clock.Now()) {
		return fmt.Errorf(`"t" goes back from %d to %d; sort the lines by time`, p.clock.Now().Sub(start).Milliseconds(), *l.T)
	}
	p.clock.advance(at)

	switch {
	case l.Call != nil, l.Request != nil:
		p.start(ctx, &call{line: l, number: number, arrived: at, arrival: p.written + len(p.pending)})
	case l.Host != nil:
		p.host = *l.Host
	default:
		return p.load(&l)
	}
	return nil
}

func (p *player) load(l *line) error {
	kind, err := converter.ParseKind(l.Load)
	if err != nil {
		return err
	}
	rules, err := converter.Decode(l.Rules, converter.WithKind(kind), converter.WithSource(`"rules"`))
	if err != nil {
		return err
	}
	return p.engine.Load(string(kind), rules)
}

// A call is a line that is waiting for its verdict, or running.
type call struct {
	line
	number  int // of its line
	arrival int // how many calls came before it
	arrived time.Time
}

// start runs a call as a coroutine, so that a wait does not hold up later lines.
func (p *player) start(ctx context.Context, c *call) {
	p.pending = append(p.pending, "")

	var suspend func(nap) bool
	next, _ := iter.Pull(func(yield func(nap) bool) {
		suspend, p.clock.suspend = yield, yield
		if c.request != nil {
			p.serve(ctx, c)
		} else {
			p.enter(ctx, c)
		}
	})
	var resume func()
	resume = func() {
		p.clock.suspend = suspend
		if n, waiting := next(); waiting {
			p.clock.resumeAfter(n, c.arrival, resume)
		}
	}
	resume()
}

func (p *player) enter(ctx context.Context, c *call) {
	entry, err := p.engine.Enter(ctx, *c.Call, c.options()...)
	if refusal, ok := errors.AsType[*core.BlockError](err); ok {
		p.refuse(c, refusal)
	} else if err == nil {
		p.clock.schedule(p.admit(c), c.arrival, func() {
			if c.Error {
				err = errCallFailed
			}
			entry.Exit(err)
		})
	}
}

// admit reports that a call has passed, and returns when its work ends.
func (p *player) admit(c *call) time.Time {
	wait := (p.clock.Now().Sub(c.arrived) + time.Millisecond - 1).Truncate(time.Millisecond)
	if wait > 0 {
		p.report(c, "wait "+strconv.FormatInt(wait.Milliseconds(), 10))
	} else {
		p.report(c, "pass")
	}
	return c.arrived.Add(wait + time.Duration(c.RT)*time.Millisecond)
}

func (p *player) refuse(c *call, refusal *core.BlockError) {
	p.clock.moved = p.clock.moved || p.clock.Now().After(c.arrived)
	p.report(c, "block "+string(refusal.Kind()))
}

// report writes a verdict as soon as those of all earlier calls are out.
func (p *player) report(c *call, verdict string) {
	p.wrong.compare(c.number, c.Want, verdict)
	p.pending[c.arrival-p.written] = verdict + "\n"
	for len(p.pending) > 0 && p.pending[0] != "" {
		_, _ = p.out.WriteString(p.pending[0]) // Flush reports the error
		p.pending = p.pending[1:]
		p.written++
	}
}
