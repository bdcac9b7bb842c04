package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testserver"
)

// startProxy runs the command in front of an empty service until the test ends,
// and returns what gives the status of a GET through it.
func startProxy(t *testing.T, args ...string) (get func(path string, header http.Header) int) {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)
	ctx, stop := context.WithCancel(t.Context())
	log, stderr := io.Pipe()
	code := make(chan int, 1)
	go func() {
		defer stderr.Close()
		code <- run(ctx, append([]string{"proxy", "--listen", "0", "--upstream", upstream.URL}, args...), nil, io.Discard, stderr)
	}()
	t.Cleanup(func() {
		if stop(); <-code != exitOK {
			t.Error("the proxy did not exit cleanly")
		}
	})

	listening := regexp.MustCompile(`proxy listening" url=(http://127\.0\.0\.1:\d+)`)
	var match []string
	for lines := bufio.NewScanner(log); match == nil; match = listening.FindStringSubmatch(lines.Text()) {
		if !lines.Scan() {
			t.Fatal("the proxy did not start")
		}
		t.Log(lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	return func(path string, header http.Header) int {
		r := httptest.NewRequest(http.MethodGet, match[1]+path, nil)
		r.Header, r.RequestURI, r.Close = header, "", true
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestProxyFollowsItsSources(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	flow := publishedFile(t, "[]")
	guards := publishedFile(t, `{
		"authority": [{"resource": "/a", "limitApp": "crawler", "strategy": 1}],
		"gw-flow": [{"resource": "/b", "count": 0, "paramItem": {"parseStrategy": 0, "pattern": "192.0.2.1"}}]}`)
	get := startProxy(t, "--rules", flow, "--rules", guards, "--origin-header", "S-user", "--trusted-proxy", "10.0.0.0/8, 127.0.0.1")
	for path, header := range map[string]http.Header{"/a": {"S-User": {"crawler"}}, "/b": {"X-Forwarded-For": {"192.0.2.1"}}} {
		if without, with := get(path, nil), get(path, header); without != http.StatusOK || with != http.StatusTooManyRequests {
			t.Errorf("%s: got %d, and %d with %v", path, without, with, header)
		}
	}

	if err := os.WriteFile(flow, []byte(`[{"resource": "/a", "count": 0}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); get("/a", nil) != http.StatusTooManyRequests; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the new rule never took effect")
		}
	}
}

func TestProxiesShareALimit(t *testing.T) {
	args := []string{"--redis", "redis://" + testserver.Redis(t).Addr, "--redis-timeout", "30s", "--namespace", "test", "--fleet-size", "2", "--rules", publishedFile(t,
		`[{"resource": "/a", "count": 1, "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1, "windowIntervalMs": 20000}}]`)}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	first, second := startProxy(t, args...), startProxy(t, args...)
	passed := 0
	for range 20 {
		for _, status := range []int{first("/a", nil), second("/a", nil)} {
			if status == http.StatusOK {
				passed++
			}
		}
	}
	if passed == 0 || passed > 20 {
		t.Errorf("%d of 40 requests passed a limit of 20", passed)
	}
}

func TestProxyRefusesToStart(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	good := []string{"proxy", "--listen", "0", "--upstream", "http://" + testserver.FreeAddr(t), "--rules", publishedFile(t, "[]")}
	for _, test := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"--upstream", "orders:9000"}, exitUsage, "such as http://"},
		{[]string{"--trusted-proxy", "gateway"}, exitUsage, "not an IP address"},
		{[]string{"--redis", "redis://" + testserver.FreeAddr(t)}, exitUsage, "namespace"},
		{[]string{"--redis", "", "--namespace", "orders"}, exitUsage, "empty"},
		{[]string{"--rules", "etdc://127.0.0.1:2379/k"}, exitUsage, "etdc"},
		{[]string{"--timeout", "0"}, exitUsage, "above 0"},
		{[]string{"--listen", "127.0.0.1:99999"}, exitUsage, "--listen"},
		{[]string{"--listen", ""}, exitUsage, "--listen"},
		{[]string{"--admin", "nonsense"}, exitUsage, "--admin"},
		{[]string{"more.json"}, exitUsage, "repeat --rules"},
		{[]string{"--rules", publishedFile(t, `[{"resource": "/a", "count": -1}]`)}, exitFailure, "count"},
	} {
		if got := publishRun(t, "", append(good, test.args...)...); got.code != test.code || !strings.Contains(got.stderr, test.says) {
			t.Errorf("%v: got %+v", test.args, got)
		}
	}
}

func TestMisplacedURLsKeepTheirSecrets(t *testing.T) {
	for _, url := range []string{
		"etcd://root:hunter2@127.0.0.1:1,127.0.0.1:2/k", "etcd:/root:hunter2@127.0.0.1:1/k", "root:hunter2@127.0.0.1:1/k",
		`etcd://root:"hunter2@127.0.0.1:1/k`, "consul://127.0.0.1:1/k?token=hunter2",
	} {
		for _, args := range [][]string{{url}, {"replay", url}, {"proxy", url}, {"proxy", "--trusted-proxy", url}, {"demo", "--admin=" + url}, {"check", "--kind", url, "-"}} {
			if got := publishRun(t, "", args...); got.code == exitOK || strings.Contains(got.stdout+got.stderr, "hunter2") {
				t.Errorf("%v: got %+v, want a failure and no secret", args, got)
			}
		}
	}
}
