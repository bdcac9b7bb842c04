package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/hashicorp/consul/api"
	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/clients/nacos_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/common/http_agent"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/consul"
	_ "github.com/sluice/sluice/datasource/etcd"
	_ "github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/testserver"
)

// A publishedKey is one document in a running store.
type publishedKey struct {
	url string
	put func(data []byte) error // returns on the store's acknowledgement
	// follow is the store's bare client. It calls got with each version until ctx ends.
	follow func(ctx context.Context, got func(data []byte))
}

// BenchmarkAckToEnforcement reports the median time from a store's acknowledgement
// of 100 rules until Sluice enforces them, and until the store's bare client has
// their text. A store may notify before it acknowledges, so a time can be negative.
func BenchmarkAckToEnforcement(b *testing.B) {
	for _, store := range []struct {
		name string
		key  func(*testing.B) publishedKey
	}{{"etcd", etcdKey}, {"consul", consulKey}, {"nacos", nacosKey}, {"file", fileKey}} {
		b.Run(store.name, func(b *testing.B) { timePublishing(b, store.key(b)) })
	}
}

func timePublishing(b *testing.B, key publishedKey) {
	b.Run("sluice", func(b *testing.B) {
		failOn(b, key.put(hundredRules(0)))
		engine := engineWith(b, core.Rules{})
		arrivals := make(chan arrival, 16)
		src, err := datasource.Open(b.Context(), key.url)
		failOn(b, err)
		binding, err := datasource.Bind(b.Context(), engine, src,
			datasource.WithCopyDir(b.TempDir()), datasource.WithLogger(slog.New(slog.DiscardHandler)),
			datasource.OnEvent(func(e datasource.Event) {
				if e.Type == datasource.Applied {
					arrivals <- arrival{e.Status.AppliedAt, e.Status.Digest}
				}
			}))
		failOn(b, err)
		defer binding.Close()
		reportMedianDelay(b, key, arrivals)
	})
	b.Run("bare-client", func(b *testing.B) {
		failOn(b, key.put(hundredRules(0)))
		ctx, stop := context.WithCancel(b.Context())
		arrivals, done := make(chan arrival, 256), make(chan struct{})
		go func() {
			defer close(done)
			key.follow(ctx, func(data []byte) { arrivals <- arrival{time.Now(), datasource.Document{Data: data}.Digest()} })
		}()
		defer func() { stop(); <-done }()
		reportMedianDelay(b, key, arrivals)
	})
}

type arrival struct {
	at     time.Time
	digest string
}

func reportMedianDelay(b *testing.B, key publishedKey, arrivals <-chan arrival) {
	const writes = 21
	var delays []time.Duration
	for b.Loop() {
		for range writes {
			data := hundredRules(len(delays) + 1)
			digest := datasource.Document{Data: data}.Digest()
			time.Sleep(time.Second)
			failOn(b, key.put(data))
			acknowledged := time.Now()
			var got arrival
			for got.digest != digest {
				select {
				case got = <-arrivals:
				case <-time.After(time.Minute):
					b.Fatal("the change never arrived")
				}
			}
			delays = append(delays, got.at.Sub(acknowledged))
		}
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "median-ms")
}

// hundredRules is a document as the Sentinel Dashboard writes it, with every limit changed.
func hundredRules(version int) []byte {
	rules := make([][]byte, 100)
	for i := range rules {
		rules[i] = fmt.Appendf(nil, `{"app":"orders","clusterMode":false,"controlBehavior":0,"count":%d.0,"grade":1,`+
			`"id":%d,"limitApp":"default","resource":"/api/orders/%[2]d","strategy":0}`, 100+version, i)
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(rules, []byte(",")))
}

func failOn(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func etcdKey(b *testing.B) publishedKey {
	addr := testserver.Etcd(b).Addr
	connect := func() *clientv3.Client {
		client, err := clientv3.NewFromURL(addr)
		failOn(b, err)
		b.Cleanup(func() { _ = client.Close() })
		return client
	}
	writer, reader := connect(), connect()
	return publishedKey{
		url: "etcd://" + addr + "/rules",
		put: func(data []byte) error {
			_, err := writer.Put(b.Context(), "rules", string(data))
			return err
		},
		follow: func(ctx context.Context, got func([]byte)) {
			for reply := range reader.Watch(ctx, "rules") {
				for _, event := range reply.Events {
					got(event.Kv.Value)
				}
			}
		},
	}
}

func consulKey(b *testing.B) publishedKey {
	addr := testserver.Consul(b).Addr
	connect := func() *api.KV {
		client, err := api.NewClient(&api.Config{Address: addr})
		failOn(b, err)
		return client.KV()
	}
	writer, reader := connect(), connect()
	return publishedKey{
		url: "consul://" + addr + "/rules",
		put: func(data []byte) error {
			_, err := writer.Put(&api.KVPair{Key: "rules", Value: data}, nil)
			return err
		},
		follow: func(ctx context.Context, got func([]byte)) {
			for query := new(api.QueryOptions).WithContext(ctx); ; {
				pair, meta, err := reader.Get("rules", query)
				if err != nil {
					return
				}
				got(pair.Value)
				query.WaitIndex = meta.LastIndex
			}
		},
	}
}

func nacosKey(b *testing.B) publishedKey {
	addr := netip.MustParseAddrPort(testserver.Nacos(b).Addr)
	connect := func() *config_client.ConfigClient {
		settings := &nacos_client.NacosClient{}
		failOn(b, errors.Join(
			settings.SetClientConfig(constant.ClientConfig{CacheDir: b.TempDir(), LogDir: b.TempDir(), NotLoadCacheAtStart: true}),
			settings.SetServerConfig([]constant.ServerConfig{{IpAddr: addr.Addr().String(), Port: uint64(addr.Port())}}),
			settings.SetHttpAgent(&http_agent.HttpAgent{})))
		client, err := config_client.NewConfigClient(settings)
		failOn(b, err)
		b.Cleanup(client.CloseClient)
		return client
	}
	writer, reader := connect(), connect()
	key := vo.ConfigParam{DataId: "rules", Group: constant.DEFAULT_GROUP}
	return publishedKey{
		url: fmt.Sprintf("nacos://%s/rules", addr),
		put: func(data []byte) error {
			_, err := writer.PublishConfig(vo.ConfigParam{DataId: key.DataId, Group: key.Group, Content: string(data)})
			return err
		},
		follow: func(ctx context.Context, got func([]byte)) {
			listener := key
			listener.OnChange = func(_, _, _, data string) { got([]byte(data)) }
			if err := reader.ListenConfig(listener); err != nil {
				b.Error(err)
			}
			<-ctx.Done()
			_ = reader.CancelListenConfig(key)
		},
	}
}

func fileKey(b *testing.B) publishedKey {
	path := filepath.Join(b.TempDir(), "rules.json")
	return publishedKey{
		url: path,
		put: func(data []byte) error { return os.WriteFile(path, data, 0o600) },
		follow: func(ctx context.Context, got func([]byte)) {
			watcher, err := fsnotify.NewWatcher()
			if err != nil {
				b.Error(err)
				return
			}
			context.AfterFunc(ctx, func() { _ = watcher.Close() })
			if err := watcher.Add(path); err != nil {
				b.Error(err)
			}
			for range watcher.Events {
				data, _ := os.ReadFile(path) // a failed read is no arrival
				got(data)
			}
		},
	}
}
