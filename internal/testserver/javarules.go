package testserver

import (
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

//go:embed javarules
var javaRulesSources embed.FS

// A JavaRun is a rule document, and calls to make under it. The calls are lines
// of a trace, as "sluice replay" reads them.
type JavaRun struct {
	Kind     string            `json:"kind"`
	Document string            `json:"document"`
	Trace    []json.RawMessage `json:"trace"`
}

// JavaVerdicts has Spring Cloud Alibaba read each document and Java Sentinel
// enforce it, on a virtual clock. For each run it returns a character for each
// call: '.' if the call passed, 'x' if it was refused.
func JavaVerdicts(tb testing.TB, runs []JavaRun) []string {
	tb.Helper()
	const name = "Java Sentinel with Spring Cloud Alibaba"
	classes, err := buildJavaRules()
	if err != nil {
		Unavailable(tb, name, fmt.Errorf("it needs JDK 17 or later and Maven: %w", err))
	}
	record(tb, "ran on "+name+" "+sentinelVersion)

	verdicts, err := runJavaRules(tb.TempDir(), classes, runs)
	if err != nil {
		tb.Fatal(err)
	}
	return verdicts
}

func runJavaRules(dir, classes string, runs []JavaRun) (verdicts []string, err error) {
	input, err := json.Marshal(runs)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "runs.json"), input, 0o600); err != nil {
		return nil, err
	}
	// Our classes come first, so that our clock hides Sentinel's.
	classPath := classes + string(os.PathListSeparator) + filepath.Join(classes, "lib", "*")
	if err := run(dir, "java", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-Duser.home="+dir, "-Dcsp.sentinel.log.dir="+dir,
		"-cp", classPath, "Replay", "runs.json", "verdicts.json"); err != nil {
		return nil, err
	}
	output, err := os.ReadFile(filepath.Join(dir, "verdicts.json"))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(output, &verdicts)
	return verdicts, err
}

// buildJavaRules returns the directory of the compiled classes, which is named after their sources.
func buildJavaRules() (string, error) {
	sources, _ := fs.Sub(javaRulesSources, "javarules") // fails only on a malformed name
	digest := sha256.New()
	for _, name := range []string{"pom.xml", "Replay.java", "TimeUtil.java"} {
		text, _ := fs.ReadFile(sources, name)
		digest.Write(text)
	}
	return cached(fmt.Sprintf("java-rules-%s-%.4x", sentinelVersion, digest.Sum(nil)), func(dir string) error {
		if err := os.CopyFS(dir, sources); err != nil {
			return err
		}
		if err := run(dir, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
			"-Dsentinel.version="+sentinelVersion, "-DincludeScope=runtime", "-DoutputDirectory=lib"); err != nil {
			return err
		}
		return run(dir, "javac", "-cp", filepath.Join("lib", "*"), "-d", ".", "Replay.java", "TimeUtil.java")
	})
}
