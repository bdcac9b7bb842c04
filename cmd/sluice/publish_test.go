package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/internal/testserver"
)

const (
	publishedFive = `[{"resource": "/sayHi", "count": 5}]`
	publishedNine = "[ {\"resource\": \"/sayHi\",\r\n\t\"count\": 9} ]\n"
)

type publishResult struct {
	code           int
	stdout, stderr string
}

func publishRun(t *testing.T, stdin string, args ...string) publishResult {
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return publishResult{code, stdout.String(), stderr.String()}
}

// publishedFile returns the path of a file that holds text, or for "" does not exist.
func publishedFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.json")
	if text != "" {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func TestPush(t *testing.T) {
	const (
		goDialect  = `[{"resource": "/sayHi", "threshold": 5}]`
		bundle     = `{"flow": [{"resource": "/sayHi", "count": 5}]}`
		shadow     = `[{"resource": "/sayHi", "count": 5, "mode": "shadow"}]`
		unknownKey = `[{"resource": "/sayHi", "count": 5, "shadow": true}]`
		breaker    = `[{"resource": "/sayHi", "count": 5, "timeWindow": 10}]`
	)
	for name, test := range map[string]struct {
		stored, pushed string
		flags          []string
		code           int
		written        bool
		says           string
	}{
		"a change":                          {publishedFive, publishedNine, nil, exitOK, true, "count"},
		"a new key":                         {"", publishedNine, nil, exitOK, true, "does not exist yet"},
		"the same text":                     {publishedFive, publishedFive, nil, exitOK, false, "No difference"},
		"the same rules":                    {publishedFive, publishedFive + "\n", nil, exitOK, true, "only the text"},
		"over a bad document":               {"[{", publishedNine, nil, exitOK, true, "stored document is bad"},
		"a dry run":                         {publishedFive, publishedNine, []string{"--dry-run"}, exitOK, false, "Dry run"},
		"a bad file":                        {publishedFive, `[{"resource": "a", "cuont": 1}]`, []string{"--force"}, exitFailure, false, "standard input:1:20"},
		"a failed pipe":                     {publishedFive, "", nil, exitFailure, false, "empty"},
		"the wrong kind":                    {publishedFive, breaker, []string{"--kind", "flow", "--force"}, exitFailure, false, "timeWindow"},
		"an unknown kind":                   {publishedFive, publishedNine, []string{"--kind", "flwo"}, exitUsage, false, "flwo"},
		"an old revision":                   {publishedFive, publishedNine, []string{"--if-revision", "7"}, exitFailure, false, "conflict"},
		"an empty revision":                 {publishedFive, publishedNine, []string{"--if-revision="}, exitUsage, false, "empty"},
		"create only, and absent":           {"", publishedNine, []string{"--if-revision", "none"}, exitOK, true, "Wrote"},
		"create only, but there":            {publishedFive, publishedNine, []string{"--if-revision", "none"}, exitFailure, false, "conflict"},
		"another dialect":                   {publishedFive, goDialect, nil, exitFailure, false, "--force"},
		"a bundle":                          {publishedFive, bundle, nil, exitFailure, false, "--force"},
		"a bundle over no rules":            {"[]", bundle, nil, exitFailure, false, "--force"},
		"a shadow rule":                     {publishedFive, shadow, nil, exitFailure, false, "--force"},
		"another kind":                      {publishedFive, breaker, nil, exitFailure, false, "reading them as flow"},
		"another kind, by flag":             {publishedFive, breaker, []string{"--kind", "degrade"}, exitFailure, false, "reading them as flow"},
		"over Java's own regex":             {`[{"resource": "/(?!a).*", "regex": true, "count": 5}]`, bundle, nil, exitFailure, false, "--force"},
		"forced":                            {publishedFive, shadow, []string{"--force"}, exitOK, true, "Java would misread"},
		"a new unknown key":                 {publishedFive, unknownKey, nil, exitFailure, false, `"shadow", on line 1`},
		"an unknown key, in a new document": {"", unknownKey, nil, exitFailure, false, "--force"},
		"an unknown key, forced":            {publishedFive, unknownKey, []string{"--force"}, exitOK, true, "lets this through"},
		"an unknown key that is there":      {unknownKey, strings.Replace(unknownKey, "5", "6", 1), nil, exitOK, true, "Wrote"},
		"a note":                            {publishedFive, `[{"resource": "/sayHi", "count": 5, "owner": "orders"}]`, nil, exitOK, true, "Wrote"},
		"a misreading that is there":        {shadow, strings.Replace(shadow, "5", "6", 1), nil, exitOK, true, "Wrote"},
		"a worse misreading":                {shadow, bundle, nil, exitFailure, false, "--force"},
		"another dialect already":           {goDialect, shadow, nil, exitOK, true, "Wrote"},
		"not for Java already":              {bundle, shadow, nil, exitOK, true, "Wrote"},
	} {
		t.Run(name, func(t *testing.T) {
			path := publishedFile(t, test.stored)
			got := publishRun(t, test.pushed, append([]string{"push", path, "-"}, test.flags...)...)
			want := test.stored
			if test.written {
				want = test.pushed
			}
			if now, _ := os.ReadFile(path); string(now) != want {
				t.Errorf("the source holds %q, want %q", now, want)
			}
			if got.code != test.code || !strings.Contains(got.stdout+got.stderr, test.says) {
				t.Errorf("got %+v, want exit %d and %q", got, test.code, test.says)
			}
		})
	}
}

func TestPushStoresPlainUTF8(t *testing.T) {
	const text = `[{"resource": "/订单/🛒", "count": 5}]`
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8":    unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		marked, err := saved.NewEncoder().String(text)
		if err != nil || marked == text {
			t.Fatalf("%s: encoded as %q, %v", name, marked, err)
		}
		for _, file := range []string{publishedFile(t, marked), "-"} {
			path := publishedFile(t, publishedFive)
			got := publishRun(t, marked, "push", path, file)
			if now, _ := os.ReadFile(path); got.code != exitOK || string(now) != text {
				t.Errorf("%s from %s: %+v, and the source holds %q", name, file, got, now)
			}
		}
	}
}

func TestPushRefusesWrongCalls(t *testing.T) {
	file := publishedFile(t, publishedFive)
	t.Chdir(t.TempDir())
	for _, args := range [][]string{{"-"}, {"etcd:flow"}, {"127.0.0.1:2379/flow"}, {"--kind", "flow", "rules.json?kind=degrade"}} {
		got := publishRun(t, "", append(append([]string{"push"}, args...), file)...)
		if made, _ := os.ReadDir("."); got.code != exitUsage || len(made) > 0 {
			t.Errorf("push %v: %+v and files %v, want a wrong call and no file", args, got, made)
		}
	}
}

func TestPullEditPushAcrossStores(t *testing.T) {
	etcd := "etcd://" + testserver.Etcd(t).Addr + "/orders/flow"
	consul := "consul://" + testserver.Consul(t).Addr + "/orders/flow"
	want := func(code int, stdin string, args ...string) publishResult {
		t.Helper()
		got := publishRun(t, stdin, args...)
		if got.code != code {
			t.Fatalf("sluice %v: %+v, want exit %d", args, got, code)
		}
		return got
	}
	want(exitFailure, "", "pull", etcd)
	want(exitOK, "", "push", etcd, publishedFile(t, publishedFive))

	// Two editors pull the same revision, and only the first to push may write.
	revision := strings.TrimSpace(strings.TrimPrefix(want(exitOK, "", "pull", etcd).stderr, "revision "))
	want(exitOK, publishedNine, "push", "--if-revision", revision, etcd, "-")
	want(exitFailure, "[]", "push", "--if-revision", revision, etcd, "-")

	want(exitOK, want(exitOK, "", "pull", etcd).stdout, "push", consul, "-")
	if got := want(exitOK, "", "pull", consul).stdout; got != publishedNine {
		t.Errorf("Consul holds %q, want %q", got, publishedNine)
	}
	want(exitOK, "", "diff", "--exit-code", etcd, consul)
	want(exitFailure, publishedFive, "diff", "--exit-code", etcd, "-")
	if got := want(exitOK, publishedFive, "diff", etcd, "-").stdout; !strings.HasPrefix(got, "~") {
		t.Errorf("diff printed %q, want a changed rule", got)
	}
}

func TestPushWithSwappedArgumentsKeepsTheFile(t *testing.T) {
	etcd := "etcd://" + testserver.Etcd(t).Addr + "/orders/flow"
	if got := publishRun(t, publishedFive, "push", etcd, "-"); got.code != exitOK {
		t.Fatalf("%+v", got)
	}
	edited := publishedFile(t, publishedNine)
	if got := publishRun(t, "", "push", "--yes", edited, etcd); got.code != exitUsage || !strings.Contains(got.stderr, "swap") {
		t.Errorf("got %+v, want a wrong call", got)
	}
	if text, _ := os.ReadFile(edited); string(text) != publishedNine {
		t.Errorf("the file now holds %q", text)
	}
}

func TestAnInterruptEndsAWaitForStandardInput(t *testing.T) {
	for _, args := range [][]string{{"check", "-"}, {"replay", "-"}, {"push", publishedFile(t, publishedFive), "-"}} {
		ctx, interrupt := context.WithCancel(t.Context())
		stdin, typing := io.Pipe()
		go func() {
			_, _ = io.WriteString(typing, "\n") // returns once the command reads
			interrupt()
		}()
		if code := run(ctx, args, stdin, io.Discard, io.Discard); code != exitFailure {
			t.Errorf("%v: exit code %d, want %d", args, code, exitFailure)
		}
		typing.Close()
	}
}

func TestWatchPrintsEachRevision(t *testing.T) {
	if got := publishRun(t, "", "watch", publishedFile(t, "")); got.code != exitFailure {
		t.Errorf("watching a missing file: %+v, want a failure", got)
	}

	path := publishedFile(t, publishedFive)
	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	defer stop()
	output, stdout := io.Pipe()
	code := make(chan int, 1)
	go func() {
		defer stdout.Close()
		code <- run(ctx, []string{"watch", path}, strings.NewReader(""), stdout, io.Discard)
	}()
	lines := bufio.NewScanner(output)
	for _, step := range []struct{ await, thenWrite string }{
		{"  + ", "[{"}, {"refused revision", publishedNine}, {"  ~ ", "[]"}, {"rules in force: 0", "[]"},
	} {
		for !strings.Contains(lines.Text(), step.await) {
			if !lines.Scan() {
				t.Fatalf("watch never printed %q", step.await)
			}
		}
		if err := os.WriteFile(path, []byte(step.thenWrite), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	stop()
	_, _ = io.Copy(io.Discard, output)
	if got := <-code; got != exitOK {
		t.Errorf("exit %d after an interrupt, want 0", got)
	}
}

func TestForTerminal(t *testing.T) {
	if got, want := forTerminal("a\x1b[2J\r\n\t限\u202e\rb"), `a\u001b[2J`+"\n\t限"+`\u202e\u000db`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPushToAYAMLFileSaysNothingOfJava(t *testing.T) {
	got := publishRun(t, "quota:\n  - {resource: a, limit: 9, per: day}\n", "push", filepath.Join(t.TempDir(), "rules.yaml"), "-")
	if got.code != exitOK || strings.Contains(got.stderr, "misread") {
		t.Errorf("got %+v", got)
	}
}

func TestAWrongCallShowsTheArguments(t *testing.T) {
	if got := publishRun(t, "", "push"); got.code != exitUsage || !strings.Contains(got.stderr, "Usage: sluice push SOURCE FILE") {
		t.Errorf("got %+v", got)
	}
}
