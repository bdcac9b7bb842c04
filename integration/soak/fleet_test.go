//go:build soak

package soak

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testserver"
)

// released is the commit that the fleet is upgraded from.
const released = "5a29fcd"

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 5 * time.Second}

func run(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// build returns the command as it is in the checkout, and as it was released.
func build(t *testing.T) (current, old string) {
	t.Helper()
	dir := t.TempDir()
	current, old = filepath.Join(dir, "current"), filepath.Join(dir, "released")
	run(t, "../..", "go", "build", "-o", current, "./cmd/sluice")
	run(t, "../..", "git", "archive", "--prefix=source/", "--output", filepath.Join(dir, "source.tar"), released)
	run(t, dir, "tar", "-xf", "source.tar")
	run(t, filepath.Join(dir, "source"), "go", "build", "-o", old, "./cmd/sluice")
	return current, old
}

// The upstream serves /pool with a few workers, and all else at once.
const (
	poolSize = 8
	poolWork = 50 * time.Millisecond
)

func startUpstream(t *testing.T) string {
	t.Helper()
	workers := make(chan struct{}, poolSize)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/pool" {
			workers <- struct{}{}
			time.Sleep(poolWork)
			<-workers
		}
	}))
	t.Cleanup(upstream.Close)
	return upstream.URL
}

// A proxy is a "sluice proxy" process.
type proxy struct {
	addr, admin string
	stop        func()
}

// startProxy returns once the proxy enforces its rules. It keeps its files under home.
func startProxy(t *testing.T, binary, home string, flags []string) *proxy {
	t.Helper()
	p := &proxy{addr: testserver.FreeAddr(t), admin: testserver.FreeAddr(t)}
	cmd := exec.Command(binary, append([]string{"proxy", "--listen", p.addr, "--admin", p.admin}, flags...)...)
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+home)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v", filepath.Base(binary), err)
		}
	})
	t.Cleanup(p.stop)
	if !eventually(30*time.Second, func() bool { return p.get("/closed") == http.StatusTooManyRequests }) {
		t.Fatalf("%s did not start with its rules", filepath.Base(binary))
	}
	return p
}

func eventually(timeout time.Duration, ok func() bool) bool {
	for deadline := time.Now().Add(timeout); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func fetch(url string) (status int, body string) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// get returns the status of a request, or 0 if it got none.
func (p *proxy) get(path string) int {
	status, _ := fetch("http://" + p.addr + path)
	return status
}

func (p *proxy) gauge(name string) (value float64, err error) {
	_, metrics := fetch("http://" + p.admin + "/metrics")
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	_, err = fmt.Sscan(rest, &value)
	return value, err
}
