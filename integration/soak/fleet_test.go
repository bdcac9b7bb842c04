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
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testserver"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: 5 * time.Second}

// A proxy is a "sluice proxy" process.
type proxy struct{ addr, admin string }

func startProxies(t *testing.T, n int, rules, redis string) []proxy {
	t.Helper()
	dir := t.TempDir()
	binary := filepath.Join(dir, "sluice")
	if out, err := exec.Command("go", "-C", "../..", "build", "-o", binary, "./cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)

	proxies := make([]proxy, n)
	for i := range proxies {
		p := proxy{testserver.FreeAddr(t), testserver.FreeAddr(t)}
		cmd := exec.Command(binary, "proxy", "--listen", p.addr, "--admin", p.admin, "--upstream", upstream.URL,
			"--rules", rules, "--redis", redis, "--namespace", "soak")
		cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+filepath.Join(dir, strconv.Itoa(i)))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = cmd.Process.Signal(os.Interrupt)
			if err := cmd.Wait(); err != nil {
				t.Errorf("proxy %d: %v", i, err)
			}
		})
		if !eventually(30*time.Second, func() bool { return p.get("/closed") == http.StatusTooManyRequests }) {
			t.Fatalf("proxy %d did not start", i)
		}
		proxies[i] = p
	}
	return proxies
}

func eventually(patience time.Duration, ok func() bool) bool {
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(10 * time.Millisecond) {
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
func (p proxy) get(path string) int {
	status, _ := fetch("http://" + p.addr + path)
	return status
}

func (p proxy) gauge(name string) (value float64, err error) {
	_, metrics := fetch("http://" + p.admin + "/metrics")
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	_, err = fmt.Sscan(rest, &value)
	return value, err
}
