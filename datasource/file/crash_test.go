package file_test

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/file"
)

const writerVariable = "SLUICE_TEST_WRITER_DIR"

var padding = bytes.Repeat([]byte(" "), 1<<20) // a write must last long enough to be hit

func TestKilledWriterLeavesAReadableFileAndCopy(t *testing.T) {
	if dir := os.Getenv(writerVariable); dir != "" {
		writeUntilKilled(t, dir)
		return
	}
	t.Parallel()
	dir := t.TempDir()
	path, copies := filepath.Join(dir, "rules.json"), filepath.Join(dir, "copies")
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		check(t, os.WriteFile(path, datasourcetest.Limit(0), 0o600))
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), writerVariable+"="+dir)
		out, err := writer.StdoutPipe()
		check(t, err)
		check(t, writer.Start())
		if line, _ := bufio.NewReader(out).ReadString('\n'); line != "writing\n" {
			t.Fatalf("the writer said %q", line)
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		check(t, writer.Process.Kill())
		_ = writer.Wait() // it was killed

		check(t, bindFile(t, path, datasource.WithoutCopy()).Close())
		check(t, os.WriteFile(path, []byte("bad"), 0o600))
		check(t, bindFile(t, path, datasource.WithCopyDir(copies)).Close())
	}
	for dir, most := range map[string]int{dir: 3, copies: 2} { // one temporary file each, not ten
		if files, _ := os.ReadDir(dir); len(files) > most {
			t.Errorf("left behind: %v", files)
		}
	}
}

func writeUntilKilled(t *testing.T, dir string) {
	path := filepath.Join(dir, "rules.json")
	revision := bindFile(t, path, datasource.WithCopyDir(filepath.Join(dir, "copies"))).Status().Revision
	src, err := datasource.Open(t.Context(), path)
	check(t, err)
	fmt.Println("writing")
	for n, until := 1, time.Now().Add(30*time.Second); time.Now().Before(until); n++ {
		revision, err = src.Write(t.Context(), append(datasourcetest.Limit(n), padding...), revision)
		check(t, err)
	}
}

func bindFile(t *testing.T, path string, opts ...datasource.Option) *datasourcetest.Follower {
	t.Helper()
	src, err := datasource.Open(t.Context(), path)
	check(t, err)
	f, err := datasourcetest.Follow(t, src, opts...)
	check(t, err)
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// It counts the whole process's descriptors, so it is not parallel.
func TestOpensAndClosesLeakNoDescriptorOrFile(t *testing.T) {
	descriptors := func() int {
		dir, err := os.Open("/dev/fd")
		if err != nil {
			t.Skip("this system does not list descriptors")
		}
		defer dir.Close()
		names, _ := dir.Readdirnames(0)
		return len(names)
	}
	dir, copies := t.TempDir(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "rules.json"), datasourcetest.Limit(1), 0o600))
	before := descriptors()
	var cycles errgroup.Group
	cycles.SetLimit(16) // the kernel takes milliseconds to close a watch
	for range 200 {
		for _, name := range []string{"rules.json", "no/such.json"} {
			cycles.Go(func() error {
				src := datasource.New(file.New(filepath.Join(dir, name)))
				f, err := datasourcetest.Follow(t, src, datasource.WithCopyDir(copies), datasource.Optional())
				if err != nil {
					return err
				}
				return f.Close()
			})
		}
	}
	check(t, cycles.Wait())
	if after := descriptors(); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
	for _, dir := range []string{dir, copies} {
		if files, _ := os.ReadDir(dir); len(files) != 1 || !strings.HasSuffix(files[0].Name(), ".json") {
			t.Errorf("left behind: %v", files)
		}
	}
}
