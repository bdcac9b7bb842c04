package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

func newWatchCommand() *cobra.Command {
	var kind kindFlag
	cmd := &cobra.Command{
		Use:   "watch SOURCE...",
		Short: "Follow sources, and print what a service would do with each change",
		Long: `Follows each SOURCE as a service does, until it is interrupted. It prints each revision
with the rules that it changes, each refusal, and each change of the store's health.` + sourceHelp,
		Example: `  sluice watch consul://127.0.0.1:8500/orders/flow
  sluice watch 'nacos://127.0.0.1:8848/orders-{kind}-rules?group=SENTINEL_GROUP'`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, stdinName) {
				return usageError{errors.New("standard input cannot be watched")}
			}
			sources, err := datasource.OpenAll(cmd.Context(), args...)
			if err != nil {
				return usageError{err}
			}
			for _, src := range sources {
				defer src.Close()
			}
			printer := &eventPrinter{
				out: cmd.OutOrStdout(), shown: map[string]core.Rules{},
				nameSources: len(sources) > 1 || len(sources[0].Split()) > 1,
			}
			onEvent := datasource.OnEvent(printer.print) // one option, so that all sources take turns
			for _, src := range sources {
				if err := checkAddress(cmd.Context(), src); err != nil {
					return err
				}
				binding, err := datasource.Bind(cmd.Context(), printer, src, onEvent,
					datasource.WithKind(cmp.Or(kind.Kind, src.Kind())), datasource.Optional(), datasource.WithoutCopy(),
					datasource.WithLogger(slog.New(slog.DiscardHandler)))
				if err != nil {
					return err
				}
				defer binding.Close()
				if status := binding.Status(); len(src.Split()) > 1 && status.Health == datasource.Missing {
					notef(cmd, "%s has no document of any kind yet", escapeControls(src.Name()))
				}
			}
			<-cmd.Context().Done()
			return nil
		},
	}
	kind.register(cmd)
	return cmd
}

// checkAddress fails if the source is most likely mistyped. That is so if the store does not
// answer or the file does not exist. A bad document, or a key that is not published yet, is
// worth watching.
func checkAddress(ctx context.Context, src *datasource.Source) (err error) {
	for _, document := range src.Split() {
		switch _, err = document.Read(ctx); {
		case errors.Is(err, fs.ErrNotExist): // another kind may have a file
		case errors.Is(err, datasource.ErrNotFound):
			return nil
		default:
			return err
		}
	}
	return fmt.Errorf("%s: %w", src.Name(), errors.Unwrap(err))
}

// An eventPrinter is a binding's target that only reports.
type eventPrinter struct {
	out         io.Writer
	nameSources bool
	shown       map[string]core.Rules // by source
}

func (*eventPrinter) Load(_ string, rules core.Rules) error { return rules.Validate() }

func (p *eventPrinter) print(e datasource.Event) {
	var headline string
	switch e.Type {
	case datasource.Applied:
		headline = "applied revision " + e.Status.Revision
	case datasource.Refused:
		headline = "refused revision " + e.Status.LastRefusal.Revision
	case datasource.Cleared:
		headline = "deleted"
	case datasource.HealthChanged:
		headline = string(e.Status.Health)
	}
	if p.nameSources {
		headline = e.Status.Source + ": " + headline
	}
	lines := []string{fmt.Sprintf("%s %s; rules in force: %d", time.Now().Format(time.TimeOnly), headline, e.Status.Rules)}
	if e.Err != nil {
		lines = append(lines, e.Err.Error())
	}
	for _, change := range converter.Diff(p.shown[e.Status.Source], e.Rules) {
		lines = append(lines, change.String())
	}
	p.shown[e.Status.Source] = e.Rules
	fmt.Fprint(p.out, forTerminal(strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")))
}
