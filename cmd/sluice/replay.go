package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/replay"
)

func newReplayCommand() *cobra.Command {
	var (
		sources []string
		kind    kindFlag
	)
	cmd := &cobra.Command{
		Use:   "replay [--rules SOURCE]... TRACE",
		Short: "Try rules on a trace of calls, on a virtual clock",
		Long: `Try rules on a trace of calls, on a virtual clock.

TRACE is a file, or - for standard input, with one JSON object a line. "t" is
milliseconds from the start:

  {"t":0,"load":"flow","rules":[{"resource":"orders","count":5}]}
  {"t":5,"call":"orders","origin":"web","args":["x",7],"rt":20,"error":true}
  {"t":7,"request":"POST /login","ip":"203.0.113.9","want":"pass"}
  {"t":9,"host":{"load":3.5,"cpu":0.8}}

Each call gives one line: "pass", "wait MS" or "block KIND". If a call does not
get the verdict that its "want" names, the command fails.`,
		Example: `  sluice replay trace.jsonl
  sluice replay --rules rules/ tests.jsonl
  sluice replay --rules draft.json calls.jsonl | sort | uniq -c`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == stdinName && slices.Contains(sources, stdinName) {
				return usageError{errors.New("standard input can hold the rules or the trace, but not both")}
			}
			base, err := readAllRules(cmd, sources, kind)
			if err != nil {
				return err
			}
			trace, name, err := openTrace(cmd, args[0])
			if err != nil {
				return err
			}
			defer trace.Close()
			if err := replay.Run(cmd.Context(), trace, base, cmd.OutOrStdout()); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&sources, "rules", nil, "`SOURCE` or directory of rules to keep in force throughout; may be repeated")
	kind.register(cmd)
	return cmd
}

// readAllRules returns the rules of all the sources as one set.
func readAllRules(cmd *cobra.Command, sources []string, kind kindFlag) (all core.Rules, err error) {
	var documents []namedRules
	for _, source := range sources {
		inputs, err := readInputs(cmd, source, kind)
		if err != nil {
			return all, err
		}
		for _, in := range inputs {
			rules, err := converter.Decode(in.Data,
				in.options(converter.WithWarnings(func(p converter.Problem) { notef(cmd, "warning: %s", p) }))...)
			if err != nil {
				return all, err
			}
			documents = append(documents, namedRules{in.name, rules})
			all.Add(slices.Collect(rules.All())...)
		}
	}
	return all, checkTogether(documents)
}

func openTrace(cmd *cobra.Command, arg string) (trace io.ReadCloser, name string, err error) {
	if arg == stdinName {
		return openStdin(cmd), "standard input", nil
	}
	trace, err = os.Open(arg)
	return trace, arg, err
}
