package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

func newPullCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pull SOURCE",
		Short: "Print the document that a store holds",
		Long: `Prints the document exactly as it is stored, good or bad. Its revision goes to
standard error, for "sluice push --if-revision".` + sourceHelp,
		Example: `  sluice pull etcd://127.0.0.1:2379/orders/flow > flow.json
  sluice pull nacos://127.0.0.1/orders-flow-rules | sluice push consul://127.0.0.1/orders/flow -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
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
}

// forTerminal escapes what a terminal would obey, and ends the last line.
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
