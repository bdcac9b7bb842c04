package main

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func newCheckCommand() *cobra.Command {
	var kind kindFlag
	cmd := &cobra.Command{
		Use:   "check [--kind KIND] SOURCE...",
		Short: "Validate rule documents, and explain each rule",
		Long: `Explains each rule in a plain sentence, or lists all that is wrong with its
document. It also warns where a rule can't do what it was probably meant to, and
notes where Java Sentinel would read the document otherwise. Only faults make it
fail. "-" is standard input.` + sourceHelp,
		Example: `  sluice check rules/*.json
  sluice check --kind gw-flow nacos://127.0.0.1:8848/gateway-flow-rules`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var outcome error
			for _, arg := range args {
				err := checkSource(cmd, arg, kind)
				if _, wrong := errors.AsType[usageError](err); wrong {
					return err
				}
				if err != nil {
					notef(cmd, "%v", err)
					outcome = errReported
				}
			}
			return outcome
		},
	}
	kind.register(cmd)
	return cmd
}

func checkSource(cmd *cobra.Command, arg string, kind kindFlag) error {
	in, err := readInput(cmd, arg, kind)
	if err != nil {
		return err
	}
	var warnings []converter.Problem
	rules, err := converter.Decode(in.Data,
		in.options(converter.WithWarnings(func(p converter.Problem) { warnings = append(warnings, p) }))...)
	if err != nil {
		return err
	}
	javaNotes, err := converter.CheckJava(in.Data, in.options()...)
	if err != nil {
		return err
	}

	out := bufio.NewWriter(cmd.OutOrStdout())
	if rules.Len() == 1 {
		fmt.Fprintf(out, "%s: 1 rule\n", in.name)
	} else {
		fmt.Fprintf(out, "%s: %d rules\n", in.name, rules.Len())
	}
	numbers := map[core.Kind]int{}
	for rule := range rules.All() {
		numbers[rule.Kind()]++
		fmt.Fprintf(out, "  %s rule %d: %s\n", rule.Kind(), numbers[rule.Kind()], rule)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	for _, warning := range warnings {
		notef(cmd, "warning: %s", warning)
	}
	for _, note := range javaNotes {
		notef(cmd, "note: %s", note)
	}
	return nil
}
