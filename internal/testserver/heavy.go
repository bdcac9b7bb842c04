package testserver

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Heavy skips a test whose server is large or slow, unless the variable CI or
// SLUICE_TEST_HEAVY is set. The summary of make test names what was skipped.
func Heavy(tb testing.TB, name string) {
	tb.Helper()
	if !inCI() && os.Getenv("SLUICE_TEST_HEAVY") == "" {
		const reason = "it is large and slow; set SLUICE_TEST_HEAVY=1 to run it"
		record(tb, fmt.Sprintf("NOT RUN on %s: %s", name, reason))
		tb.Skipf("no %s: %s", name, reason)
	}
}

// fromMaven installs a Java server from the folder of sources that has its name.
// That holds a pom.xml, and any classes to compile against its dependencies.
func fromMaven(sources fs.FS, name, version, mainClass string) func() (installation, error) {
	return func() (installation, error) {
		jars := filepath.Join("lib", "*")
		dir, err := cached(name+"-"+version, func(dir string) error {
			own, _ := fs.Sub(sources, name) // fails only on a malformed name
			if err := os.CopyFS(dir, own); err != nil {
				return err
			}
			if err := run(dir, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
				"-Dserver.version="+version, "-DincludeScope=runtime", "-DoutputDirectory=lib"); err != nil {
				return err
			}
			if classes, _ := fs.Glob(own, "*.java"); len(classes) > 0 {
				return run(dir, "javac", append([]string{"-proc:none", "--release", "17", "-cp", jars, "-d", "."}, classes...)...)
			}
			return nil
		})
		var java string
		if err == nil {
			java, err = exec.LookPath("java")
		}
		if err != nil {
			return installation{}, fmt.Errorf("it needs JDK 17 or later and Maven: %w", err)
		}
		classPath := strings.Join([]string{dir, filepath.Join(dir, jars)}, string(os.PathListSeparator))
		return installation{version: version, launch: localLauncher([]string{
			java, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
			"-Dfile.encoding=UTF-8", "-Djava.io.tmpdir=.", "-cp", classPath, mainClass,
		})}, nil
	}
}
