// Ratios reads the output of "go test -bench", passes it on to standard error,
// and prints each case's median time with Sluice's as a multiple of each peer's.
// It expects names of the form Path/case/sluice and Path/case/peer.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func main() {
	if err := tabulate(io.TeeReader(os.Stdin, os.Stderr), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "ratios:", err)
		os.Exit(1)
	}
}

var result = regexp.MustCompile(`^Benchmark(\S+)/(\S+?)(?:-(\d+))?\s+\d+\s+([\d.]+) ns/op`)

// A contest is one case on one number of cores.
type contest struct{ name, cores string }

func tabulate(in io.Reader, out io.Writer) error {
	var (
		order  []contest
		times  = make(map[contest]map[string][]float64)
		failed error
	)
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "FAIL") {
			failed = errors.New("a benchmark failed")
		}
		match := result.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		c := contest{match[1], cmp.Or(match[3], "1")}
		if times[c] == nil {
			order, times[c] = append(order, c), make(map[string][]float64)
		}
		ns, _ := strconv.ParseFloat(match[4], 64)
		times[c][match[2]] = append(times[c][match[2]], ns)
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "case\tcores\twho\tns/op\tsluice ÷ this")
	for _, c := range order {
		own := times[c]["sluice"]
		for _, who := range slices.Sorted(maps.Keys(times[c])) {
			ns, ratio := median(times[c][who]), ""
			if who != "sluice" && own != nil {
				ratio = fmt.Sprintf("%.2f", median(own)/ns)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%.0f\t%s\n", c.name, c.cores, who, ns, ratio)
		}
	}
	return errors.Join(lines.Err(), failed, table.Flush())
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}
