package bench

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// BenchmarkNacosLag reports how long after a bare client has 100 rules Sluice
// enforces them. Nacos notifies on a timer of its own, which swamps the difference
// in BenchmarkAckToEnforcement; here both follow the same writes.
func BenchmarkNacosLag(b *testing.B) {
	key := nacosKey(b)
	failOn(b, key.put(hundredRules(0)))
	bare, enforced := make(chan time.Time, 1), make(chan time.Time, 1)
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	go key.follow(ctx, func([]byte) { bare <- time.Now() })

	src, err := datasource.Open(ctx, key.url)
	failOn(b, err)
	binding, err := datasource.Bind(ctx, engineWith(b, core.Rules{}), src, datasource.Optional(),
		datasource.WithCopyDir(b.TempDir()), datasource.WithLogger(slog.New(slog.DiscardHandler)),
		datasource.OnEvent(func(e datasource.Event) {
			if e.Type == datasource.Applied {
				enforced <- e.Status.AppliedAt
			}
		}))
	failOn(b, err)
	defer binding.Close()
	<-bare
	<-enforced

	var lags []time.Duration
	for b.Loop() {
		for range 31 {
			// The SDK's throttle spans both clients, so leave it room.
			time.Sleep(1200 * time.Millisecond)
			failOn(b, key.put(hundredRules(len(lags)+1)))
			lags = append(lags, (<-enforced).Sub(<-bare))
		}
	}
	slices.Sort(lags)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(lags[len(lags)/2].Seconds()*1000, "median-ms")
}
