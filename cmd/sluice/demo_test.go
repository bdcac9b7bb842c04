package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// On a busy machine requests slip between seconds, so only the totals are judged.
func TestDemoShowsTheRuleChange(t *testing.T) {
	t.Parallel()
	got := publishRun(t, "", "demo", "--duration", "6s")
	before, after, changed := strings.Cut(got.stdout, "Changing the count to 15")
	passed := func(lines string) (total int) {
		for _, match := range regexp.MustCompile(`passed +(\d+)  blocked`).FindAllStringSubmatch(lines, -1) {
			n, _ := strconv.Atoi(match[1])
			total += n
		}
		return total
	}
	if got.code != exitOK || !changed || passed(before) == 0 || passed(before) > 20 || passed(after) <= 20 || !strings.Contains(before, "live page") {
		t.Fatalf("got %+v", got)
	}
	path := regexp.MustCompile(`The rules are in (.*)`).FindStringSubmatch(before)[1]
	if _, err := os.Stat(path); err == nil {
		t.Errorf("%s was left behind", path)
	}
}

func TestReplayCommand(t *testing.T) {
	const call = `{"t":0,"call":"/sayHi","n":3}` + "\n"
	got := publishRun(t, call+call, "replay", "--rules", publishedFile(t, publishedFive), "-")
	if got.code != exitOK || got.stdout != "pass\nblock flow\n" {
		t.Errorf("got %+v", got)
	}
	got = publishRun(t, call+"oops", "replay", "-")
	if got.code != exitFailure || got.stdout != "pass\n" || !strings.Contains(got.stderr, "standard input: line 2") {
		t.Errorf("got %+v", got)
	}
}

func TestWrongCallsExitWithTwo(t *testing.T) {
	for _, args := range [][]string{{"nonsense"}, {"replay"}, {"demo", "--rate", "0"}, {"check", "--nonsense"}} {
		if got := publishRun(t, "", args...); got.code != exitUsage || got.stdout != "" {
			t.Errorf("%v: got %+v", args, got)
		}
	}
}
