package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/replay"
)

func newReplayCommand() *cobra.Command {
	var (
		source string
		kind   kindFlag
	)
	cmd := &cobra.Command{
		Use:   "replay [--rules SOURCE] TRACE",
		Short: "Try rules on a trace of calls, on a virtual clock",
		Long: `Try rules on a trace of calls, on a virtual clock.

TRACE is a file, or - for standard input, with one JSON object a line. "t" is
milliseconds from the start:

  {"t":0,"load":"flow","rules":[{"resource":"orders","count":5}]}
  {"t":5,"call":"orders","origin":"web","args":["x",7],"rt":20,"error":true}
  {"t":9,"host":{"load":3.5,"cpu":0.8}}

Each call gives one line: "pass", "wait MS" or "block KIND".`,
		Example: `  sluice replay trace.jsonl
  sluice replay --rules draft.json calls.jsonl | sort | uniq -c`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var base core.Rules
			if source != "" {
				in, err := readInput(cmd, source, kind)
				if err != nil {
					return err
				}
				if base, err = converter.Decode(in.Data, in.options()...); err != nil {
					return err
				}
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
	cmd.Flags().StringVar(&source, "rules", "", "`SOURCE` of rules to keep in force throughout")
	kind.register(cmd)
	return cmd
}

func openTrace(cmd *cobra.Command, arg string) (trace io.ReadCloser, name string, err error) {
	if arg == stdinName {
		return openStdin(cmd), "standard input", nil
	}
	trace, err = os.Open(arg)
	return trace, arg, err
}
