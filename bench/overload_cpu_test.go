//go:build linux

package bench

import (
	"bufio"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

var (
	cpuDuration = flag.Duration("overload.cpu", 0, "overload a CPU-bound server for this long")
	cpuCores    = flag.Int("overload.cores", 1, "the cores of that server; its client needs about half of one")
)

const (
	cpuWork     = 4 * time.Millisecond
	cpuDeadline = 500 * time.Millisecond
)

// TestCPUBoundOverload sends a real server, in a process of its own, three times what it can serve.
func TestCPUBoundOverload(t *testing.T) {
	if *cpuDuration == 0 {
		t.Skip("it needs an idle machine; give -overload.cpu to run it")
	}
	for _, guard := range []string{"sluice", "failsafe-go", "none"} {
		t.Run(guard, func(t *testing.T) {
			url, stop := startCPUServer(t, guard)
			timely, admitted := overload(url, 3*float64(*cpuCores)/cpuWork.Seconds(), *cpuDuration)
			used, perCall := stop()
			admitted = admitted[len(admitted)/2:] // at first the client waits for connections to be accepted
			slices.Sort(admitted)
			t.Logf("%.1f%% of the server's CPU went to the %d calls answered in time; in the second half, p50 %v, p99 %v",
				100*float64(timely)*perCall.Seconds()/used.Seconds(), timely,
				admitted[len(admitted)/2].Round(time.Millisecond), admitted[len(admitted)*99/100].Round(time.Millisecond))
		})
	}
}

// overload returns how many calls were answered in time, and the latency of all that were not refused.
func overload(url string, perSecond float64, duration time.Duration) (timely int, admitted []time.Duration) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2000}, Timeout: cpuDeadline}
	defer client.CloseIdleConnections()
	var (
		mu    sync.Mutex
		calls sync.WaitGroup
	)
	send := func() {
		start, status := time.Now(), 0
		if response, err := client.Get(url); err == nil {
			status = response.StatusCode
			_ = response.Body.Close()
		}
		mu.Lock()
		defer mu.Unlock()
		if status == http.StatusOK {
			timely++
		}
		if status != http.StatusServiceUnavailable {
			admitted = append(admitted, time.Since(start))
		}
	}
	for next, end := time.Now(), time.Now().Add(duration); next.Before(end); {
		time.Sleep(time.Until(next))
		calls.Go(send)
		next = next.Add(time.Duration(rand.ExpFloat64() / perSecond * float64(time.Second)))
	}
	calls.Wait()
	return timely, admitted
}

// startCPUServer runs TestCPUServer. Stop returns the CPU time that it used, and that of one call's work.
func startCPUServer(t *testing.T, guard string) (url string, stop func() (used, perCall time.Duration)) {
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCPUServer$")
	server.Env = append(os.Environ(), "BENCH_CPU_GUARD="+guard, "GOMAXPROCS="+strconv.Itoa(*cpuCores))
	input, _ := server.StdinPipe()
	pipe, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(pipe)
	if _, err := fmt.Fscanln(output, &url); err != nil {
		t.Fatal(err)
	}
	return url, func() (used, perCall time.Duration) {
		_ = input.Close()
		if _, err := fmt.Fscanln(output, &used, &perCall); err != nil {
			t.Fatal(err)
		}
		_ = server.Process.Kill() // it may have a long backlog
		_ = server.Wait()
		return used, perCall
	}
}

// TestCPUServer is the other process of TestCPUBoundOverload. It serves until its input ends.
func TestCPUServer(t *testing.T) {
	guard := os.Getenv("BENCH_CPU_GUARD")
	if guard == "" {
		t.Skip("TestCPUBoundOverload runs it")
	}
	const trial = 100_000
	rounds := int(trial * float64(cpuWork) / float64(cpuTimeOf(unix.CLOCK_PROCESS_CPUTIME_ID, func() { spin(trial) })))
	var worked, calls atomic.Int64 // measured under load, since cores that share a die slow each other
	server := httptest.NewServer(guardedHandler(t, guard, func(http.ResponseWriter, *http.Request) {
		thread := unix.Gettid()
		if took := cpuTimeOf(unix.CLOCK_THREAD_CPUTIME_ID, func() { spin(rounds) }); thread == unix.Gettid() && took < 2*cpuWork {
			worked.Add(int64(took)) // no other goroutine ran in between
			calls.Add(1)
		}
	}))
	used := cpuTimeOf(unix.CLOCK_PROCESS_CPUTIME_ID, func() {
		fmt.Println(server.URL)
		_, _ = io.Copy(io.Discard, os.Stdin)
	})
	fmt.Println(int64(used), worked.Load()/calls.Load())
}

func guardedHandler(t *testing.T, guard string, work http.HandlerFunc) http.Handler {
	switch guard {
	case "sluice":
		return sluicehttp.Handler(engineWith(t, core.Rules{System: []core.SystemRule{{Adaptive: true}}}), work, nil)
	case "failsafe-go":
		acquire := newFailsafeLimiter(t)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if end := acquire(); end == nil {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else {
				work(w, r)
				end(false)
			}
		})
	default:
		return work
	}
}

func spin(rounds int) (sum [sha256.Size]byte) {
	for range rounds {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

func cpuTimeOf(clock int32, f func()) time.Duration {
	read := func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(clock, &now)
		return time.Duration(now.Nano())
	}
	before := read()
	f()
	return read() - before
}
