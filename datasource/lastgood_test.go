package datasource_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
)

// copyAfter runs a binding on Limit(1) through a story, and returns its copy's directory and file.
func copyAfter(t *testing.T, story func(*store)) (dir datasource.Option, file string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "copies")
	s := holding(limit(1))
	f := follow(t, s, datasource.WithCopyDir(path))
	story(s)
	pass(time.Minute)
	must(t, f.Close())
	files, _ := filepath.Glob(filepath.Join(path, "*.json"))
	if len(files) != 1 {
		t.Fatalf("copies: %v, want one", files)
	}
	return datasource.WithCopyDir(path), files[0]
}

func TestStartOnTheCopy(t *testing.T) {
	for name, s := range map[string]*store{
		"down":   {fault: errDown},
		"frozen": {frozen: true},
		"denied": {fault: datasource.ErrDenied},
		"bad":    holding([]byte("[{")),
	} {
		onFakeClock(t, name, func(t *testing.T) {
			dir, _ := copyAfter(t, func(s *store) { s.put([]byte("never good")) })
			f := follow(t, s, dir)
			f.WantLimits(1)
			if status := f.Status(); !status.FromCopy || status.Revision != "1" || status.LastRefusal.Current != (name == "bad") {
				t.Errorf("status %+v, want revision 1 from the copy", status)
			}
			s.set(func() { s.fault, s.frozen = nil, false })
			s.put(limit(1))
			pass(10 * time.Second)
			if f.Status().FromCopy {
				t.Error("still on the copy when the store holds the same document")
			}
		})
	}
}

func TestCopyAndAbsence(t *testing.T) {
	onFakeClock(t, "deleted rules do not come back", func(t *testing.T) {
		dir, _ := copyAfter(t, func(s *store) { s.put(nil) })
		follow(t, &store{fault: errDown}, dir).WantLimits(none)
	})
	onFakeClock(t, "a deleted document stays in the copy, for a person to recover", func(t *testing.T) {
		dir, file := copyAfter(t, func(s *store) { s.put(nil) })
		f := follow(t, &store{}, dir)
		assert.Equal(t, 0, f.Status().Rules)
		assert.False(t, f.Status().FromCopy)
		assert.True(t, f.Status().Deleted)
		if text, _ := os.ReadFile(file); !bytes.Contains(text, []byte(`"document": "W3si`)) {
			t.Errorf("the document is lost from the copy:\n%s", text)
		}
	})
	for name, absence := range map[string]error{"key": nil, "file": errNoFile} {
		onFakeClock(t, "a "+name+" missing at every restart leaves the copy in force", func(t *testing.T) {
			dir, _ := copyAfter(t, func(*store) {})
			for range 2 {
				f := follow(t, &store{fault: absence}, dir)
				pass(time.Minute)
				must(t, f.Close())
				f.WantLimits(1)
				assert.True(t, f.Status().FromCopy)
			}
			s := &store{}
			f := follow(t, s, dir)
			assert.Equal(t, datasource.Missing, f.Status().Health)
			s.put([]byte("[]"))
			pass(time.Second)
			f.WantLimits(1, none)
		})
	}
	onFakeClock(t, "a store that returns empty leaves the copy in force", func(t *testing.T) {
		dir, _ := copyAfter(t, func(*store) {})
		s := &store{fault: errDown}
		f := follow(t, s, dir)
		s.fail(nil)
		pass(time.Minute)
		f.WantLimits(1)
	})
}

// Every later release must open this.
const formatOne = `{"format":1,"source":"memory://rules","revision":"41","digest":"22782372a0454e53",
"savedAt":"2027-01-02T03:04:05Z","addedLater":true,"document":"W3sicmVzb3VyY2UiOiIvc2F5SGkiLCJjb3VudCI6NX1d"}`

func TestCopyFormat(t *testing.T) {
	const good = formatOne
	for name, test := range map[string]struct{ text, warning string }{
		"format 1":        {good, ""},
		"a later format":  {strings.Replace(good, `"format":1`, `"format":2`, 1), "later release"},
		"a flipped bit":   {strings.Replace(good, "NX1d", "Nn1d", 1), "damaged"},
		"another source":  {strings.Replace(good, "memory", "etcd", 1), "damaged"},
		"cut short":       {good[:40], "unreadable"},
		"no bytes at all": {"", "unreadable"},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "c7da6e1cb1583ebd4cddd2e821c0108b.json"), []byte(test.text), 0o600))
			f, err := datasourcetest.Follow(t, datasource.New(&store{fault: errDown}), datasource.WithCopyDir(dir))
			if test.warning == "" {
				must(t, err)
				f.WantLimits(5)
			} else if !errors.Is(err, errDown) || !strings.Contains(f.Log(), test.warning) {
				t.Errorf("Bind: %v, want the store's error and a warning with %q", err, test.warning)
			}
		})
	}
}

func TestCopyOnDisk(t *testing.T) {
	onFakeClock(t, "is private", func(t *testing.T) {
		_, file := copyAfter(t, func(*store) {})
		for _, path := range []string{file, filepath.Dir(file)} {
			info, err := os.Stat(path)
			must(t, err)
			if info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
				t.Errorf("%s has mode %v", path, info.Mode())
			}
		}
	})
	onFakeClock(t, "comes back after the cache is cleaned", func(t *testing.T) {
		cache := t.TempDir()
		follow(t, holding(limit(1)), datasource.WithCopyDir(cache))
		must(t, os.RemoveAll(cache))
		pass(5 * time.Second)
		follow(t, &store{fault: errDown}, datasource.WithCopyDir(cache)).WantLimits(1)
	})
	onFakeClock(t, "warns once while it cannot be written, and catches up", func(t *testing.T) {
		obstacle := filepath.Join(t.TempDir(), "cache")
		must(t, os.WriteFile(obstacle, nil, 0o600))
		dir := datasource.WithCopyDir(filepath.Join(obstacle, "copies"))
		s := holding(limit(1))
		f := follow(t, s, dir)
		s.put(limit(2))
		pass(time.Minute)
		f.WantLimits(1, 2)
		if n := strings.Count(f.Log(), "cannot keep"); n != 1 {
			t.Errorf("warned %d times, want once", n)
		}
		assert.Contains(t, f.Status().CopyProblem, "not a directory")
		s.put([]byte("a bad document does not hold the copy back"))
		must(t, os.Remove(obstacle))
		pass(5 * time.Second)
		assert.Empty(t, f.Status().CopyProblem)
		follow(t, &store{fault: errDown}, dir).WantLimits(2)
	})
	onFakeClock(t, "that cannot be rewritten shows in the status, after a restart too", func(t *testing.T) {
		dir, file := copyAfter(t, func(*store) {})
		must(t, os.Chmod(filepath.Dir(file), 0o500))
		t.Cleanup(func() { _ = os.Chmod(filepath.Dir(file), 0o700) })
		if os.WriteFile(file+".test", nil, 0o600) == nil {
			t.Skip("this user can write to a read-only directory")
		}
		assert.Contains(t, follow(t, holding(limit(2)), dir).Status().CopyProblem, "permission denied")
		restarted := follow(t, &store{fault: errDown}, dir)
		restarted.WantLimits(1)
		assert.Contains(t, restarted.Status().CopyProblem, "permission denied")
	})
}
