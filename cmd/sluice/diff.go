package main

import "github.com/spf13/cobra"

func newDiffCommand() *cobra.Command {
	var kind kindFlag
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "diff SOURCE FILE",
		Short: "Show, rule by rule, what pushing a file would change",
		Long: `Shows the rules that FILE adds (+), removes (-) and changes (~). Layout, comments
and defaults make no difference. FILE may be another SOURCE, - for standard input
or, if SOURCE has {kind}, a directory.` + sourceHelp,
		Example: `  sluice diff etcd://127.0.0.1:2379/orders/flow flow.json
  sluice diff --exit-code 'etcd://127.0.0.1:2379/orders/{kind}' rules/`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			src, err := openSource(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			p, err := newPlan(cmd, src, args[1], kind)
			if err != nil {
				return err
			}
			p.show(cmd)
			if exitCode && p.rulesDiffer() {
				return errReported
			}
			return nil
		},
	}
	kind.register(cmd)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the rules differ")
	return cmd
}
