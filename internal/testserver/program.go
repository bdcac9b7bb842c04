package testserver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// A program is a kind of server, and the way to get it.
type program struct {
	name string
	// install fetches the program unless it is at hand.
	install func() (installation, error)
	image   image

	once      sync.Once
	installed installation
	err       error
}

// An image is a program's official container image.
type image struct {
	name    string
	command []string
}

type installation struct {
	launch  launcher
	version string
}

func (p *program) get() (installation, error) {
	p.once.Do(func() {
		if p.installed, p.err = p.image.pull(); p.err != nil {
			p.installed, p.err = p.install()
		}
	})
	return p.installed, p.err
}

// require skips or fails the test unless p can be run.
func require(tb testing.TB, p *program) launcher {
	tb.Helper()
	installed, err := p.get()
	if err == nil {
		record(tb, fmt.Sprintf("ran on %s %s", p.name, installed.version))
		return installed.launch
	}
	Unavailable(tb, p.name, err)
	return nil
}

// Unavailable ends a test that needs a program which this machine lacks. The
// test is skipped and named in the summary of make test or, in CI, fails.
func Unavailable(tb testing.TB, name string, reason error) {
	tb.Helper()
	firstLine, _, _ := strings.Cut(reason.Error(), "\n")
	record(tb, fmt.Sprintf("NOT RUN on %s: %s", name, firstLine))
	if inCI() {
		tb.Fatalf("CI needs %s: %v", name, reason)
	}
	tb.Skipf("no %s: %v", name, reason)
}

func inCI() bool { return os.Getenv("CI") != "" && os.Getenv("CI") != "false" }

// record adds a line about this package to the file that make test prints last.
func record(tb testing.TB, outcome string) {
	tb.Helper()
	path := os.Getenv("SLUICE_TEST_REPORT")
	info, ok := debug.ReadBuildInfo()
	if path == "" || !ok {
		return
	}
	suite := strings.TrimSuffix(strings.TrimPrefix(info.Path, "github.com/sluice/sluice/"), ".test")
	report, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = fmt.Fprintf(report, "%-24s %s\n", suite, outcome)
		err = errors.Join(err, report.Close())
	}
	if err != nil {
		tb.Errorf("writing the server report: %v", err)
	}
}

// cached returns the cache directory called name, after fill has succeeded on
// it once. Test processes that ask at the same time take turns.
func cached(name string, fill func(dir string) error) (string, error) {
	root, err := cacheRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(complete, nil, 0o600)
}

// Read at start, since tests move the cache directory to isolate last good copies.
var userCache, errUserCache = os.UserCacheDir()

func cacheRoot() (string, error) {
	root := os.Getenv("SLUICE_TEST_CACHE")
	if root == "" && errUserCache != nil {
		return "", errUserCache
	}
	root = cmp.Or(root, filepath.Join(userCache, "sluice-test-servers"))
	return root, os.MkdirAll(root, 0o700)
}

// fromConda installs a pinned conda-forge package whose binary has the same
// name. Failing that, it takes whichever version is on PATH.
func fromConda(name, version string) func() (installation, error) {
	return func() (installation, error) {
		dir, err := condaPrefix(name, version)
		if err == nil {
			return binaryAt(filepath.Join(dir, "bin", name))
		}
		if path, lookErr := exec.LookPath(name); lookErr == nil {
			return binaryAt(path)
		}
		return installation{}, fmt.Errorf("%s is not on PATH, and %w", name, err)
	}
}

// condaPrefix installs a conda-forge package, and returns the directory that holds it.
func condaPrefix(name, version string) (string, error) {
	return cached(name+"-"+version, func(dir string) error {
		for _, conda := range []string{"micromamba", "mamba", "conda"} {
			if _, err := exec.LookPath(conda); err == nil {
				return run("", conda, "create", "--quiet", "--yes", "--prefix", dir,
					"--override-channels", "--channel", "conda-forge", name+"="+version)
			}
		}
		return errors.New("there is no micromamba, mamba or conda to fetch it with")
	})
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

func binaryAt(path string) (installation, error) {
	output, err := exec.Command(path, "--version").Output()
	if err != nil {
		return installation{}, fmt.Errorf("%s --version: %w", path, err)
	}
	return installation{launch: localLauncher([]string{path}), version: string(versionNumber.Find(output))}, nil
}

func run(dir, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed: %w\n%s", name, err, lastLines(output, 10))
	}
	return nil
}
