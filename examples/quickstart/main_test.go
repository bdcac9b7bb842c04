package main

import (
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testserver"
)

// TestMain lets the test start this binary as the program.
func TestMain(m *testing.M) {
	if os.Getenv("QUICKSTART_MAIN") != "" {
		main()
	}
	m.Run()
}

func TestFiveRequestsPassAndThenSomeAreRefused(t *testing.T) {
	address := testserver.FreeAddr(t)
	program := exec.CommandContext(t.Context(), os.Args[0], "-rules", "rules.json", "-listen", address)
	program.Env = append(os.Environ(), "QUICKSTART_MAIN=1", "XDG_CACHE_HOME="+t.TempDir())
	if err := program.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = program.Wait() })

	passed := 0
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		response, err := http.Get("http://" + address + "/sayHi")
		if err != nil {
			continue // not listening yet
		}
		response.Body.Close()
		if response.StatusCode == http.StatusOK {
			passed++
			continue
		}
		if response.StatusCode != http.StatusTooManyRequests || passed < 5 {
			t.Errorf("got %s after %d requests", response.Status, passed)
		}
		return
	}
	t.Errorf("%d requests passed, and none was refused", passed)
}
