package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/fleettest"
)

// instanceVariable holds the settings that make the test binary an instance.
const instanceVariable = "SLUICE_TEST_INSTANCE"

type settings struct {
	URL, Namespace string
	StateDir       string
	Timeout        time.Duration
	Index, Size    int
}

// An order is a load on one rule. An instance runs a list of them together.
type order struct {
	FlowID, Limit int64
	Load          fleettest.Load
	Calls         *calls // if set, the order is for these instead
}

type report struct {
	Records    []fleettest.Record
	RoundTrips int64
	Passed     int64 // of the orders for calls
}

func TestMain(m *testing.M) {
	logging.Disable()
	if text := os.Getenv(instanceVariable); text != "" {
		if err := serve(text); !errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, "instance:", err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// redisClock is the clock of a Redis on this machine.
func redisClock() time.Duration { return time.Duration(time.Now().UnixNano()) }

// serve is an instance's life: it reports on orders until its input ends.
func serve(text string) error {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	ctx := context.Background()
	c, err := cluster.OpenWith(ctx, s.URL, s.Namespace, cluster.Options{Timeout: s.Timeout, StateDir: s.StateDir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	engine := core.New(core.WithCluster(c), core.WithLogger(slog.New(slog.DiscardHandler)))
	defer engine.Close()

	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var orders []order
		if err := in.Decode(&orders); err != nil {
			return err
		}
		if len(orders) == 1 && orders[0].Calls != nil {
			passed, err := orders[0].Calls.make(engine)
			if err = errors.Join(err, out.Encode(report{Passed: passed})); err != nil {
				return err
			}
			continue
		}
		for deadline := time.Now().Add(30 * time.Second); !c.Health().Connected || c.Health().FleetSize != s.Size; {
			if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
				return fmt.Errorf("no fleet of %d: %+v", s.Size, c.Health())
			}
		}
		r := report{Records: make([]fleettest.Record, len(orders)), RoundTrips: c.Health().RoundTrips}
		var drivers sync.WaitGroup
		for i, o := range orders {
			drivers.Go(func() {
				b := c.Flow(core.FlowRule{Count: float64(o.Limit), Cluster: core.ClusterConfig{FlowID: o.FlowID, Global: true}})
				defer b.Release()
				r.Records[i] = o.Load.Drive(ctx, s.Index, redisClock, b)
			})
		}
		drivers.Wait()
		r.RoundTrips = c.Health().RoundTrips - r.RoundTrips
		if err := out.Encode(r); err != nil {
			return err
		}
	}
}

// A fleet is the processes of one namespace.
type fleet struct {
	t        *testing.T
	orders   []*json.Encoder
	report   []*json.Decoder
	settings settings
	stops    []func(kill bool)
}

var lastID atomic.Int64

// patient is a timeout that keeps a busy machine from looking like an outage.
const patient = 2 * time.Second

func startFleet(t *testing.T, url string, size int, timeout time.Duration) *fleet {
	f := &fleet{t: t, settings: settings{URL: url, Namespace: fmt.Sprint("fleet-", lastID.Add(1)), StateDir: t.TempDir(), Timeout: timeout, Size: size}}
	t.Cleanup(f.stop)
	f.start()
	return f
}

func (f *fleet) start() {
	t, s := f.t, f.settings
	for s.Index = range s.Size {
		text, err := json.Marshal(s)
		require.NoError(t, err)
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), instanceVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
		cmd.Stderr = os.Stderr
		in, err := cmd.StdinPipe()
		require.NoError(t, err)
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		f.orders, f.report = append(f.orders, json.NewEncoder(in)), append(f.report, json.NewDecoder(out))
		f.stops = append(f.stops, func(kill bool) {
			switch {
			case cmd.ProcessState != nil:
			case kill:
				require.NoError(t, cmd.Process.Kill())
				require.Error(t, cmd.Wait())
			default:
				require.NoError(t, errors.Join(in.Close(), out.Close(), cmd.Wait()))
			}
		})
	}
}

func (f *fleet) stop() {
	for _, stop := range f.stops {
		stop(false)
	}
	f.orders, f.report, f.stops = nil, nil, nil
}

// begin waits for the instances to know of each other, then starts a pattern
// on a fresh rule for each limit. The function it returns waits for the end.
func (f *fleet) begin(pattern fleettest.Pattern, length time.Duration, limits ...int64) (start time.Duration, end func() (runs []fleettest.Run, roundTrips int64)) {
	f.send(nil)
	f.collect(nil)

	const bucket = 100 * time.Millisecond
	start = redisClock().Truncate(bucket) + 3*bucket
	orders := make([]order, len(limits))
	for i, limit := range limits {
		id := lastID.Add(1)
		load := fleettest.Load{Start: start, End: start + length, Instances: len(f.orders), Bucket: bucket, Seed: uint64(id)}
		orders[i] = order{FlowID: id, Limit: limit, Load: pattern.Shape(load, limit)}
	}
	f.send(orders)
	return start, func() ([]fleettest.Run, int64) { return f.collect(orders) }
}

func (f *fleet) send(orders []order) {
	for _, out := range f.orders {
		require.NoError(f.t, out.Encode(orders))
	}
}

func (f *fleet) collect(orders []order) (runs []fleettest.Run, roundTrips int64) {
	for _, o := range orders {
		runs = append(runs, fleettest.Run{Load: o.Load, Limit: o.Limit})
	}
	for _, in := range f.report {
		var r report
		require.NoError(f.t, in.Decode(&r))
		roundTrips += r.RoundTrips
		for i, record := range r.Records {
			runs[i].Records = append(runs[i].Records, record)
		}
	}
	return runs, roundTrips
}

// How long the machine may hold up the load.
const (
	calm     = 8 * time.Millisecond   // for a miss in timing to be the code's fault
	hopeless = 100 * time.Millisecond // for another try to be worth making
)

// stallOf goes by the last and heaviest load, which looks at the clock most often.
func stallOf(runs []fleettest.Run) time.Duration { return runs[len(runs)-1].Fleet().Stall }

// judgeService gives an attempt three tries at the bounds that depend on timing.
// Limits are not among them: an attempt checks those itself, every time. A stall
// in Redis or a proxy can't be seen from an instance, so only a miss in every try,
// each of them calm, is the code's fault. Else the timing is left to the simulation.
func judgeService(t *testing.T, attempt func() (runs []fleettest.Run, missed error)) {
	t.Helper()
	var misses error
	var worst time.Duration
	for try := 0; try < 3 && worst <= hopeless; try++ {
		runs, missed := attempt()
		if missed == nil {
			return
		}
		t.Logf("with stalls of up to %v: %v", stallOf(runs), missed)
		misses, worst = errors.Join(misses, missed), max(worst, stallOf(runs))
	}
	if worst > calm {
		t.Skip("the machine is too busy to judge timing")
	}
	t.Fatal(misses)
}

// requireSharedLimit checks what holds even if a stall passed for an outage.
func requireSharedLimit(t *testing.T, run fleettest.Run, multiple int64) {
	t.Helper()
	require.LessOrEqual(t, run.Fleet().Shared().Fullest(run.Start, run.End, time.Second, run.Bucket), multiple*run.Limit)
}
