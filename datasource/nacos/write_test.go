package nacos_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/testserver"
)

var described = testserver.NacosMetadata{Desc: "订单 limits & more", ConfigTags: "orders,prod", AppName: "orders", Type: "text"}

func (c config) seedDescribed(data []byte) datasource.Document {
	c.Helper()
	c.must(c.PutWith(data, described))
	return c.awaitStored(c.direct(), data)
}

func (c config) wantMetadata(want testserver.NacosMetadata) {
	c.Helper()
	got, err := c.Metadata()
	c.must(err)
	tags := strings.Split(got.ConfigTags, ",")
	slices.Sort(tags)
	if got.ConfigTags = strings.Join(tags, ","); got != want {
		c.Errorf("the metadata is %+v, want %+v", got, want)
	}
}

func (c config) publish(src *datasource.Source, data []byte, options *datasource.PublishOptions) error {
	p, err := src.Propose(c.Context(), data, "")
	if err == nil {
		_, err = src.Publish(c.Context(), p, options)
	}
	return err
}

func raise(rules *core.Rules) error {
	rules.Flow[0].Count++
	return nil
}

// withoutMainPort returns a source that reaches only the gRPC port, and so no admin API.
func (c config) withoutMainPort() *datasource.Source {
	return c.open(c.url(testserver.FreeAddr(c.T)) + c.grpcPortOf(c.Server.Addr))
}

// grpcPortOf returns the URL parameter for the gRPC port that goes with a main port.
func (c config) grpcPortOf(hostPort string) string {
	addr, err := net.ResolveTCPAddr("tcp", hostPort)
	c.must(err)
	return fmt.Sprint("&grpc-port=", addr.Port+1000)
}

func writesKeepMetadata(c config) {
	c.seedDescribed(limit(1))
	borrowed, err := nacos.New(programsClient(c.T, c.Server.Addr, ""), c.DataID, "")
	c.must(err)
	for n, src := range []*datasource.Source{c.direct(), datasource.New(borrowed)} {
		c.must(c.publish(src, limit(10*n+10), nil))
		c.wantMetadata(described)
		_, err := src.Edit(c.Context(), raise)
		c.must(err)
		c.wantMetadata(described)
	}
}

func unreadableDescriptionNeedsForce(c config) {
	doc, src := c.seedDescribed(limit(1)), c.withoutMainPort()
	c.awaitStored(src, limit(1))
	_, errEdit := src.Edit(c.Context(), raise)
	_, errWrite := src.Write(c.Context(), limit(2), doc.Revision)
	for _, err := range []error{c.publish(src, limit(2), nil), errEdit, errWrite} {
		if !errors.Is(err, datasource.ErrLosesMetadata) || !strings.Contains(err.Error(), "description") {
			c.Errorf("got %v, want ErrLosesMetadata", err)
		}
	}
	c.wantMetadata(described)

	c.must(c.publish(src, limit(2), &datasource.PublishOptions{Force: true}))
	_, err := src.Edit(c.Context(), raise, datasource.DiscardMetadata())
	c.must(err)
	c.wantMetadata(testserver.NacosMetadata{ConfigTags: described.ConfigTags, AppName: described.AppName, Type: "json"})
}

func historyHasAuthorsAndDeletions(c config) {
	src, began := c.direct(), time.Now().Add(-time.Second)
	if versions, err := src.History(c.Context(), 10); err != nil || len(versions) > 0 {
		c.Fatalf("the history of an absent config is %v, %v", versions, err)
	}
	c.must(c.publish(src, limit(1), &datasource.PublishOptions{Author: "ana"}))
	second, err := src.Edit(c.Context(), raise, datasource.WithAuthor("李"))
	c.must(err)
	edited, err := src.Read(c.Context())
	c.must(err)
	c.must(src.Delete(c.Context(), second))
	_, err = src.Write(c.Context(), limit(3), datasource.Absent, datasource.WithAuthor(strings.Repeat("c", 200)))
	c.must(err)
	c.putBeta([]byte("[]"), "192.0.2.1")

	versions, err := src.History(c.Context(), 10)
	c.must(err)
	want := []struct {
		data   []byte
		author string
	}{{limit(3), strings.Repeat("c", 128)}, {nil, ""}, {edited.Data, "李"}, {limit(1), "ana"}}
	if len(versions) != len(want) {
		c.Fatalf("the history is %+v, want %d versions", versions, len(want))
	}
	for i, v := range versions {
		if !bytes.Equal(v.Data, want[i].data) || v.Author != want[i].author || v.Time.Before(began) || v.Time.After(time.Now()) {
			c.Errorf("version %d is %q by %q at %v, want %q by %q", i, v.Data, v.Author, v.Time, want[i].data, want[i].author)
		}
	}
	if old, err := src.Version(c.Context(), second); err != nil || !bytes.Equal(old.Data, edited.Data) {
		c.Errorf("Version = %q, %v", old.Data, err)
	}
}

func historySpansPages(c config) {
	const count = 103
	for n := range count {
		c.must(c.Put(limit(n)))
	}
	src := c.direct()
	c.awaitStored(src, limit(count-1))
	versions, err := src.History(c.Context(), 2*count)
	c.must(err)
	for i, v := range versions {
		if len(versions) != count || !bytes.Equal(v.Data, limit(count-1-i)) {
			c.Fatalf("version %d of %d is %s", i, len(versions), v.Data)
		}
	}
}

// Nacos up to 2.3.1 reports success to all of them. Set SLUICE_TEST_NACOS_JAR to see that.
func oneRacingWriterWins(c config) {
	sources := []*datasource.Source{c.direct(), c.direct(), c.direct(), c.direct()}
	for round := range 5 {
		old := c.seed(limit(round))
		results := make([]error, len(sources))
		var all sync.WaitGroup
		for _, src := range sources {
			c.awaitStored(src, old.Data)
		}
		for i, src := range sources {
			all.Go(func() { _, results[i] = src.Write(c.Context(), limit(100+i), old.Revision) })
		}
		all.Wait()
		winner := slices.Index(results, nil)
		for i, err := range results {
			if winner < 0 || i != winner && !errors.Is(err, datasource.ErrConflict) {
				c.Fatalf("the writers got %v, want one success and three conflicts", results)
			}
		}
		c.awaitStored(sources[0], limit(100+winner))
	}
}

func unknownNamespaceIsRefused(c config) {
	c.Namespace = "ns-" + c.DataID
	wantError(c.T, c.publish(c.direct(), limit(1), &datasource.PublishOptions{Force: true}), "nothing was stored", "no namespace", c.Namespace)

	p, err := c.withoutMainPort().Propose(c.Context(), limit(1), "")
	if err != nil || p.Check(nil) != nil || !strings.Contains(p.Note, "namespace") {
		c.Errorf("without the admin API the proposal is %+v, %v; want a note", p, err)
	}
	c.must(c.Server.AddNacosNamespace(c.Namespace))
	c.must(c.publish(c.direct(), limit(1), nil))
}

func betaReleaseIsNamed(c config) {
	c.seed(limit(1))
	c.putBeta(limit(9), thisMachine(c.T)...)
	for _, src := range []*datasource.Source{c.direct(), c.withoutMainPort()} {
		c.awaitStored(src, limit(9))
		wantError(c.T, c.publish(src, limit(2), &datasource.PublishOptions{Force: true}), "beta release")
		_, err := src.Edit(c.Context(), raise, datasource.DiscardMetadata())
		wantError(c.T, err, "beta release")
	}
}

// putBeta publishes data for the clients at the given addresses only.
func (c config) putBeta(data []byte, ips ...string) {
	client := programsClient(c.T, c.Server.Addr, "")
	_, err := client.PublishConfig(vo.ConfigParam{DataId: c.DataID, Content: string(data), BetaIps: strings.Join(ips, ",")})
	c.must(err)
}

// thisMachine returns the addresses by which Nacos may know this client.
func thisMachine(t *testing.T) (ips []string) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for _, addr := range addrs {
		ip, _, _ := strings.Cut(addr.String(), "/")
		ips = append(ips, ip)
	}
	return ips
}

func encryptedDataIDIsRefused(c config) {
	c.DataID = "cipher-aes-" + c.DataID
	wantError(c.T, c.publish(c.direct(), limit(1), &datasource.PublishOptions{Force: true}), "nothing was stored", "cipher-")
}

func silentHostsAreSkipped(c config) {
	c.seedDescribed(limit(0))
	first, second := testserver.NewNacosProxy(c.T, c.Server.Addr), testserver.NewNacosProxy(c.T, c.Server.Addr)
	first.Freeze()
	second.Freeze()
	defer first.Heal()
	defer second.Heal()
	// Left alone the SDK starts at a random host, and fails one time in three.
	for n := range 8 {
		src := c.open(c.url(first.Addr + "," + second.Addr + "," + c.Server.Addr))
		c.must(c.publish(src, limit(n+1), nil))
		c.must(src.Close())
	}
	c.wantMetadata(described)
}

func kindsShareOneConnection(c config) {
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	template := c
	template.DataID, c.DataID = c.DataID+"-{kind}", c.DataID+"-flow"
	c.seed(limit(1))
	src := c.open(template.url(link.Addr))
	c.awaitStored(src.Split()[0], limit(1))
	before := link.Connections() // a busy machine may have needed a second attempt
	for _, part := range src.Split()[1:] {
		if err := c.readError(part); !errors.Is(err, datasource.ErrNotFound) {
			c.Errorf("Read: %v, want ErrNotFound", err)
		}
	}
	if added := link.Connections() - before; added > 0 {
		c.Errorf("the other kinds made %d connections", added)
	}
}

// Only Alibaba Cloud checks the token, so the test looks at what is sent.
func TestSTSTokenIsSentWithItsKeys(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	t.Setenv("ALIBABA_CLOUD_ACCESS_KEY_ID", "STS.test-id")
	t.Setenv("ALIBABA_CLOUD_ACCESS_KEY_SECRET", "test-secret")
	t.Setenv("ALIBABA_CLOUD_SECURITY_TOKEN", "test-token")
	nobody := testserver.NewNacosProxy(t, testserver.FreeAddr(t))
	nobody.Cut()
	headers, err := nacos.SecurityHeaders(t.Context(), newConfig(t, &testserver.Server{}).driver(nobody.Addr))
	if err != nil || headers["Spas-AccessKey"] != "STS.test-id" || headers["Spas-SecurityToken"] != "test-token" {
		t.Errorf("requests carry %v, %v; want the key and its token", headers, err)
	}
}

// The test servers have no Nacos 1. The reply is that of version 1.4.6.
func TestNacos1IsNamed(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	t.Parallel()
	routes := http.NewServeMux()
	routes.HandleFunc("/nacos/v1/console/server/state", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"version":"1.4.6","standalone_mode":"standalone","function_mode":null}`)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	_, closedPort, _ := net.SplitHostPort(testserver.FreeAddr(t))
	c := config{T: t}
	wantError(t, c.readError(c.open("nacos://"+server.Listener.Addr().String()+"/rules?grpc-port="+closedPort)), `Nacos "1.4.6"`, "Nacos 2 or later")
}
