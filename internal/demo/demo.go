// Package demo is the service, traffic and rule file behind "sluice demo".
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

// Resource is the service's one path.
const Resource = "/sayHi"

// MaxRate is the most requests a second that [Run] sends.
const MaxRate = 2000

// Config describes a demo.
type Config struct {
	Engine  *core.Engine
	Rate    int // requests a second, from 1 to MaxRate
	Seconds int // 0 runs until the context ends
	Out     io.Writer
	// EachSecond is called after each line of figures, with the seconds so far.
	EachSecond func(second int) error
}

// Run serves a guarded service on loopback, calls it, and prints what passed.
func Run(ctx context.Context, config Config) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc(Resource, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hi") })
	server := &http.Server{Handler: sluicehttp.Handler(config.Engine, mux, nil), ReadHeaderTimeout: 10 * time.Second}
	t := &traffic{
		url:    "http://" + listener.Addr().String() + Resource,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 2 * time.Second},
	}

	ctx, cancel := context.WithCancel(ctx)
	t.running.Go(func() { _ = server.Serve(listener) })
	fmt.Fprintf(config.Out, "Sending %d requests a second to %s\n\n", config.Rate, t.url)
	err = t.report(ctx, config)
	cancel()
	err = errors.Join(err, server.Close())
	t.running.Wait()
	t.client.CloseIdleConnections()
	return err
}

type traffic struct {
	url     string
	client  *http.Client
	running sync.WaitGroup

	passed, blocked, failed atomic.Int64
}

// report sends a second's requests at an even pace, prints their fate, and repeats.
func (t *traffic) report(ctx context.Context, config Config) error {
	start := time.Now().Truncate(time.Second).Add(time.Second) // as the windows are aligned
	gap := time.Second / time.Duration(config.Rate)
	for second := 1; config.Seconds == 0 || second <= config.Seconds; second++ {
		for i := range config.Rate {
			if !sleepUntil(ctx, start.Add(gap/4+time.Duration(i)*gap)) {
				return nil
			}
			t.running.Go(func() { t.send(ctx) })
		}
		if start = start.Add(time.Second); !sleepUntil(ctx, start) {
			return nil
		}
		fmt.Fprintln(config.Out, start.Format(time.TimeOnly), figures(t.passed.Swap(0), t.blocked.Swap(0), t.failed.Swap(0)))
		if err := config.EachSecond(second); err != nil {
			return err
		}
		if time.Since(start) > time.Second { // the machine slept
			start = time.Now().Truncate(time.Second)
		}
	}
	return nil
}

func sleepUntil(ctx context.Context, at time.Time) bool {
	select {
	case <-time.After(time.Until(at)):
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *traffic) send(ctx context.Context) {
	count := &t.failed
	defer func() { count.Add(1) }()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.url, nil)
	if err != nil {
		return
	}
	response, err := t.client.Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	switch response.StatusCode {
	case http.StatusOK:
		count = &t.passed
	case http.StatusTooManyRequests:
		count = &t.blocked
	}
}

func figures(passed, blocked, failed int64) string {
	const width = 20
	filled := int(passed * width / max(1, passed+blocked+failed))
	line := fmt.Sprintf(" passed %4d  blocked %4d  %s%s", passed, blocked, strings.Repeat("#", filled), strings.Repeat(".", width-filled))
	if failed > 0 {
		line += fmt.Sprintf("  no answer %d", failed)
	}
	return line
}
