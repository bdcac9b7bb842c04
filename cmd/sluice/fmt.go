package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
)

func newFmtCommand() *cobra.Command {
	var kind kindFlag
	cmd := &cobra.Command{
		Use:   "fmt [--kind KIND] SOURCE",
		Short: "Print rules as Java Sentinel's JSON",
		Long: `Prints the rules in Java Sentinel's names and codes, with defaults filled in: a
list for one kind, a bundle for several. Unknown fields are kept; comments are
not. YAML is read too. The source is left as it is.
"-" is standard input.` + sourceHelp,
		Example: `  sluice fmt golang-rules.json > java-rules.json
  echo '{"resource": "/sayHi", "count": 5}' | sluice fmt -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			in, err := readInput(cmd, args[0], kind)
			if err != nil {
				return err
			}
			rules, err := converter.Decode(in.Data,
				in.options(converter.WithWarnings(func(p converter.Problem) { notef(cmd, "warning: %s", p) }))...)
			if err != nil {
				notef(cmd, "%v", err)
				return errReported
			}
			data, err := converter.Encode(rules)
			if err != nil {
				return err
			}
			misreads, err := converter.CheckJava(data, converter.WithKind(rules.SoleKind()), converter.WithSource("the output"))
			if err != nil {
				return err
			}
			for _, problem := range misreads {
				notef(cmd, "note: %s", problem)
			}
			text := string(data)
			if isTerminal(cmd.OutOrStdout()) {
				text = forTerminal(text)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), text)
			return err
		},
	}
	kind.register(cmd)
	return cmd
}
