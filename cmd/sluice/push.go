package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
)

const (
	// noRevision is how --if-revision spells a document that must not exist.
	noRevision = "none"
	fileScheme = "file"
)

type pushFlags struct {
	kind               kindFlag
	ifRevision         string
	dryRun, force, yes bool
}

func newPushCommand() *cobra.Command {
	var f pushFlags
	cmd := &cobra.Command{
		Use:   "push SOURCE FILE",
		Short: "Check a file's rules and publish them",
		Long: `Checks FILE, shows what it changes, and stores its text in SOURCE, unless someone
else has written there meanwhile. On a terminal it asks first. FILE may be another
SOURCE, or - for standard input. A store's rules reach a file only through a pipe.` + sourceHelp,
		Example: `  sluice push nacos://127.0.0.1:8848/orders-flow-rules flow.json
  sluice push --if-revision 42 etcd://127.0.0.1:2379/orders/flow flow.json`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("if-revision") && f.ifRevision == "" {
				return usageError{errors.New("--if-revision is empty; give the revision that pull reported, or " + noRevision)}
			}
			if to, from := schemeOf(args[0]), schemeOf(args[1]); to == fileScheme && from != fileScheme && from != "" {
				return usageError{errors.New(`the place to write comes first, so this would overwrite the file; ` +
					`swap the arguments, or to save a store's rules use "sluice pull SOURCE | sluice push FILE -"`)}
			}
			src, err := openSource(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			return f.push(cmd, src, args[1])
		},
	}
	f.kind.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.ifRevision, "if-revision", "", "write only over the `REVISION` that pull reported; with "+noRevision+", only create")
	flags.BoolVar(&f.dryRun, "dry-run", false, "do all but write")
	flags.BoolVar(&f.force, "force", false, "replace a document that Java Sentinel reads correctly with one that it would misread")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask on a terminal")
	return cmd
}

func (f *pushFlags) push(cmd *cobra.Command, src *datasource.Source, file string) error {
	in, p, err := propose(cmd, src, file, f.kind)
	if err != nil {
		return err
	}
	if now := spellRevision(p.Stored.Revision); f.ifRevision != "" && f.ifRevision != now {
		return conflict(src, fmt.Sprintf("is at revision %s, not %s", now, f.ifRevision))
	}
	showChanges(cmd, src, p)
	if p.Identical {
		return nil
	}
	for _, problem := range p.JavaMisreads {
		problem.Source = in.name
		notef(cmd, "Java would misread: %s", problem)
	}
	switch {
	case len(p.Risks) > 0 && !f.force:
		return fmt.Errorf("nothing was written: %w; if no Java service reads it, add --force", datasource.ErrBreaksJava)
	case f.dryRun:
		notef(cmd, "Dry run: nothing was written.")
		return nil
	case !f.yes && file != stdinName && isTerminal(cmd.InOrStdin()) && !confirm(cmd, "Write to "+src.Name()+"?"):
		return errors.New("nothing was written")
	}

	revision, err := src.Publish(cmd.Context(), p, &datasource.PublishOptions{Force: f.force})
	switch {
	case errors.Is(err, datasource.ErrConflict):
		return conflict(src, "has changed since revision "+spellRevision(p.Stored.Revision)+" was read")
	case errors.Is(err, datasource.ErrUncertain):
		return fmt.Errorf("%w\nRun \"sluice diff\" to see what the store holds", err)
	case err != nil:
		return err
	case revision == "":
		notef(cmd, `Wrote %s, but could not read it back. Run "sluice diff" to see what it holds now.`, src)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, revision %s\n", src, revision)
	}
	return nil
}

// schemeOf returns "" for a malformed argument, whose fault shows when it is opened.
func schemeOf(arg string) string {
	addr, _ := driver.ParseAddress(arg)
	return addr.Scheme
}

func spellRevision(revision string) string {
	if revision == datasource.Absent {
		return noRevision
	}
	return revision
}

func conflict(src *datasource.Source, how string) error {
	return fmt.Errorf("conflict: %s %s, so nothing was written; pull it again, and redo your change on that", src, how)
}

// confirm asks a question, and takes all but a yes, an interrupt too, for a no.
func confirm(cmd *cobra.Command, question string) bool {
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	stdin := openStdin(cmd)
	defer stdin.Close()
	line, _ := bufio.NewReader(stdin).ReadString('\n')
	said := strings.ToLower(strings.TrimSpace(line))
	return said == "y" || said == "yes"
}
