package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"

	_ "github.com/sluice/sluice/datasource/apollo"
	_ "github.com/sluice/sluice/datasource/k8s"
	_ "github.com/sluice/sluice/datasource/redis"
	_ "github.com/sluice/sluice/datasource/zookeeper"
	"github.com/sluice/sluice/internal/testserver"
)

// BenchmarkMoreStores is BenchmarkAckToEnforcement for the other stores that
// announce changes. ZooKeeper and Kubernetes need SLUICE_TEST_HEAVY=1.
func BenchmarkMoreStores(b *testing.B) {
	for _, store := range []struct {
		name string
		key  func(*testing.B) publishedKey
	}{{"redis", redisKey}, {"zookeeper", zooKeeperKey}, {"k8s", kubernetesKey}, {"apollo", apolloKey}} {
		b.Run(store.name, func(b *testing.B) { timePublishing(b, store.key(b)) })
	}
}

// The bare client takes the message for the document, as Java does, and reads nothing.
func redisKey(b *testing.B) publishedKey {
	addr := testserver.Redis(b).Addr
	client := redis.NewClient(&redis.Options{Addr: addr})
	b.Cleanup(func() { _ = client.Close() })
	return publishedKey{
		url: "redis://" + addr + "/rules",
		put: func(data []byte) error {
			_, err := client.TxPipelined(b.Context(), func(tx redis.Pipeliner) error {
				tx.Set(b.Context(), "rules", data, 0)
				tx.Publish(b.Context(), "rules", data)
				return nil
			})
			return err
		},
		follow: func(ctx context.Context, got func([]byte)) {
			subscription := client.Subscribe(ctx, "rules")
			context.AfterFunc(ctx, func() { _ = subscription.Close() })
			for message := range subscription.Channel() {
				got([]byte(message.Payload))
			}
		},
	}
}

func zooKeeperKey(b *testing.B) publishedKey {
	addr := testserver.ZooKeeper(b).Addr
	connect := func() *zk.Conn {
		conn, _, err := zk.Connect([]string{addr}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
		failOn(b, err)
		b.Cleanup(conn.Close)
		return conn
	}
	writer, reader := connect(), connect()
	_, err := writer.Create("/rules", nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	failOn(b, err)
	return publishedKey{
		url: "zookeeper://" + addr + "/rules",
		put: func(data []byte) error {
			_, err := writer.Set("/rules", data, -1)
			return err
		},
		follow: func(ctx context.Context, got func([]byte)) {
			for ctx.Err() == nil {
				data, _, fired, err := reader.GetW("/rules")
				if err != nil {
					return
				}
				got(data)
				select {
				case <-fired:
				case <-ctx.Done():
				}
			}
		},
	}
}

// getJSON calls read with a decoder of the reply to a GET, and reports whether that was a 200.
func getJSON(ctx context.Context, client *http.Client, url, token string, read func(*json.Decoder)) bool {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	read(json.NewDecoder(resp.Body))
	return resp.StatusCode == http.StatusOK
}

func kubernetesKey(b *testing.B) publishedKey {
	const configMaps = "/api/v1/namespaces/default/configmaps"
	server := testserver.Kubernetes(b)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: server.TLS.ClientConfig()}}
	return publishedKey{
		url: fmt.Sprintf("k8s://%s/default/rules/flow?token=%s&tls-ca=%s", server.Addr, server.Token, url.PathEscape(server.TLS.CAFile)),
		put: func(data []byte) error {
			_, err := server.CallKubernetes(http.MethodPatch, configMaps+"/rules?fieldManager=bench",
				fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: rules}, data: {flow: %q}}", data))
			return err
		},
		follow: func(ctx context.Context, got func([]byte)) {
			watch := server.URL() + configMaps + "?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Drules"
			getJSON(ctx, client, watch, server.Token, func(events *json.Decoder) {
				var event struct {
					Object struct{ Data struct{ Flow string } }
				}
				for events.Decode(&event) == nil {
					got([]byte(event.Object.Data.Flow))
				}
			})
		},
	}
}

// This runs on a stand-in, unless SLUICE_TEST_APOLLO names a real Apollo.
func apolloKey(b *testing.B) publishedKey {
	server := testserver.Apollo(b)
	return publishedKey{
		url: "apollo://" + server.Addr + "/orders/application/flow",
		put: func(data []byte) error {
			return server.ReleaseInApollo(testserver.ApolloRelease{App: "orders", Values: map[string]string{"flow": string(data)}})
		},
		follow: func(ctx context.Context, got func([]byte)) {
			known := json.RawMessage(`[{"namespaceName":"application","notificationId":-1}]`)
			for getJSON(ctx, http.DefaultClient, server.URL()+"/notifications/v2?appId=orders&cluster=default&notifications="+url.QueryEscape(string(known)), "",
				func(reply *json.Decoder) { _ = reply.Decode(&known) }) {
				getJSON(ctx, http.DefaultClient, server.URL()+"/configs/orders/default/application", "", func(reply *json.Decoder) {
					var release struct{ Configurations struct{ Flow string } }
					if reply.Decode(&release) == nil {
						got([]byte(release.Configurations.Flow))
					}
				})
			}
		},
	}
}
