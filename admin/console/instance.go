package console

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/admin/internal/remote"
	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/internal/pause"
)

const (
	answerTimeout = 5 * time.Second
	maxAnswer     = 64 << 20 // bytes; the status of 50,000 rules takes a quarter of it

	// Each instance is read every second. A large fleet is read less often, so
	// that the console decodes no more answers a second than these.
	trafficsPerSecond = 100
	statusesPerSecond = 40
)

var errNoAnswerYet = errors.New("it has not answered yet")

// An instance is one process that the console reads.
type instance struct {
	address string
	status  *url.URL
	client  *http.Client
	stop    context.CancelFunc

	fleetSize atomic.Int64
	latest    atomic.Pointer[observation]
}

// An observation is what an instance last said. It does not change once stored.
// If Err is set, it holds only the address and the time.
type observation struct {
	fleet.Answer
	at       time.Time // when the status came, or since when the instance has failed
	traffic  web.Reading
	hasRates bool // from the second reading of a process on
}

// onOurClock translates a time in the status, since the instance's clock may be wrong.
func (o *observation) onOurClock(t time.Time) time.Time { return o.at.Add(t.Sub(o.Status.Time)) }

// newClient returns a client that goes straight to the instances: it uses no
// proxy, and follows no redirect. A certificate must be for serverName, even
// where the instance is called by its IP address.
func newClient(serverName string) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{ServerName: serverName}, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       answerTimeout,
	}
}

// interval returns how often to ask each instance, so that all of them together send at most
// the given number of answers a second.
func (i *instance) interval(perSecond int64) time.Duration {
	return time.Second * time.Duration(i.fleetSize.Load()) / time.Duration(perSecond)
}

// poll reads the instance until ctx ends. Each has its own goroutine, so one that
// hangs delays no other. The random start spreads the work over the interval.
func (i *instance) poll(ctx context.Context) {
	last := new(observation)
	for wait := rand.N(i.interval(trafficsPerSecond)); pause.For(ctx, wait); {
		began := time.Now()
		next, err := i.read(ctx, last)
		if err != nil {
			next = &observation{Answer: fleet.Answer{Address: i.address, Err: err}, at: began}
			if last.Err != nil {
				next.at = last.at
			}
		}
		i.latest.Store(next)
		last, wait = next, max(time.Second, i.interval(trafficsPerSecond))-time.Since(began)
	}
}

func (i *instance) read(ctx context.Context, last *observation) (*observation, error) {
	next := &observation{Answer: last.Answer, at: last.at}
	if err := fetch(ctx, i.client, i.status.JoinPath("..", "traffic"), &next.traffic); err != nil {
		return nil, err
	}
	sameProcess := last.Err == nil && next.traffic.Started == last.traffic.Started
	if seconds := float64(next.traffic.Millis-last.traffic.Millis) / 1000; sameProcess && seconds > 0 {
		next.hasRates = true
		setRates(next.traffic.Resources, last.traffic.Resources, seconds)
		setRates(next.traffic.Routes, last.traffic.Routes, seconds)
	}
	if sameProcess && time.Since(last.at) < i.interval(statusesPerSecond) {
		return next, nil
	}

	next.Answer = fleet.Answer{Address: i.address}
	if err := fetch(ctx, i.client, i.status, &next.Status); err != nil {
		return nil, err
	}
	if next.Status.Version != admin.StatusVersion {
		return nil, fmt.Errorf("its status is of version %d, and this console reads version %d", next.Status.Version, admin.StatusVersion)
	}
	next.at = time.Now()
	return next, nil
}

func fetch[T any](ctx context.Context, client *http.Client, address *url.URL, into *T) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := remote.Do(client, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	if err := json.UnmarshalRead(io.LimitReader(response.Body, maxAnswer), into); err != nil {
		return fmt.Errorf("its answer is cut off, or is not from Sluice: %w", err)
	}
	return nil
}

type rowKey struct{ entrance, name string }

func keyOf(row *web.Row) rowKey { return rowKey{row.Entrance, row.Name} }

// setRates sets each row's rates: how much its totals have grown per second since the earlier rows.
func setRates(rows, earlier []web.Row, seconds float64) {
	before := make(map[rowKey]*web.Counts, len(earlier))
	for i := range earlier {
		before[keyOf(&earlier[i])] = &earlier[i].Counts
	}
	rates := make([]web.Counts, len(rows))
	for i := range rows {
		growth := rows[i].Counts
		if counts := before[keyOf(&rows[i])]; counts != nil {
			growth = growth.Since(*counts)
		}
		rates[i].Add(growth, 1/seconds)
		rows[i].Rate = &rates[i]
	}
}
