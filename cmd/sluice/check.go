package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cluster/ratelimit"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func newCheckCommand() *cobra.Command {
	var (
		kind   kindFlag
		strict bool
	)
	cmd := &cobra.Command{
		Use:   "check [--strict] [--kind KIND] SOURCE...",
		Short: "Validate rule documents, and explain each rule",
		Long: `Explains each rule in a plain sentence, or lists all that is wrong with its
document. Several documents are also checked together, as one service would load
them. A SOURCE may be a directory of rule files, or "-" for standard input.

A warning says that a rule can't do what it was probably meant to. A note says
that Java Sentinel would treat it differently. Errors make the command fail, and
with --strict so do warnings.` + sourceHelp,
		Example: `  sluice check --strict rules/
  sluice check 'nacos://127.0.0.1:8848/orders-{kind}-rules'
  sluice check --kind gw-flow nacos://127.0.0.1:8848/gateway-flow-rules`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c := checker{cmd: cmd}
			for _, arg := range args {
				inputs, err := readInputs(cmd, arg, kind)
				if _, wrong := errors.AsType[usageError](err); wrong {
					return err
				} else if err != nil {
					c.report(err)
					continue
				}
				for _, in := range inputs {
					c.report(c.check(in))
				}
			}
			c.report(checkTogether(c.valid))
			switch {
			case c.failed:
				return errReported
			case strict && c.warned:
				return errors.New("there are warnings, and --strict allows none")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	kind.register(cmd)
	return cmd
}

// A checker goes on after an error, so that one run reports them all.
type checker struct {
	cmd            *cobra.Command
	valid          []namedRules
	failed, warned bool
}

type namedRules struct {
	name  string
	rules core.Rules
}

func (c *checker) report(err error) {
	if err != nil {
		notef(c.cmd, "%v", err)
		c.failed = true
	}
}

func (c *checker) check(in input) error {
	var warnings []converter.Problem
	rules, err := converter.Decode(in.Data,
		in.options(converter.WithWarnings(func(p converter.Problem) { warnings = append(warnings, p) }))...)
	if err != nil {
		return err
	}
	c.valid, c.warned = append(c.valid, namedRules{in.name, rules}), c.warned || len(warnings) > 0
	if err := explainRules(c.cmd.OutOrStdout(), in.name, rules); err != nil {
		return err
	}
	for _, warning := range warnings {
		notef(c.cmd, "warning: %s", warning)
	}

	java, err := converter.CompareJava(in.Data, in.options()...)
	for _, note := range slices.Concat(java.Misreads, java.Differences) {
		notef(c.cmd, "note: %s", note)
	}
	return err
}

func explainRules(w io.Writer, name string, rules core.Rules) error {
	out := bufio.NewWriter(w)
	if rules.Len() == 1 {
		fmt.Fprintf(out, "%s: 1 rule\n", name)
	} else {
		fmt.Fprintf(out, "%s: %d rules\n", name, rules.Len())
	}
	numbers := map[core.Kind]int{}
	for rule := range rules.All() {
		numbers[rule.Kind()]++
		fmt.Fprintf(out, "  %s rule %d: %s\n", rule.Kind(), numbers[rule.Kind()], rule)
		if domain, ok := rule.(core.EnvoyRule); ok && len(domain.Split()) > 1 {
			for _, limit := range domain.Split() {
				fmt.Fprintf(out, "    %s\n", limit)
			}
		}
	}
	return out.Flush()
}

// checkTogether finds what an engine or a rate-limit server would refuse in documents that are each
// valid, such as one flowId on two rules.
func checkTogether(documents []namedRules) error {
	quiet := slog.New(slog.DiscardHandler)
	engine, server := core.New(core.WithLogger(quiet)), ratelimit.New(nil, &ratelimit.Options{Logger: quiet})
	defer engine.Close()
	defer server.Close()
	var errs []error
	for _, document := range documents {
		err := server.Load(document.name, document.rules.OfKind(core.KindEnvoy))
		if err == nil && len(documents) > 1 {
			err = engine.Load(document.name, document.rules)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", document.name, err))
		}
	}
	return errors.Join(errs...)
}
