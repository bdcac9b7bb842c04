package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/datasource"
)

func newDiffCommand() *cobra.Command {
	var kind kindFlag
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "diff SOURCE FILE",
		Short: "Show, rule by rule, what pushing a file would change",
		Long: `Shows the rules that FILE adds (+), removes (-) and changes (~). Layout, comments
and defaults make no difference. FILE may be another SOURCE, or - for standard input.` + sourceHelp,
		Example: "  sluice diff etcd://127.0.0.1:2379/orders/flow flow.json",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			src, err := openSource(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			_, proposal, err := propose(cmd, src, args[1], kind)
			if err != nil {
				return err
			}
			showChanges(cmd, src, proposal)
			if exitCode && (len(proposal.Changes) > 0 || proposal.StoredError != nil) {
				return errReported
			}
			return nil
		},
	}
	kind.register(cmd)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the rules differ")
	return cmd
}

// propose checks the document that arg names, and compares it with src's.
func propose(cmd *cobra.Command, src *datasource.Source, arg string, kind kindFlag) (input, datasource.Proposal, error) {
	kind.Kind = cmp.Or(kind.Kind, src.Kind()) // the rules must suit those who read src
	if src.Kind() != "" && src.Kind() != kind.Kind {
		return input{}, datasource.Proposal{}, usageError{fmt.Errorf("--kind is %s, but SOURCE says kind=%s", kind.Kind, src.Kind())}
	}
	in, err := readInput(cmd, arg, kind)
	if err != nil {
		return input{}, datasource.Proposal{}, err
	}
	proposal, err := src.Propose(cmd.Context(), in.Data, in.kind, converter.WithSource(in.name))
	for _, warning := range proposal.Warnings {
		notef(cmd, "warning: %s", warning)
	}
	return in, proposal, err
}

func showChanges(cmd *cobra.Command, src *datasource.Source, p datasource.Proposal) {
	switch {
	case p.Stored.Revision == datasource.Absent:
		notef(cmd, "%s does not exist yet.", src)
	case p.StoredError != nil:
		notef(cmd, "The stored document is bad, so it counts as no rules:\n%v", p.StoredError)
	case p.Identical:
		notef(cmd, "No difference from revision %s.", p.Stored.Revision)
	case len(p.Changes) == 0:
		notef(cmd, "The rules are those of revision %s; only the text differs.", p.Stored.Revision)
	}
	for _, change := range p.Changes {
		fmt.Fprintln(cmd.OutOrStdout(), change)
	}
}
