package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// An input is a document that an argument named.
type input struct {
	datasource.Document
	name string
	kind core.Kind // from --kind, else from the URL or, in a directory, the file's name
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
	return readSource(cmd, src, kind.Kind)
}

func readSource(cmd *cobra.Command, src *datasource.Source, kind core.Kind) (in input, err error) {
	in = input{name: src.Name(), kind: cmp.Or(kind, src.Kind())}
	in.Document, err = src.Read(cmd.Context())
	return in, err
}

// readInputs is readInput for an argument that may also be a directory, or a
// SOURCE with {kind}. It returns at least one document.
func readInputs(cmd *cobra.Command, arg string, kind kindFlag) (inputs []input, err error) {
	switch {
	case isDirectory(arg):
		inputs, err = readDirectory(cmd, arg, kind.Kind)
		if err == nil && len(inputs) == 0 {
			err = fmt.Errorf("%s holds no rule file: none ends in %s", arg, strings.Join(ruleFileExtensions, ", "))
		}
		return inputs, err
	case !hasKindPlaceholder(arg):
		in, err := readInput(cmd, arg, kind)
		return []input{in}, err
	}
	src, err := openSource(cmd, arg)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	for _, part := range src.Split() {
		if kind.Kind != "" && kind.Kind != part.Kind() {
			continue
		}
		if in, err := readSource(cmd, part, ""); err == nil {
			inputs = append(inputs, in)
		} else if !errors.Is(err, datasource.ErrNotFound) {
			return nil, err
		}
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%s: %w for any kind", src, datasource.ErrNotFound)
	}
	return inputs, nil
}

func hasKindPlaceholder(arg string) bool { return strings.Contains(arg, "{kind}") }

func isDirectory(arg string) bool {
	info, err := os.Stat(arg)
	return err == nil && info.IsDir()
}

var ruleFileExtensions = []string{".json", ".yaml", ".yml"}

// readDirectory reads the rule files directly in dir, in the order of their names.
// The given kind is for those whose names tell none.
func readDirectory(cmd *cobra.Command, dir string, kind core.Kind) (inputs []input, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if entry.IsDir() || strings.HasPrefix(name, ".") || !slices.Contains(ruleFileExtensions, filepath.Ext(name)) {
			continue
		}
		in, err := readSource(cmd, fileSource(filepath.Join(dir, entry.Name())), cmp.Or(kindInFileName(name), kind))
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}

// kindInFileName returns the kind that a name such as flow.yaml or
// orders-param-flow-rules.json ends in, or "".
func kindInFileName(name string) (found core.Kind) {
	name = strings.ToLower(filepath.Base(name))
	stem := "-" + strings.NewReplacer("_", "-", ".", "-").Replace(strings.TrimSuffix(name, filepath.Ext(name)))
	stem = strings.TrimSuffix(strings.TrimSuffix(stem, "-rules"), "-rule")
	for _, kind := range converter.Kinds() {
		if strings.HasSuffix(stem, "-"+string(kind)) && len(kind) > len(found) { // param-flow, not flow
			found = kind
		}
	}
	return found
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
