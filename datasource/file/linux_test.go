//go:build linux

package file_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
)

const (
	firstRule  = "- resource: /a\n  count: 1\n"
	secondRule = "- resource: /b\n  count: 2\n"
)

func (t tree) wantRead(src *datasource.Source, want string) {
	t.Helper()
	if doc, err := src.Read(t.Context()); err != nil || string(doc.Data) != want {
		t.Errorf("Read = %q, %v; want %q", doc.Data, err, want)
	}
}

func (t tree) wantUnfinished(src *datasource.Source) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if doc, err := src.Read(ctx); err == nil || !strings.Contains(err.Error(), "still being written") {
		t.Errorf("Read = %q, %v; want it to wait", doc.Data, err)
	}
}

func TestYAMLThatIsOpenForWritingIsNotRead(tt *testing.T) {
	t := newTree(tt)
	writer, err := os.Create(t.path("flow.yaml"))
	t.must(err)
	_, err = writer.WriteString(firstRule)
	t.must(errors.Join(err, os.Chtimes(writer.Name(), time.Time{}, time.Now().Add(-time.Hour))))
	src := t.open("flow.yaml")
	t.wantUnfinished(src)
	_, err = writer.WriteString(secondRule)
	t.must(errors.Join(err, writer.Close()))
	t.wantRead(src, firstRule+secondRule)
}

func TestYAMLWrittenInStepsIsReadWhole(tt *testing.T) {
	t := newTree(tt)
	write := func(name, text string) { t.must(os.WriteFile(t.path(name), []byte(text), 0o600)) }
	write("flow.yaml", firstRule+secondRule)
	src := t.open("flow.yaml")
	t.wantRead(src, firstRule+secondRule)

	write("flow.yaml", secondRule) // as by: echo ... > flow.yaml; echo ... >> flow.yaml
	t.wantUnfinished(src)
	write("flow.yaml", secondRule+firstRule)
	t.wantRead(src, secondRule+firstRule)

	write("flow.yaml", secondRule) // the last rule may also be removed on purpose
	t.wantRead(src, secondRule)
}

const mountVariable = "SLUICE_TEST_IN_MOUNT_NAMESPACE"

// A container is given one file by a bind mount. The test makes one in a mount
// namespace of its own, which ends with its process.
func TestFileMountedByItself(tt *testing.T) {
	t := newTree(tt)
	if os.Getenv(mountVariable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), mountVariable+"=1")
		child.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := child.CombinedOutput()
		if _, ran := errors.AsType[*exec.ExitError](err); ran {
			t.Fatalf("%s", out)
		} else if err != nil || strings.Contains(string(out), "--- SKIP") {
			t.Skipf("this system allows no mount in a user namespace: %v\n%s", err, out)
		}
		return
	}
	t.write("host/rules.json", 1)
	t.write("container/rules.json", 0)
	if err := syscall.Mount(t.path("host/rules.json"), t.path("container/rules.json"), "", syscall.MS_BIND, ""); err != nil {
		t.Skip(err)
	}
	defer func() { t.must(syscall.Unmount(t.path("container/rules.json"), syscall.MNT_DETACH)) }()
	f, err := datasourcetest.Follow(t.T, t.open("container/rules.json"), datasource.WithPollInterval(50*time.Millisecond))
	t.must(err)
	revision := f.AwaitLimit(1).Revision

	_, err = t.open("container/rules.json").Write(t.Context(), datasourcetest.Limit(2), revision)
	if err == nil || !strings.Contains(err.Error(), "mount its directory") {
		t.Errorf("a write from inside: %v, want advice", err)
	}
	_, err = t.open("host/rules.json").Write(t.Context(), datasourcetest.Limit(2), revision)
	t.must(err)
	if problem := f.AwaitHealth(datasource.Unreachable).Problem; !strings.Contains(problem, "replaced on the host") {
		t.Errorf("after a write on the host the problem is %q", problem)
	}
	f.WantLimits(1)
	t.wantRead(t.open("container/rules.json"), string(datasourcetest.Limit(1))) // so a start has rules
}

func TestKindsShareOneWatcher(t *testing.T) { // not parallel, since it counts the process's descriptors
	watchers := func() (count int) {
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); strings.Contains(target, "inotify") {
				count++
			}
		}
		return count
	}
	dir, before := tree{t, t.TempDir()}, watchers()
	var followers []*datasourcetest.Follower
	for _, part := range dir.open("{kind}.json").Split() {
		f, err := datasourcetest.Follow(t, part, datasource.Optional(), datasource.WithPollInterval(time.Hour))
		dir.must(err)
		followers = append(followers, f)
	}
	dir.must(followers[1].Close()) // the others must go on without it
	dir.write("flow.json", 1)
	followers[0].AwaitLimit(1)
	if added := watchers() - before; added != 1 {
		t.Errorf("the kinds have %d watchers, want 1", added)
	}
}
