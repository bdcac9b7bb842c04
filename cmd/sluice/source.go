package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/file"
)

// sourceHelp ends the help of the commands that take a SOURCE.
const sourceHelp = `

A SOURCE is a file's path, or a URL such as
  nacos://HOST:8848/DATA_ID?group=GROUP&namespace=NAMESPACE
  etcd://HOST:2379/KEY
  consul://HOST:8500/KEY
With {kind} in it, a SOURCE stands for one document of each kind of rule.`

// stdinName stands for standard input where a document is expected.
const stdinName = "-"

// kindFlag is --kind.
type kindFlag struct{ core.Kind }

func (k *kindFlag) register(cmd *cobra.Command) {
	var names []string
	for _, kind := range converter.Kinds() {
		names = append(names, string(kind))
	}
	cmd.Flags().Var(k, "kind", "`KIND` of the rules, where the document can't tell: "+strings.Join(names, ", "))
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func (k *kindFlag) Set(name string) (err error) {
	k.Kind, err = converter.ParseKind(name)
	return err
}

func (k *kindFlag) String() string { return string(k.Kind) }
func (k *kindFlag) Type() string   { return "kind" }

// openSource opens a SOURCE argument. One that is malformed is a usage error.
func openSource(cmd *cobra.Command, arg string) (*datasource.Source, error) {
	if arg == stdinName {
		return nil, usageError{errors.New(`"-" is standard input, which cannot be the SOURCE here`)}
	}
	src, err := datasource.Open(cmd.Context(), arg)
	if err != nil {
		return nil, usageError{err}
	}
	return src, nil
}

// fileSource returns the source for a path, whatever characters it has. It need not be closed.
func fileSource(path string) *datasource.Source { return datasource.New(file.New(path)) }

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && (isatty.IsTerminal(f.Fd()) || isatty.IsCygwinTerminal(f.Fd()))
}

// notef writes a line that is not a result.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...)
}
