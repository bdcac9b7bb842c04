package nacos_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/testserver"
)

// scratch outlives the tests, since the SDK writes logs after its client has closed.
var scratch string

func scratchDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "nacos-sdk"); err != nil {
		panic(err)
	}
	status := m.Run()
	if err := findLeaks(); err != nil && status == 0 {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.RemoveAll(scratch)
	os.Exit(status)
}

// findLeaks waits out the SDK's pause between attempts to connect.
func findLeaks() error {
	var opts []goleak.Option
	for _, name := range testserver.NacosSDKGoroutines {
		opts = append(opts, goleak.IgnoreTopFunction(name))
	}
	for until := time.Now().Add(20 * time.Second); ; {
		if err := goleak.Find(opts...); err == nil || time.Now().After(until) {
			return err
		}
	}
}
