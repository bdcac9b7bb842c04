package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/internal/pause"
)

const surveyPause = 500 * time.Millisecond

type statusFlags struct {
	asJSON        bool
	revisions     []string
	wait, timeout time.Duration
}

func newStatusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status ADMIN_ADDR...",
		Short: "Show which revision each instance runs, and why not the newest",
		Long: `Status asks the admin handler of each instance of one service what it enforces.

It exits with 0 if all of them run the newest document of their sources. It exits
with 1 if one is behind, has refused a document or does not answer, or if the
store has lost a document. A source that only a canary has puts nobody behind.`,
		Example: `  sluice status 10.0.0.7:9090 10.0.0.8:9090
  sluice status --revision 42 --wait 30s http://10.0.0.7:8080/debug/sluice/`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.asJSON, "json", false, "print the report as JSON")
	flags.StringArrayVar(&f.revisions, "revision", nil, "also require this `REVISION`, as push printed it, to be in force (repeats)")
	flags.DurationVar(&f.wait, "wait", 0, "keep asking for this long, until all agree")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Second, "how long each instance has to answer")
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command, args []string) error {
	var addresses []*url.URL
	for i, arg := range args {
		address, err := fleet.ParseAddress(onLoopback(arg))
		if err != nil {
			return usageError{fmt.Errorf("argument %d: %w", i+1, err)}
		}
		addresses = append(addresses, address)
	}
	report := f.survey(cmd.Context(), addresses)

	printReport := printFleet
	if f.asJSON {
		printReport = printFleetJSON
	}
	if err := printReport(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	return f.verdict(report)
}

func (f *statusFlags) survey(ctx context.Context, addresses []*url.URL) fleet.Report {
	client := &http.Client{Timeout: f.timeout}
	defer client.CloseIdleConnections()
	for until := time.Now().Add(f.wait); ; {
		report := fleet.Survey(ctx, client, addresses)
		if f.verdict(report) == nil || time.Now().After(until) || !pause.For(ctx, surveyPause) {
			return report
		}
	}
}

func (f *statusFlags) verdict(report fleet.Report) error {
	for _, source := range report.Sources {
		if source.Lost {
			return fmt.Errorf("the store has lost %s; publish it again", escapeControls(source.Name))
		}
	}
	if !report.Agree {
		behind := slices.DeleteFunc(slices.Clone(report.Instances), func(i fleet.Instance) bool { return i.Current })
		return fmt.Errorf("not current: %d of %d instances", len(behind), len(report.Instances))
	}
	for _, revision := range f.revisions {
		if !report.Runs(revision) {
			return fmt.Errorf("the instances agree, but not on revision %q", revision)
		}
	}
	return nil
}

// printFleetJSON writes ASCII, since JSON lets some of a terminal's controls through.
func printFleetJSON(out io.Writer, report fleet.Report) error {
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit < unicode.MaxASCII {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintf(out, "%s\n", ascii)
	return err
}

func printFleet(out io.Writer, report fleet.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(cells ...string) {
		for i := range cells {
			cells[i] = escapeControls(cells[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	for _, source := range report.Sources {
		if source.Lost {
			line(source.Name + " (LOST from the store)")
		} else {
			line(fmt.Sprintf("%s (newest revision: %s)", source.Name, cmp.Or(source.Newest, "none seen")))
		}
		for _, f := range source.Followers {
			state := "BEHIND"
			if f.Current {
				state = "current"
			}
			line("  "+f.Address, state, "revision "+cmp.Or(f.Revision, "none"), "rules: "+strconv.Itoa(f.Rules), f.Reason)
		}
		line()
	}
	for _, i := range report.Instances {
		switch c := i.Cluster; {
		case i.Problem != "":
			line(i.Address, "UNKNOWN", i.Problem)
		case c != nil && c.Connected:
			line(i.Address, "cluster", fmt.Sprintf("namespace %s, fleet of %d", c.Namespace, c.FleetSize))
		case c != nil:
			line(i.Address, "cluster", fmt.Sprintf("namespace %s, without Redis: %s", c.Namespace, c.Problem))
		}
	}
	if report.Agree {
		line(fmt.Sprintf("current: %d of %[1]d instances", len(report.Instances)))
	}
	return table.Flush()
}

// escapeControls escapes line breaks and control characters, so that text from another process
// can neither break a table nor control the terminal.
func escapeControls(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}
