package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func newPullCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "pull SOURCE [DIRECTORY]",
		Short: "Print the document that a store holds, or save each kind's",
		Long: `Prints the document exactly as it is stored, good or bad. Its revision goes to
standard error, for "sluice push --if-revision".

If SOURCE has {kind}, it saves each document in DIRECTORY, as flow.json and so on.
A file that has the stored rules is left alone. One that has others is changed only
with --force, and a YAML file then keeps its comments.` + sourceHelp,
		Example: `  sluice pull etcd://127.0.0.1:2379/orders/flow > flow.json
  sluice pull 'nacos://127.0.0.1/orders-{kind}-rules' rules/
  sluice pull nacos://127.0.0.1/orders-flow-rules | sluice push consul://127.0.0.1/orders/flow -`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch several := hasKindPlaceholder(args[0]); {
			case several && len(args) == 2 && schemeOf(args[1]) == fileScheme && args[1] != stdinName && !hasKindPlaceholder(args[1]):
				return pullDirectory(cmd, args[0], args[1], force)
			case several:
				return usageError{errors.New("a SOURCE with {kind} has several documents; name a directory for them")}
			case len(args) == 2:
				return usageError{errors.New(`a directory needs a SOURCE with {kind}; to save one document, use "> FILE"`)}
			}
			src, err := openSource(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			doc, err := src.Read(cmd.Context())
			if err != nil {
				return err
			}
			text := string(doc.Data)
			if isTerminal(cmd.OutOrStdout()) {
				text = forTerminal(text)
			}
			if _, err := fmt.Fprint(cmd.OutOrStdout(), text); err != nil {
				return err
			}
			notef(cmd, "revision %s", doc.Revision)
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "change files whose rules differ from the store's")
	return cmd
}

// pullDirectory saves the documents of a SOURCE with {kind}. If any file must not be
// overwritten, it writes none.
func pullDirectory(cmd *cobra.Command, arg, dir string, force bool) error {
	stored, err := readInputs(cmd, arg, kindFlag{})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	files, err := ruleFilesByKind(cmd, dir)
	if err != nil {
		return err
	}
	var updated []input // with the revision that each replaces
	var differ []string
	for _, doc := range stored {
		file, exists := files[doc.kind]
		delete(files, doc.kind)
		if !exists {
			if file.name = filepath.Join(dir, string(doc.kind)+".json"); converter.IsYAML(doc.Data) {
				file.name = filepath.Join(dir, string(doc.kind)+".yaml")
			}
		}
		if text := pulledText(file, doc); !exists || !bytes.Equal(text, file.Data) {
			if file.Data = text; exists {
				differ = append(differ, file.name)
			}
			updated = append(updated, file)
		}
	}
	if len(differ) > 0 && !force {
		return fmt.Errorf("nothing was saved, because the store has other rules than %s\n"+
			`Run "sluice diff" to see them, or add --force to take the store's`, strings.Join(differ, ", "))
	}
	for _, file := range updated {
		if _, err := fileSource(file.name).Write(cmd.Context(), file.Data, file.Revision); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Saved", file.name)
	}
	for _, kind := range converter.Kinds() {
		if file, left := files[kind]; left {
			notef(cmd, "%s has no document in the store, and stays as it is.", file.name)
		}
	}
	if len(updated) == 0 {
		notef(cmd, "%s has the store's rules already.", dir)
	}
	return nil
}

// ruleFilesByKind returns those rule files of dir whose names tell a kind.
func ruleFilesByKind(cmd *cobra.Command, dir string) (map[core.Kind]input, error) {
	files, err := readDirectory(cmd, dir, "")
	if err != nil {
		return nil, err
	}
	return indexByKind(slices.DeleteFunc(files, func(file input) bool { return file.kind == "" }))
}

// pulledText returns what a file must hold to have the stored document's rules.
func pulledText(file, stored input) []byte {
	local, errLocal := converter.Decode(file.Data, file.options()...)
	rules, errStored := converter.Decode(stored.Data, stored.options()...)
	switch {
	case errLocal != nil || errStored != nil:
	case len(converter.Diff(local, rules)) == 0:
		return file.Data
	case converter.IsYAML(file.Data): // the store has it as JSON, without the comments
		if patched, err := converter.Patch(file.Data, rules, file.options()...); err == nil {
			return patched
		}
	}
	return stored.Data
}

// forTerminal escapes the characters that would control a terminal, and ends the text with a newline.
func forTerminal(text string) string {
	var shown strings.Builder
	for _, r := range strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n") {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && r != '\n' && r != '\t' {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String() + "\n"
}
