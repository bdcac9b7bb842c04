package bench

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/testserver"
)

const envoyRules = `domain: shop
descriptors:
  - {key: ample, rate_limit: {unit: minute, requests_per_unit: 1000000000}}
  - {key: tight, rate_limit: {unit: minute, requests_per_unit: 100}}
`

// BenchmarkEnvoyService puts "sluice ratelimit-server" and envoyproxy/ratelimit under
// one load, on one Redis. The peer takes part if SLUICE_BENCH_RATELIMIT names its
// binary: as it comes, and with its cache of spent keys and its pipelining. A case such
// as 4x32 has 4 connections with 32 requests in flight on each, as from 4 Envoy workers.
func BenchmarkEnvoyService(b *testing.B) {
	file, redis := filepath.Join(b.TempDir(), "rules.yaml"), testserver.Redis(b)
	if err := os.WriteFile(file, []byte(envoyRules), 0o600); err != nil {
		b.Fatal(err)
	}
	type server struct{ name, addr string }
	// With a long timeout, every verdict comes from Redis or a lease, as the peer's does.
	servers := []server{{"sluice", testserver.RateLimitServers(b, "..", 1,
		"--redis", "redis://"+redis.Addr, "--namespace", "bench", "--rules", file, "--redis-timeout", "10s")[0].Addr}}
	if binary := os.Getenv("SLUICE_BENCH_RATELIMIT"); binary != "" {
		const cache, pipeline = "LOCAL_CACHE_SIZE_IN_BYTES=10000000", "REDIS_PIPELINE_WINDOW=150us"
		peer := func(name string, settings ...string) server {
			return server{name, testserver.EnvoyRateLimit(b, binary, envoyRules, redis, append(settings, "CACHE_KEY_PREFIX="+name)...).Addr}
		}
		servers = append(servers, peer("ratelimit"), peer("ratelimit-pipelined", cache, pipeline),
			peer("ratelimit-one-pipeline", cache, pipeline, "REDIS_POOL_SIZE=1"))
	}

	for _, load := range []*envoyLoad{
		{name: "busy-keys", conns: 4, depth: 32, key: "ample", values: 16},
		{name: "spent-keys", conns: 4, depth: 32, key: "tight", values: 16},
		{name: "distinct-keys", conns: 4, depth: 32, key: "tight", values: 1 << 40},
		{name: "busy-keys", conns: 1, depth: 1, key: "ample", values: 1},
		{name: "distinct-keys", conns: 1, depth: 1, key: "tight", values: 1 << 40},
	} {
		load.next.Store(uint64(load.conns) << 32) // so that no two loads have the same distinct keys
		for _, server := range servers {
			b.Run(fmt.Sprintf("%s-%dx%d/%s", load.name, load.conns, load.depth, server.name), func(b *testing.B) {
				load.run(b, server.addr, 30*load.conns*load.depth) // for leases to fit the demand
				b.ResetTimer()
				waits, passed := load.run(b, server.addr, b.N)
				b.StopTimer()
				if spent := load.name == "spent-keys"; !spent && passed != b.N || spent && passed > 3200 {
					b.Errorf("%d of %d passed", passed, b.N)
				}
				slices.Sort(waits)
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
				b.ReportMetric(float64(waits[len(waits)*99/100])/float64(time.Microsecond), "p99-µs")
			})
		}
	}
}

// An envoyLoad sends a new request for each reply. It writes HTTP/2 frames itself,
// since a gRPC client would take as much of the machine as the server.
type envoyLoad struct {
	name, key    string
	conns, depth int
	values       uint64
	next         atomic.Uint64
}

// run makes n requests, and returns how long each took.
func (l *envoyLoad) run(b *testing.B, addr string, n int) (waits []time.Duration, passed int) {
	b.Helper()
	var (
		clients errgroup.Group
		ok      atomic.Int64
	)
	waits = make([]time.Duration, n)
	for i := range l.conns {
		clients.Go(func() error { return l.runConn(addr, waits[i*n/l.conns:(i+1)*n/l.conns], &ok) })
	}
	if err := clients.Wait(); err != nil {
		b.Fatal(err)
	}
	return waits, int(ok.Load())
}

func (l *envoyLoad) runConn(addr string, waits []time.Duration, passed *atomic.Int64) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(5 * time.Minute)); err != nil {
		return err
	}
	var (
		in, out = bufio.NewReaderSize(conn, 64<<10), bufio.NewWriterSize(conn, 64<<10)
		frames  = http2.NewFramer(out, in) // a failed write shows at the next Flush
		block   bytes.Buffer
		headers = hpack.NewEncoder(&block)
		start   = time.Now()
	)
	_, _ = io.WriteString(out, http2.ClientPreface)
	_ = frames.WriteSettings()
	_ = frames.WriteWindowUpdate(0, 1<<30)
	for sent, answered := 0, 0; answered < len(waits); {
		for ; sent < min(answered+l.depth, len(waits)); sent++ {
			block.Reset()
			for _, h := range [...][2]string{
				{":method", "POST"}, {":scheme", "http"}, {":path", "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"},
				{":authority", "ratelimit"}, {"te", "trailers"}, {"content-type", "application/grpc"}, {"grpc-timeout", "20000m"},
			} {
				_ = headers.WriteField(hpack.HeaderField{Name: h[0], Value: h[1]})
			}
			stream := uint32(2*sent + 1)
			_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true})
			_ = frames.WriteData(stream, true, l.request())
			waits[sent] = time.Since(start)
		}
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		frame, err := frames.ReadFrame()
		switch f := frame.(type) {
		case nil:
			return err
		case *http2.DataFrame:
			if data := f.Data(); len(data) > 6 && data[6] == 1 { // after gRPC's prefix, the overall code OK
				passed.Add(1)
			}
		case *http2.HeadersFrame:
			if f.StreamEnded() {
				waits[f.StreamID/2] = time.Since(start) - waits[f.StreamID/2]
				answered++
			}
		case *http2.SettingsFrame:
			if !f.IsAck() {
				_ = frames.WriteSettingsAck()
			}
		case *http2.PingFrame:
			_ = frames.WritePing(true, f.Data)
		case *http2.GoAwayFrame, *http2.RSTStreamFrame:
			return fmt.Errorf("the server sent %v", f)
		}
	}
	return nil
}

// request returns a gRPC message with one descriptor of one entry.
func (l *envoyLoad) request() []byte {
	field := func(b []byte, id protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(b, id, protowire.BytesType), content)
	}
	var room [4][64]byte
	entry := field(field(room[0][:0], 1, []byte(l.key)), 2, strconv.AppendUint(room[1][:0], l.next.Add(1)%l.values, 10))
	message := field(field(room[2][:0], 1, []byte("shop")), 2, field(room[3][:0], 1, entry))
	return append(binary.BigEndian.AppendUint32(make([]byte, 1, 64), uint32(len(message))), message...)
}
