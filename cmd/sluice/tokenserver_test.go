package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testserver"
)

func TestTokenServerWrongCalls(t *testing.T) {
	const required = "token-server --redis redis://127.0.0.1:1 --namespace orders --rules rules.json "
	for args, want := range map[string]string{
		"token-server --rules rules.json":   "--redis is empty",
		required + "--listen :18730":        "--allow",
		required + "--listen 0.0.0.0:18730": "--allow",
		required + "--listen 127.0.0.1:1e9": "--listen",
		required + "--allow 10.0.0.0/33":    "not an IP address or a block",
		required + "--redis=":               "--redis is empty",
		required + "--redis-timeout 1":      "missing unit",
		required + "--max-connections 0":    "above 0",
		required + "--namespace billing":    "put {namespace} in --rules",
	} {
		var stderr strings.Builder
		code := run(t.Context(), strings.Fields(args), nil, io.Discard, &stderr)
		if code != exitUsage || !strings.Contains(stderr.String(), want) {
			t.Errorf("sluice %s: exit %d with %q, want exit %d with %q", args, code, stderr.String(), exitUsage, want)
		}
	}
}

func TestTokenServerServesSeveralNamespaces(t *testing.T) {
	const rule = `[{"resource": "r", "count": %d, "clusterMode": true, "clusterConfig": {"flowId": %d, "thresholdType": 1}}]`
	dir := ruleDirectory(t, map[string]string{"orders.json": fmt.Sprintf(rule, 5, 1), "billing.json": fmt.Sprintf(rule, 5, 2)})
	adminAddr := testserver.FreeAddr(t)
	args := []string{
		"token-server", "--listen", "0", "--admin", adminAddr, "--redis", "redis://" + testserver.Redis(t).Addr,
		"--namespace", "orders", "--namespace", "billing", "--rules", filepath.Join(dir, "{namespace}.json"),
	}
	ctx, stop := context.WithCancel(t.Context())
	exited := make(chan int, 1)
	go func() { exited <- run(ctx, args, nil, io.Discard, t.Output()) }()

	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + adminAddr + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		assert.Contains(t, string(body), `flow_id="1",kind="flow",namespace="orders"`)
		assert.Contains(t, string(body), `flow_id="2",kind="flow",namespace="billing"`)
	}, time.Minute, 10*time.Millisecond)
	stop()
	<-exited
}

func TestTokenServerServesUntilStopped(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.json")
	document := `[{"resource": "orders", "count": 0, "clusterMode": true, "clusterConfig": {"flowId": 101, "thresholdType": 1}}]`
	if err := os.WriteFile(rules, []byte(document), 0o600); err != nil {
		t.Fatal(err)
	}
	listen, adminAddr := testserver.FreeAddr(t), testserver.FreeAddr(t)
	args := []string{
		"token-server", "--listen", listen, "--admin", adminAddr,
		"--redis", "redis://" + testserver.Redis(t).Addr, "--namespace", "demo", "--rules", rules,
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	exited := make(chan int, 1)
	go func() { exited <- run(ctx, args, nil, io.Discard, t.Output()) }()

	client, err := net.Dial("tcp", listen)
	for ; err != nil; client, err = net.Dial("tcp", listen) {
		select {
		case code := <-exited:
			t.Fatalf("exit %d before serving", code)
		case <-time.After(10 * time.Millisecond):
		}
	}
	defer client.Close()
	request, _ := hex.DecodeString("0012000000040100000000000000650000000100")
	blocked, _ := hex.DecodeString("000e0000000401010000000000000000")
	for reply := make([]byte, len(blocked)); !bytes.Equal(reply, blocked); { // FAIL if Redis is slow to greet
		_, _ = client.Write(request)
		if _, err := io.ReadFull(client, reply); err != nil {
			t.Fatalf("the last reply was %x, and then: %v", reply, err)
		}
	}

	for path, want := range map[string]string{
		"/metrics": `sluice_token_server_requests_total{answer="blocked",flow_id="101",kind="flow",resource="orders"} 1`,
		"/status":  `"blocked":1`,
	} {
		response, err := http.Get("http://" + adminAddr + path)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if !strings.Contains(strings.ReplaceAll(string(body), `": `, `":`), want) {
			t.Errorf("%s lacks %s:\n%s", path, want, body)
		}
	}

	stop()
	if code := <-exited; code != exitOK {
		t.Errorf("exit %d after a signal, want 0", code)
	}
}
