package bench

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/testserver"
)

// The flow IDs of BenchmarkTokenServer's limits.
const (
	ampleLimit = iota + 1
	tightLimit
)

// The statuses of a reply that are verdicts.
const (
	statusOK = iota
	statusBlocked
)

// A statusCounts has the number of replies with each status.
type statusCounts [256]int

// BenchmarkTokenServer puts "sluice token-server" and Java Sentinel's token
// server under one load. A case such as 4x64 has 4 connections with 64 requests
// in flight on each, as from 4 Java processes of 64 busy threads.
func BenchmarkTokenServer(b *testing.B) {
	limits := []float64{plenty, 1000}
	var rules []string
	for i, limit := range limits {
		rules = append(rules, fmt.Sprintf(`{"resource": "r%[1]d", "count": %.0[2]f, "clusterMode": true,
			"clusterConfig": {"flowId": %[1]d, "thresholdType": 1}}`, i+1, limit))
	}
	flow := strings.Join(rules, ",")
	hot := strings.ReplaceAll(flow, `"count"`, `"paramIdx": 0, "count"`)
	file := filepath.Join(b.TempDir(), "rules.json")
	if err := os.WriteFile(file, fmt.Appendf(nil, `{"flow": [%s], "param-flow": [%s]}`, flow, hot), 0o600); err != nil {
		b.Fatal(err)
	}
	servers := []struct{ name, addr string }{
		{"sluice", testserver.TokenServers(b, "..", 1,
			"--redis", "redis://"+testserver.Redis(b).Addr, "--namespace", "bench", "--rules", file)[0].Addr},
		{"java-sentinel", testserver.JavaTokenServer(b, "bench", limits...).Addr},
	}

	for _, load := range []tokenLoad{
		{name: "pass", conns: 4, depth: 64, flowID: ampleLimit},
		{name: "refuse", conns: 4, depth: 64, flowID: tightLimit},
		{name: "pass", conns: 16, depth: 8, flowID: ampleLimit},
		{name: "pass", conns: 64, depth: 1, flowID: ampleLimit},
		{name: "pass", conns: 1, depth: 1, flowID: ampleLimit},
		{name: "64-values", conns: 4, depth: 64, flowID: ampleLimit, values: 64},
		{name: "1024-values", conns: 4, depth: 64, flowID: ampleLimit, values: 1024},
		{name: "distinct-values", conns: 4, depth: 64, flowID: ampleLimit, values: 1 << 30},
	} {
		for _, server := range servers {
			warm := false
			b.Run(fmt.Sprintf("%s-%dx%d/%s", load.name, load.conns, load.depth, server.name), func(b *testing.B) {
				// Time for the JIT compiler, and for leases to fit the demand.
				for start := time.Now(); !warm; warm = time.Since(start) > 3*time.Second {
					load.run(b, server.addr, 20_000)
				}
				b.ResetTimer()
				waits, statuses := load.run(b, server.addr, b.N)
				b.StopTimer()

				if load.flowID == ampleLimit && statuses[statusBlocked] > 0 || load.flowID == tightLimit && statuses[statusOK] > 2000+b.N/10 {
					b.Errorf("%d passed and %d were blocked", statuses[statusOK], statuses[statusBlocked])
				}
				verdicts := statuses[statusOK] + statuses[statusBlocked] // FAIL is no answer
				slices.Sort(waits)
				b.ReportMetric(float64(verdicts)/b.Elapsed().Seconds(), "verdicts/s")
				b.ReportMetric(100*float64(b.N-verdicts)/float64(b.N), "failed-%")
				b.ReportMetric(float64(waits[len(waits)*99/100])/float64(time.Microsecond), "p99-µs")
			})
		}
	}
}

// A tokenLoad sends a new request for each reply.
type tokenLoad struct {
	name         string
	conns, depth int
	flowID       uint64
	values       uint64 // distinct hot values; 0 for flow requests
}

// run makes n requests, and returns how long each took.
func (l tokenLoad) run(b *testing.B, addr string, n int) (waits []time.Duration, statuses statusCounts) {
	b.Helper()
	var clients errgroup.Group
	waits = make([]time.Duration, n)
	counts := make([]statusCounts, l.conns)
	for i := range l.conns {
		clients.Go(func() error { return l.runConn(addr, waits[i*n/l.conns:(i+1)*n/l.conns], &counts[i]) })
	}
	if err := clients.Wait(); err != nil {
		b.Fatal(err)
	}
	for i := range counts {
		for status, count := range counts[i] {
			statuses[status] += count
		}
	}
	return waits, statuses
}

func (l tokenLoad) runConn(addr string, waits []time.Duration, statuses *statusCounts) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(5 * time.Minute)); err != nil {
		return err
	}

	var (
		in    = bufio.NewReader(conn)
		out   []byte
		reply [16]byte
		start = time.Now()
		value = uint64(start.UnixNano())
	)
	for sent, answered := 0, 0; answered < len(waits); {
		out = out[:0]
		for now := time.Since(start); sent < len(waits) && sent-answered < l.depth; sent++ {
			value = value*6364136223846793005 + 1
			waits[sent], out = now, l.appendRequest(out, uint32(sent), value>>32)
		}
		if len(out) > 0 {
			if _, err := conn.Write(out); err != nil {
				return err
			}
		}
		if _, err := in.Peek(len(reply)); err != nil {
			return err
		}
		for now := time.Since(start); in.Buffered() >= len(reply); answered++ {
			_, _ = io.ReadFull(in, reply[:]) // it is in the buffer
			xid := binary.BigEndian.Uint32(reply[2:])
			waits[xid] = now - waits[xid]
			statuses[reply[7]]++
		}
	}
	return nil
}

func (l tokenLoad) appendRequest(out []byte, xid uint32, random uint64) []byte {
	be, at := binary.BigEndian, len(out)
	out = be.AppendUint32(append(out, 0, 0), xid)
	if l.values == 0 {
		out = append(be.AppendUint32(be.AppendUint64(append(out, 1), l.flowID), 1), 0)
	} else {
		var digits [20]byte
		text := strconv.AppendUint(digits[:0], random%l.values, 10)
		out = be.AppendUint32(be.AppendUint32(be.AppendUint64(append(out, 2), l.flowID), 1), 1)
		out = append(be.AppendUint32(append(out, 7), uint32(len(text))), text...)
	}
	be.PutUint16(out[at:], uint16(len(out)-at-2))
	return out
}
