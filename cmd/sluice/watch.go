package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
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
		Use:   "watch SOURCE",
		Short: "Follow a source, and print what a service would do with each change",
		Long: `Follows SOURCE as a service does, until it is interrupted. It prints each revision
with the rules that it changes, each refusal, and each change of the store's health.` + sourceHelp,
		Example: "  sluice watch consul://127.0.0.1:8500/orders/flow",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			src, err := openSource(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			// A bad document or a key yet to come is worth watching; a wrong address is not.
			if _, err := src.Read(cmd.Context()); err != nil && (!errors.Is(err, datasource.ErrNotFound) || errors.Is(err, fs.ErrNotExist)) {
				return err
			}
			printer := &eventPrinter{out: cmd.OutOrStdout()}
			binding, err := datasource.Bind(cmd.Context(), printer, src, datasource.OnEvent(printer.print),
				datasource.WithKind(cmp.Or(kind.Kind, src.Kind())), datasource.Optional(), datasource.WithoutCopy(),
				datasource.WithLogger(slog.New(slog.DiscardHandler)))
			if err != nil {
				return err
			}
			<-cmd.Context().Done()
			return binding.Close()
		},
	}
	kind.register(cmd)
	return cmd
}

// An eventPrinter is a binding's target that only reports.
type eventPrinter struct {
	out   io.Writer
	shown core.Rules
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
	lines := []string{fmt.Sprintf("%s %s; rules in force: %d", time.Now().Format(time.TimeOnly), headline, e.Status.Rules)}
	if e.Err != nil {
		lines = append(lines, e.Err.Error())
	}
	for _, change := range converter.Diff(p.shown, e.Rules) {
		lines = append(lines, change.String())
	}
	p.shown = e.Rules
	fmt.Fprint(p.out, forTerminal(strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")))
}
