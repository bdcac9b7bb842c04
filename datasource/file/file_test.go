//go:build unix

package file_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
)

// A tree is a test's own directory.
type tree struct {
	*testing.T
	root string
}

func newTree(t *testing.T) tree {
	t.Parallel()
	return tree{t, t.TempDir()}
}

func (t tree) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t tree) path(name string) string { return filepath.Join(t.root, name) }

func (t tree) write(name string, limit int) {
	t.must(os.MkdirAll(filepath.Dir(t.path(name)), 0o700))
	t.must(os.WriteFile(t.path(name), datasourcetest.Limit(limit), 0o600))
}

func (t tree) rename(from, to string) { t.must(os.Rename(t.path(from), t.path(to))) }

// link makes or atomically replaces a symbolic link.
func (t tree) link(name, target string) {
	t.must(os.Symlink(target, t.path(name+"_tmp")))
	t.rename(name+"_tmp", name)
}

func (t tree) open(name string) *datasource.Source {
	src, err := datasource.Open(t.Context(), t.path(name))
	t.must(err)
	return src
}

// follow binds a file with polling off, so that only the watch brings changes.
func (t tree) follow(name string, opts ...datasource.Option) *datasourcetest.Follower {
	f, err := datasourcetest.Follow(t.T, t.open(name), append(opts, datasource.WithPollInterval(time.Hour))...)
	t.must(err)
	return f
}

func TestWaysToChangeAFile(t *testing.T) {
	const name = "app/conf/rules.json"
	for way, change := range map[string]func(t tree, n int){
		"rename over it": func(t tree, n int) {
			t.write(name+".new", n)
			t.rename(name+".new", name)
		},
		"move it aside and write anew": func(t tree, n int) {
			if n > 1 {
				t.rename(name, name+"~")
			}
			t.write(name, n)
		},
		"truncate, pause and write": func(t tree, n int) {
			f, err := os.Create(t.path(name))
			t.must(err)
			time.Sleep(30 * time.Millisecond)
			_, err = f.Write(datasourcetest.Limit(n))
			t.must(errors.Join(err, f.Close()))
		},
		"swap a ConfigMap": func(t tree, n int) {
			t.write(fmt.Sprintf("app/conf/..v%d/rules.json", n), n)
			t.link("app/conf/..data", fmt.Sprintf("..v%d", n))
			if n == 1 {
				t.link(name, "..data/rules.json")
			}
			t.must(os.RemoveAll(t.path(fmt.Sprintf("app/conf/..v%d", n-1))))
		},
		"edit a link's target elsewhere": func(t tree, n int) {
			t.write("elsewhere/real.json", n)
			if n == 1 {
				t.link(name, t.path("elsewhere/real.json"))
			}
		},
		"replace the directory": func(t tree, n int) {
			t.rename("app/conf", fmt.Sprint("old", n))
			t.write(name, n)
		},
		"remove the directory and make it again": func(t tree, n int) {
			t.must(os.RemoveAll(t.path("app")))
			time.Sleep(100 * time.Millisecond)
			t.write(name, n)
		},
		"replace a directory above it": func(t tree, n int) {
			t.rename("app", fmt.Sprint("old", n))
			t.write(name, n)
		},
		// A write through a hard link elsewhere sends no event here, as on a network file system.
		"write with no event": func(t tree, n int) {
			t.write("elsewhere/twin.json", n)
			if n == 1 {
				t.must(os.Link(t.path("elsewhere/twin.json"), t.path(name)))
			}
		},
	} {
		t.Run(way, func(tt *testing.T) {
			t := newTree(tt)
			t.must(os.MkdirAll(t.path("app/conf"), 0o700))
			change(t, 1)
			f := t.follow(name)
			for n := 2; n <= 3; n++ {
				// The read that follows a notification must not bring the next change.
				f.Await("quiet", func(s datasource.Status) bool { return time.Since(s.CheckedAt) > 1100*time.Millisecond })
				change(t, n)
				f.AwaitLimit(n)
			}
			f.WantLimits(1, 2, 3)
		})
	}
}

func TestAFloodOfEventsDoesNotHideAChange(tt *testing.T) {
	t := newTree(tt)
	t.write("rules.json", 1)
	f := t.follow("rules.json")
	t.write("rules.json", 2)
	f.Await("the change", func(datasource.Status) bool {
		for range 200 { // with never a quiet moment
			t.write("noise", 0)
			t.must(os.Remove(t.path("noise")))
		}
		return len(f.Limits()) == 2
	})
	f.WantLimits(1, 2)
}

func TestEmptyOversizedAndMissingFilesKeepTheRules(tt *testing.T) {
	t := newTree(tt)
	t.write("rules.json", 1)
	copies := datasource.WithCopyDir(t.TempDir())
	f := t.follow("rules.json", copies)
	for i, size := range []int64{0, driver.MaxSize + 1} {
		t.must(os.Truncate(t.path("rules.json"), size))
		f.Await("a refusal", func(s datasource.Status) bool { return s.Refused > i && s.Health == datasource.OK })
		t.follow("rules.json", copies).WantLimits(1)
	}
	t.must(os.Remove(t.path("rules.json")))
	f.AwaitHealth(datasource.Missing)
	t.follow("rules.json", copies).WantLimits(1)
	if _, err := datasourcetest.Follow(tt, t.open("rules.json"), datasource.WithoutCopy()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Bind to a missing file that has no copy: %v, want an error", err)
	}
	t.write("rules.json", 2)
	f.AwaitLimit(2)
	f.WantLimits(1, 2)
}

func TestWriteKeepsModeAndLinkAndLeavesNoLitter(tt *testing.T) {
	t := newTree(tt)
	t.write("real/rules.json", 1)
	t.must(os.Chmod(t.path("real/rules.json"), 0o660))
	t.link("rules.json", "real/rules.json")
	owner := os.Getuid()
	if owner == 0 {
		owner = 4321
		t.must(os.Chown(t.path("real/rules.json"), owner, -1))
	}

	src := t.open("rules.json")
	doc, err := src.Read(t.Context())
	t.must(err)
	_, err = src.Write(t.Context(), datasourcetest.Limit(2), doc.Revision)
	t.must(err)

	data, err := os.ReadFile(t.path("real/rules.json"))
	t.must(err)
	info, err := os.Stat(t.path("real/rules.json"))
	t.must(err)
	if uid := int(info.Sys().(*syscall.Stat_t).Uid); !bytes.Equal(data, datasourcetest.Limit(2)) || info.Mode() != 0o660 || uid != owner {
		t.Errorf("the target holds %s, with mode %v and owner %d", data, info.Mode(), uid)
	}
	if _, err := os.Readlink(t.path("rules.json")); err != nil {
		t.Errorf("the link was replaced: %v", err)
	}
	if files, _ := os.ReadDir(t.path("real")); len(files) != 1 {
		t.Errorf("the directory holds %v", files)
	}
}

func TestAFailedWriteIsNeverUncertain(tt *testing.T) {
	t := newTree(tt)
	t.must(syscall.Mkfifo(t.path("pipe"), 0o600))
	for _, name := range []string{"no/such/directory.json", ".", "pipe"} {
		if _, err := t.open(name).Write(t.Context(), []byte("[]"), datasource.Absent); !errors.Is(err, driver.ErrNotStored) {
			t.Errorf("writing %s: %v, want nothing stored", name, err)
		}
	}
}
