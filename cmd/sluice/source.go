package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// sourceHelp ends the help of the commands that take a SOURCE.
const sourceHelp = `

A SOURCE is a file's path, or one of
  nacos://HOST:8848/DATA_ID?group=GROUP&namespace=NAMESPACE
  etcd://HOST:2379/KEY
  consul://HOST:8500/KEY`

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

// openSource opens a SOURCE argument. One that is malformed is a wrong call.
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

// An input is a document that an argument named.
type input struct {
	datasource.Document
	name string
	kind core.Kind // from --kind, else from the URL
}

// options returns the converter's options for the document, and then more.
func (in input) options(more ...converter.Option) []converter.Option {
	return append([]converter.Option{converter.WithKind(in.kind), converter.WithSource(in.name)}, more...)
}

// readInput reads a SOURCE argument, or for "-" standard input.
func readInput(cmd *cobra.Command, arg string, kind kindFlag) (in input, err error) {
	if arg == stdinName {
		in = input{name: "standard input", kind: kind.Kind}
		stdin := openStdin(cmd)
		defer stdin.Close()
		in.Data, err = io.ReadAll(io.LimitReader(stdin, converter.MaxSize+1))
		return in, err
	}
	src, err := openSource(cmd, arg)
	if err != nil {
		return input{}, err
	}
	defer src.Close()
	in = input{name: src.Name(), kind: cmp.Or(kind.Kind, src.Kind())}
	in.Document, err = src.Read(cmd.Context())
	return in, err
}

// openStdin returns standard input, with reads that end when the command is interrupted.
func openStdin(cmd *cobra.Command) io.ReadCloser {
	r, w := io.Pipe()
	context.AfterFunc(cmd.Context(), func() { w.CloseWithError(context.Cause(cmd.Context())) })
	go func() {
		_, err := io.Copy(w, cmd.InOrStdin())
		w.CloseWithError(err)
	}()
	return r
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && (isatty.IsTerminal(file.Fd()) || isatty.IsCygwinTerminal(file.Fd()))
}

// notef writes a line that is not a result.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...)
}
