// Package javarules_test holds converter.CompareJava to account: real Java
// Sentinel and Sluice get the same documents and the same calls.
package javarules_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/replay"
	"github.com/sluice/sluice/internal/testserver"
)

// A trial is a document, and what became of its calls on both sides.
type trial struct {
	testserver.JavaRun
	report       converter.JavaReport
	sluice, java string
}

// try runs those documents that Sluice accepts.
func try(t *testing.T, runs []testserver.JavaRun) (trials []trial) {
	t.Helper()
	var accepted []testserver.JavaRun
	for _, run := range runs {
		kind := converter.WithKind(core.Kind(run.Kind))
		rules, err := converter.Decode([]byte(run.Document), kind)
		if err != nil {
			continue
		}
		report, err := converter.CompareJava([]byte(run.Document), kind)
		require.NoError(t, err)
		accepted, trials = append(accepted, run), append(trials, trial{JavaRun: run, report: report, sluice: play(t, rules, run.Trace)})
	}
	for i, verdicts := range testserver.JavaVerdicts(t, accepted) {
		trials[i].java = verdicts
	}
	return trials
}

func play(t *testing.T, rules core.Rules, lines []json.RawMessage) string {
	t.Helper()
	var trace, out bytes.Buffer
	for _, line := range lines {
		trace.Write(line)
		trace.WriteByte('\n')
	}
	require.NoError(t, replay.Run(t.Context(), &trace, rules, &out))
	var verdicts []byte
	for line := range strings.Lines(out.String()) {
		if strings.HasPrefix(line, "block") {
			verdicts = append(verdicts, 'x')
		} else {
			verdicts = append(verdicts, '.')
		}
	}
	return string(verdicts)
}

// Where the check is silent, Java gives every verdict that Sluice gives.
func TestNoDifferenceGoesUnreported(t *testing.T) {
	var runs []testserver.JavaRun
	for seed := range uint64(2400) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		kind := kinds[seed%uint64(len(kinds))]
		runs = append(runs, testserver.JavaRun{Kind: kind, Document: g.document(kind), Trace: g.trace(kind)})
	}
	var silent, limiting, missed int
	trials := try(t, runs)
	for _, trial := range trials {
		if len(trial.report.Misreads)+len(trial.report.Differences) > 0 {
			continue
		}
		silent++
		if strings.Contains(trial.java, "x") && strings.Contains(trial.java, ".") {
			limiting++
		}
		if trial.java != trial.sluice {
			if missed++; missed <= 10 {
				t.Errorf("no note on %s rules %s\nJava:   %s\nSluice: %s", trial.Kind, trial.Document, trial.java, trial.sluice)
			}
		}
	}
	t.Logf("%d valid documents, %d with no note, of which %d refused some calls and %d differed", len(trials), silent, limiting, missed)
	assert.Greater(t, limiting, 200, "too few documents put the check to the test")
}

// Each of these notes is about something that Java really does.
func TestNotesAreTrue(t *testing.T) {
	const flow, param = `{"resource":"/a","count":2`, `{"resource":"/a","paramIdx":0,"count":2`
	var runs []testserver.JavaRun
	add := func(kind string, documents ...string) {
		for _, rules := range documents {
			g := generator{rand.New(rand.NewPCG(1, 1))}
			runs = append(runs, testserver.JavaRun{Kind: kind, Document: "[" + rules + "]", Trace: g.trace(kind)})
		}
	}
	add("flow",
		`{"resource":"/a","count":0.5}`,
		`{"resource":"/a","count":0.4,"controlBehavior":2,"maxQueueingTimeMs":1}`,
		`{"resource":"/a","count":2,"controlBehavior":1}`,
		`{"resource":"/a","count":0,"controlBehavior":3}`,
		`{"resource":"/a","threshold":2}`,
		`{"resource":"/a","Count":2}`,
		`{"rule":`+flow+`}}`,
		flow+`},`,
		flow+`,"id":"abc"}`, flow+`,"id":true}`, flow+`,"id":1e30}`,
		flow+`,"grade":null}`, flow+`,"grade":"1.0"}`,
		flow+`,"warmUpPeriodSec":0,"maxQueueingTimeMs":3000000000}`,
		flow+`,"mode":"shadow"}`, flow+`,"statIntervalInMs":5000}`,
		flow+`,"controlBehavior":2,"maxQueueingTimeMs":0,"allowZeroWait":true}`,
	)
	for _, pattern := range goOnlyPatterns {
		add("flow", `{"resource":`+pattern+`,"regex":true,"count":0}`)
	}
	add("degrade",
		`{"resource":"/a","grade":1,"count":1,"timeWindow":1,"minRequestAmount":1,"statIntervalMs":10}`,
		`{"resource":"/a","grade":2,"count":0,"timeWindow":1,"minRequestAmount":1,"retryTimeoutMs":100}`)
	add("param-flow",
		`{"resource":"/a","paramIdx":0,"count":0.5}`,
		`{"resource":"/a","paramIdx":-1,"count":1}`,
		`{"resource":"/a","paramIdx":0,"count":1,"durationInSec":null}`,
		param+`,"paramFlowItemList":[{"object":"7","classType":"long","count":0}]}`)
	add("authority",
		`{"resource":"/a","limitApp":"web"}`,
		`{"resource":"/a","limitApp":"job, web","strategy":1}`,
		`{"resource":"/a","limitApp":"job","strategy":1},{"resource":"/a","limitApp":"web","strategy":1}`)
	add("system", `{"qps":2},{"qps":-1}`, `{"maxThread":50,"qps":null}`)
	add("gw-flow",
		`{"resource":"/a","count":0.5}`,
		flow+`,"interval":1,"intervalUnit":1}`,
		flow+`,"paramItem":{"parseStrategy":2,"fieldName":"X-User","pattern":"an","matchStrategy":1}}`,
		flow+`,"paramItem":{}},`+flow+`,"resourceMode":1,"paramItem":{"parseStrategy":2,"fieldName":"X-User"}}`)

	trials := try(t, runs)
	require.Len(t, trials, len(runs))
	for _, trial := range trials {
		assert.NotEmpty(t, slices.Concat(trial.report.Misreads, trial.report.Differences), trial.Document)
		assert.NotEqual(t, trial.java, trial.sluice, trial.Document)
	}
}
