package main

import (
	"strings"
	"testing"
)

func TestTabulate(t *testing.T) {
	var out strings.Builder
	err := tabulate(strings.NewReader(`goos: linux
BenchmarkRate/pass/sluice-2   100   40.0 ns/op   0 B/op
BenchmarkRate/pass/sluice-2   100   900 ns/op   0 B/op
BenchmarkRate/pass/sluice-2   100   50.0 ns/op   0 B/op
BenchmarkRate/pass/x-time-2   100   200 ns/op
FAIL
`), &out)
	const want = "Rate/pass 2 sluice 50 Rate/pass 2 x-time 200 0.25"
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(got, want) || err == nil {
		t.Errorf("got %q, %v; want %q and an error", got, err, want)
	}
}
