package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// changesShown is how many of a version's changed rules history prints.
const changesShown = 5

func newHistoryCommand() *cobra.Command {
	var kind kindFlag
	var limit int
	cmd := &cobra.Command{
		Use:   "history SOURCE",
		Short: "List a document's earlier versions",
		Long: `Lists the versions that the store keeps, newest first, each with the rules that it
changed. Nacos keeps 30 days by default, with author and time. etcd keeps all since
its last compaction, with neither. Other stores keep none.` + sourceHelp,
		Example: "  sluice history nacos://127.0.0.1:8848/orders-flow-rules",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 1 || limit > 1000 {
				return usageError{errors.New("--limit must be from 1 to 1000")}
			}
			if hasKindPlaceholder(args[0]) {
				return usageError{datasource.ErrSeveralDocuments}
			}
			src, err := openSource(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			versions, err := src.History(cmd.Context(), limit+1) // one more, to see what the oldest changed
			if err != nil {
				return err
			}
			if len(versions) == 0 {
				return fmt.Errorf("%s: %w, now or in the history", src, datasource.ErrNotFound)
			}
			if err := printHistory(cmd, versions, limit, cmp.Or(kind.Kind, src.Kind())); err != nil {
				return err
			}
			if len(versions) > limit {
				notef(cmd, "There are older versions; raise --limit to see them.")
			}
			return nil
		},
	}
	kind.register(cmd)
	cmd.Flags().IntVarP(&limit, "limit", "n", 10, "list at most `N` versions")
	return cmd
}

func printHistory(cmd *cobra.Command, versions []datasource.Version, limit int, kind core.Kind) error {
	// rules[i] are those in force under version i. A bad version leaves them as they were.
	rules, summaries := make([]core.Rules, len(versions)+1), make([]string, len(versions))
	for i := len(versions) - 1; i >= 0; i-- {
		decoded, err := converter.Decode(versions[i].Data, converter.WithKind(kind))
		switch {
		case versions[i].Revision == datasource.Absent:
			summaries[i] = "deleted"
		case err != nil:
			reason, _, _ := strings.Cut(err.Error(), "\n")
			rules[i], summaries[i] = rules[i+1], "bad document: "+reason
		default:
			rules[i], summaries[i] = decoded, "rules: "+strconv.Itoa(decoded.Len())
		}
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "REVISION\tTIME\tAUTHOR\tCHANGES")
	for i, v := range versions[:min(limit, len(versions))] {
		when := "-"
		if !v.Time.IsZero() {
			when = v.Time.Local().Format(time.RFC3339)
		}
		lines := []string{summaries[i]}
		// What came before the oldest version is not known.
		if i+1 < len(versions) && v.Revision != datasource.Absent {
			changes := converter.Diff(rules[i+1], rules[i])
			for _, change := range changes[:min(changesShown, len(changes))] {
				lines = append(lines, change.String())
			}
			if len(changes) > changesShown {
				lines = append(lines, fmt.Sprintf("and %d more", len(changes)-changesShown))
			}
		}
		author := strconv.Quote(cmp.Or(v.Author, "-")) // any client may send any name
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", cmp.Or(v.Revision, "-"), when, author[1:len(author)-1], strings.Join(lines, "\n\t\t\t"))
	}
	return table.Flush()
}

func newRollbackCommand() *cobra.Command {
	var f publishFlags
	cmd := &cobra.Command{
		Use:   "rollback SOURCE REVISION",
		Short: "Publish an earlier version again",
		Long: `Publishes the version that "sluice history" lists as REVISION, with the checks of
"sluice push". It becomes the newest version, so a rollback can be rolled back.` + sourceHelp,
		Example: "  sluice rollback etcd://127.0.0.1:2379/orders/flow 41",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if hasKindPlaceholder(args[0]) {
				return usageError{datasource.ErrSeveralDocuments}
			}
			src, err := f.openTarget(cmd, args[0])
			if err != nil {
				return err
			}
			defer src.Close()
			version, err := src.Version(cmd.Context(), args[1])
			if err != nil {
				return err
			}
			only, err := newStep(cmd, src, input{version.Document, "revision " + version.Revision, f.kind.Kind})
			if err != nil {
				return err
			}
			return f.publish(cmd, src, plan{steps: []step{only}})
		},
	}
	f.register(cmd)
	return cmd
}
