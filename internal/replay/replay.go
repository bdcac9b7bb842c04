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
	"strconv"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// start is when every trace begins. Windows are aligned to Unix time, so
// verdicts depend on it.
var start = time.UnixMilli(1_700_000_040_000)

var errCallFailed = errors.New("the call failed")

// Run writes one verdict for each call of the trace. The base rules are in force
// throughout, beside those that the trace loads. On a bad line it writes the
// verdicts of the calls before it and returns an error.
func Run(ctx context.Context, trace io.Reader, base core.Rules, verdicts io.Writer) error {
	p := &player{host: core.HostReadings{Load: -1, CPU: -1, Memory: -1}, out: bufio.NewWriter(verdicts)}
	p.engine = core.New(core.WithClock(&p.clock), core.WithHost(p), core.WithLogger(slog.New(slog.DiscardHandler)))
	defer p.engine.Close()
	if err := p.engine.Load("base", base); err != nil {
		return err
	}

	err := p.play(ctx, trace)
	for len(p.clock.events) > 0 {
		p.clock.step()
	}
	return errors.Join(err, p.out.Flush())
}

type player struct {
	engine *core.Engine
	clock  clock
	host   core.HostReadings

	out     *bufio.Writer
	written int      // how many verdicts are out
	pending []string // the verdicts after those; empty for a call that still waits
}

func (p *player) Read() core.HostReadings { return p.host }

func (p *player) play(ctx context.Context, trace io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(trace, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, converter.MaxSize)
	number := 1
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			if err := p.playLine(ctx, text); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than %d MiB", number, converter.MaxSize>>20)
	}
	return errors.Join(lines.Err(), ctx.Err())
}

func (p *player) playLine(ctx context.Context, text []byte) error {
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
	case l.Call != nil:
		p.call(ctx, &l)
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

// call runs Enter as a coroutine, so that a wait does not hold up later lines.
func (p *player) call(ctx context.Context, l *line) {
	arrived, arrival := p.clock.Now(), p.written+len(p.pending)
	p.pending = append(p.pending, "")

	var suspend func(time.Duration) bool
	next, _ := iter.Pull(func(yield func(time.Duration) bool) {
		suspend, p.clock.suspend = yield, yield
		entry, err := p.engine.Enter(ctx, *l.Call, l.options()...)
		wait := (p.clock.Now().Sub(arrived) + time.Millisecond - 1).Truncate(time.Millisecond)
		p.report(arrival, verdict(err, wait))
		if err == nil {
			p.clock.schedule(arrived.Add(wait+time.Duration(l.RT)*time.Millisecond), arrival, func() {
				if l.Error {
					err = errCallFailed
				}
				entry.Exit(err)
			})
		}
	})
	var resume func()
	resume = func() {
		p.clock.suspend = suspend
		if d, waiting := next(); waiting {
			p.clock.schedule(p.clock.Now().Add(d), arrival, resume)
		}
	}
	resume()
}

func verdict(err error, wait time.Duration) string {
	if blocked, ok := errors.AsType[*core.BlockError](err); ok {
		return "block " + string(blocked.Kind())
	}
	if wait > 0 {
		return "wait " + strconv.FormatInt(wait.Milliseconds(), 10)
	}
	return "pass"
}

// report writes a verdict as soon as those of all earlier calls are out.
func (p *player) report(arrival int, verdict string) {
	p.pending[arrival-p.written] = verdict + "\n"
	for len(p.pending) > 0 && p.pending[0] != "" {
		_, _ = p.out.WriteString(p.pending[0]) // Flush reports the error
		p.pending = p.pending[1:]
		p.written++
	}
}
