package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func play(t *testing.T, trace string) (string, error) {
	t.Helper()
	var verdicts strings.Builder
	err := Run(t.Context(), strings.NewReader(trace), core.Rules{}, &verdicts)
	return verdicts.String(), err
}

func read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// wanted returns the verdicts that Sentinel for Java 1.8.9 gave on a trace, which are in
// its .want file. Where Sluice differs on purpose, a .differs file has the number of the
// verdict, Sluice's own, and after a bar the reason.
func wanted(t *testing.T, trace string) string {
	t.Helper()
	base := strings.TrimSuffix(trace, "jsonl")
	verdicts := strings.Split(read(t, base+"want"), "\n")
	differences, _ := os.ReadFile(base + "differs") // most traces have none
	for line := range strings.Lines(string(differences)) {
		line, _, _ = strings.Cut(line, " | ")
		number, verdict, _ := strings.Cut(line, " ")
		n, err := strconv.Atoi(number)
		if err != nil || verdicts[n-1] == verdict {
			t.Fatalf("%q is no difference from Java", line)
		}
		verdicts[n-1] = verdict
	}
	return strings.Join(verdicts, "\n")
}

func TestJavaVerdicts(t *testing.T) {
	traces, _ := filepath.Glob("testdata/*.jsonl")
	if len(traces) == 0 {
		t.Fatal("no traces")
	}
	for _, name := range traces {
		t.Run(filepath.Base(name), func(t *testing.T) {
			got, err := play(t, read(t, name))
			if want := wanted(t, name); err != nil || got != want {
				t.Errorf("got %q, %v\nwant %q", got, err, want)
			}
		})
	}
}

func TestSavedVariants(t *testing.T) {
	const trace = `{"t":0,"load":"flow","rules":[{"resource":"é","count":1}]}` + "\n" +
		`{"t":0,"call":"é"}` + "\n" + `{"t":1,"call":"é"}`
	utf16 := "\xff\xfe"
	for _, r := range trace {
		utf16 += string([]byte{byte(r), byte(r >> 8)})
	}
	for name, text := range map[string]string{
		"BOM": "\uFEFF" + trace, "UTF-16": utf16,
		"CRLF and blank lines": strings.ReplaceAll(trace, "\n", " \r\n\r\n"),
	} {
		if got, err := play(t, text); err != nil || got != "pass\nblock flow\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestATraceWithoutCallsFails(t *testing.T) {
	for _, text := range []string{"", "\ufeff\r\n", "# to do\n", `{"t":0,"load":"flow","rules":[]}`} {
		if got, err := play(t, text); got != "" || err == nil || !strings.Contains(err.Error(), "tries nothing") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestBadLines(t *testing.T) {
	for text, want := range map[string]string{
		`{"t":4,"call":"a"}`:                              "goes back from 5 to 4",
		`{"call":"a"}`:                                    `needs "t"`,
		`{"t":9,"call":"` + "\xb6\xa9" + `"}`:             "save the trace as UTF-8",
		`{"t":9}`:                                         "exactly one of",
		`{"t":9,"call":"a","host":{}}`:                    "exactly one of",
		`{"t":9,"call":"a","caller":"x"}`:                 `"caller"`,
		`{"t":"9","call":"a"}`:                            `"t" cannot be a JSON string`,
		`{"t":9,"call":"a","n":-1}`:                       `"n"`,
		`{"t":9,"call":"a","rt":-1}`:                      `"rt"`,
		`{"t":9,"call":"a","args":[[[1]]]}`:               "cannot hold a list",
		`{"t":9,"call":"a"} {}`:                           "text follows",
		`{"t":9,"load":"flow"}`:                           "go together",
		`{"t":9,"load":"flo","rules":[]}`:                 "flo",
		`{"t":9,"load":"flow","rules":[{"count":"few"}]}`: "count",
	} {
		got, err := play(t, `{"t":5,"call":"a"}`+"\n"+text)
		if got != "pass\n" || err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want an error with %q", text, got, err, want)
		}
	}
}

func FuzzRun(f *testing.F) {
	for _, name := range []string{"param-list-arguments", "flow-warm-up-queue", "system-load-bbr", "breaker-regex"} {
		f.Add(read(f, "testdata/"+name+".jsonl"))
	}
	f.Fuzz(func(t *testing.T, trace string) {
		first, _ := play(t, trace)
		if second, _ := play(t, trace); first != second {
			t.Errorf("two runs differ:\n%s\n%s", first, second)
		}
	})
}

// The second element is looked at only once the first has had its wait.
func TestListElementsQueueInTurn(t *testing.T) {
	got, err := play(t, `{"t":0,"load":"param-flow","rules":[{"resource":"a","paramIdx":0,"count":10,"controlBehavior":2,"maxQueueingTimeMs":500}]}
		{"t":0,"call":"a","args":["x"]}
		{"t":0,"call":"a","args":[["x","y"]]}
		{"t":50,"call":"a","args":["y"]}`)
	if want := "pass\nwait 150\npass\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAWaitingCallHoldsUpNoOtherResource(t *testing.T) {
	got, err := play(t, `{"t":0,"load":"flow","rules":[{"resource":"a","count":10,"controlBehavior":2,"strategy":1,"refResource":"b"}]}
		{"t":0,"call":"b"}
		{"t":0,"call":"a"}
		{"t":0,"call":"a"}
		{"t":1,"call":"b"}`)
	if want := "pass\npass\nwait 100\npass\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAWaitingCallKeepsTheRulesThatItMet(t *testing.T) {
	got, err := play(t, `{"t":0,"load":"param-flow","rules":[{"resource":"a","paramIdx":0,"count":10,"controlBehavior":2,"maxQueueingTimeMs":999},{"resource":"a","paramIdx":0,"count":1}]}
		{"t":0,"call":"a","args":[1]}
		{"t":0,"call":"a","args":[1]}
		{"t":50,"load":"param-flow","rules":[{"resource":"a","paramIdx":0,"count":0}]}`)
	if want := "pass\nblock param-flow\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestRulesThatMeet(t *testing.T) {
	for name, ending := range map[string]string{
		"breaker-never-closes":        strings.Repeat("pass\n", 60),
		"edit-refills-buckets":        strings.Repeat("block param-flow\n", 2),
		"queue-wait-opens-breaker":    "pass\n",
		"refused-calls-spend-nothing": "block degrade\npass\n",
		"stream-trips-avg-rt":         strings.Repeat("pass\n", 5),
	} {
		if got, err := play(t, read(t, "testdata/cases/"+name+".jsonl")); err != nil || !strings.HasSuffix(got, ending) {
			t.Errorf("%s: got %q, %v; want it to end in %q", name, got, err, ending)
		}
	}
}

func TestAQueueOf700Admits700(t *testing.T) {
	trace := `{"t":0,"load":"param-flow","rules":[{"resource":"a","paramIdx":0,"count":700,"controlBehavior":2,"maxQueueingTimeMs":5}]}`
	for millis := range 1000 {
		trace += fmt.Sprintf("\n"+`{"t":%d,"call":"a","args":[1]}`, millis)
	}
	got, err := play(t, trace)
	if admitted := 1000 - strings.Count(got, "block"); err != nil || admitted != 703 { // three wait into the next second
		t.Errorf("%d were admitted, %v", admitted, err)
	}
}

func TestAWaiterThatIsRefusedGivesUpItsTurn(t *testing.T) {
	got, err := play(t, `{"t":0,"load":"param-flow","rules":[{"resource":"a","paramIdx":0,"count":10,"controlBehavior":2,"maxQueueingTimeMs":999}]}
		{"t":0,"load":"flow","rules":[{"resource":"a","count":0,"limitApp":"banned"}]}
		{"t":0,"call":"a","args":[1]}
		{"t":0,"call":"a","args":[1],"origin":"banned"}
		{"t":0,"call":"a","args":[1]}
		{"t":0,"call":"a","args":[1]}`)
	if want := "pass\nblock flow\nwait 100\nwait 200\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
