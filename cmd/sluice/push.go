package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
)

const fileScheme = "file"

func newPushCommand() *cobra.Command {
	var f publishFlags
	cmd := &cobra.Command{
		Use:   "push SOURCE FILE",
		Short: "Check a file's rules and publish them",
		Long: `Checks FILE, shows what it changes, and stores its text in SOURCE, unless someone
else has written there meanwhile. On a terminal it asks first. YAML is stored as the
JSON that Java Sentinel reads.

FILE may be another SOURCE, or - for standard input. If SOURCE has {kind}, FILE may
be a directory with a file for each kind, such as flow.yaml and degrade.json. All are
checked before any is written.` + sourceHelp,
		Example: `  sluice push nacos://127.0.0.1:8848/orders-flow-rules flow.json
  sluice push 'nacos://127.0.0.1:8848/orders-{kind}-rules' rules/
  sluice push --if-revision 42 etcd://127.0.0.1:2379/orders/flow flow.json`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if to, from := schemeOf(args[0]), schemeOf(args[1]); to == fileScheme && from != fileScheme && from != "" {
				return usageError{errors.New(`the place to write comes first, so this would overwrite the file; ` +
					`swap the arguments, or to save a store's rules use "sluice pull"`)}
			}
			src, err := f.openTarget(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			p, err := newPlan(cmd, src, args[1], f.kind)
			if err != nil {
				return err
			}
			f.yes = f.yes || args[1] == stdinName // which then can't answer a question
			return f.publish(cmd, src, p)
		},
	}
	f.register(cmd)
	return cmd
}

// publishFlags are those of push and rollback.
type publishFlags struct {
	datasource.PublishOptions
	kind        kindFlag
	dryRun, yes bool
}

func (f *publishFlags) register(cmd *cobra.Command) {
	f.kind.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.IfRevision, "if-revision", "", "write only over the `REVISION` that pull reported; with "+datasource.NoRevision+", only create")
	flags.StringVar(&f.Author, "author", "", "`NAME` for Nacos's history (default: the login, or else your user name)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "do all but write")
	flags.BoolVar(&f.Force, "force", false, "write even if Java would misread the rules, a new key is unknown, or a description would be lost")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask on a terminal")
}

// openTarget opens the SOURCE to be written.
func (f *publishFlags) openTarget(cmd *cobra.Command, arg string) (*datasource.Source, error) {
	switch {
	case cmd.Flags().Changed("if-revision") && f.IfRevision == "":
		return nil, usageError{errors.New("--if-revision is empty; give the revision that pull reported, or " + datasource.NoRevision)}
	case hasKindPlaceholder(arg) && f.IfRevision != "" && f.IfRevision != datasource.NoRevision:
		return nil, usageError{errors.New("a revision belongs to one document; put its kind in place of {kind}")}
	}
	src, err := openSource(cmd, arg)
	if err != nil {
		return nil, err
	}
	if err := src.Split()[0].CheckWritable(); err != nil {
		_ = src.Close()
		return nil, err
	}
	return src, nil
}

// publish shows the plan and, if every step may go ahead, carries it out.
func (f *publishFlags) publish(cmd *cobra.Command, src *datasource.Source, p plan) error {
	p.show(cmd)
	var writes []step
	var refusals error
	for _, s := range p.steps {
		refusals = errors.Join(refusals, f.check(cmd, s))
		if !s.Identical {
			writes = append(writes, s)
		}
	}
	switch {
	case refusals != nil && len(writes) > 1:
		return fmt.Errorf("%w\nNone of the %d documents was written", refusals, len(writes))
	case refusals != nil || len(writes) == 0:
		return refusals
	case f.dryRun:
		notef(cmd, "Dry run: nothing was written.")
		return nil
	case !f.yes && isTerminal(cmd.InOrStdin()) && !confirm(cmd, "Write to "+src.Name()+"?"):
		return errors.New("nothing was written")
	}
	for i, s := range writes {
		if err := f.write(cmd, s); err != nil && len(writes) > 1 {
			return fmt.Errorf("%w\nStored: %s. Failed: %s. Not tried: %s. Push again to finish",
				err, kindsOf(writes[:i]), s.target.Kind(), kindsOf(writes[i+1:]))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// check prints a step's warnings and risks, and returns an error if the step must not be written.
func (f *publishFlags) check(cmd *cobra.Command, s step) error {
	if !s.Identical && !converter.IsYAML(s.Data) { // a YAML file has no Java readers
		for _, problem := range s.JavaMisreads {
			problem.Source = cmp.Or(problem.Source, s.from)
			notef(cmd, "Java would misread: %s", problem)
		}
	}
	if s.Note != "" {
		notef(cmd, "warning: %s: %s", s.target, s.Note)
	}
	switch err := s.Check(&f.PublishOptions); {
	case errors.Is(err, datasource.ErrNeedsForce):
		return fmt.Errorf("%s: nothing was written, because%s\nIf that is what you want, add --force", s.target, listed(s.Risks))
	case errors.Is(err, datasource.ErrConflict):
		return conflict(s, err)
	case err != nil:
		return fmt.Errorf("%s: %w", s.target, err)
	case len(s.Risks) > 0:
		notef(cmd, "warning: %s: --force lets this through:%s", s.target, listed(s.Risks))
	}
	return nil
}

func (f *publishFlags) write(cmd *cobra.Command, s step) error {
	revision, err := s.target.Publish(cmd.Context(), s.Proposal, &f.PublishOptions)
	switch {
	case errors.Is(err, datasource.ErrConflict):
		return conflict(s, fmt.Errorf("it has changed since revision %s was read", cmp.Or(s.Stored.Revision, datasource.NoRevision)))
	case errors.Is(err, datasource.ErrUncertain):
		return fmt.Errorf("%w\nRun \"sluice diff\" to see what the store holds", err)
	case err != nil:
		return err
	case revision == "":
		notef(cmd, `Wrote %s, but could not read it back. Run "sluice diff" to see what it holds now.`, s.target)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, revision %s\n", s.target, revision)
	}
	return nil
}

func conflict(s step, cause error) error {
	return fmt.Errorf("conflict: %s: %w, so nothing was written; pull it again, and redo your change on that", s.target, cause)
}

// listed puts each risk on a line of its own.
func listed(risks []error) string {
	var list strings.Builder
	for _, risk := range risks {
		fmt.Fprintf(&list, "\n  - %v", risk)
	}
	return list.String()
}

func kindsOf(steps []step) string {
	kinds := make([]string, len(steps))
	for i, s := range steps {
		kinds[i] = string(s.target.Kind())
	}
	return cmp.Or(strings.Join(kinds, ", "), "none")
}

// schemeOf returns "" for a malformed argument, whose error shows when it is opened.
func schemeOf(arg string) string {
	addr, _ := driver.ParseAddress(arg)
	return addr.Scheme
}

// confirm asks a question, and reports whether the answer is yes. An interrupt counts as no.
func confirm(cmd *cobra.Command, question string) bool {
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	stdin := openStdin(cmd)
	defer stdin.Close()
	line, _ := bufio.NewReader(stdin).ReadString('\n')
	said := strings.ToLower(strings.TrimSpace(line))
	return said == "y" || said == "yes"
}
