package stores

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/consul"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/internal/testserver"
)

var consulStore = store{
	scheme: "consul",
	start:  testserver.Consul,
	proxy:  testserver.NewProxy,
	put: func(server *testserver.Server, _, key string, data []byte) error {
		client, err := consulClient(server)
		if err != nil {
			return err
		}
		if data == nil {
			_, err = client.KV().Delete(key, nil)
		} else {
			_, err = client.KV().Put(&api.KVPair{Key: key, Value: data}, nil)
		}
		return err
	},
	tooLarge:       512<<10 + 1,
	namespaceInKey: true, // namespaces are a feature of Consul Enterprise
}

func consulClient(server *testserver.Server) (*api.Client, error) {
	transport := &http.Transport{TLSClientConfig: server.TLS.ClientConfig(), DisableKeepAlives: true}
	return api.NewClient(&api.Config{Address: server.URL(), Token: server.Token, HttpClient: &http.Client{Transport: transport}})
}

func (t *site) consul() *api.Client {
	client, err := consulClient(t.server)
	t.must(err)
	return client
}

func TestConsul(t *testing.T) { consulStore.test(t) }

func TestConsulPeculiarities(t *testing.T) {
	t.Parallel()
	server := testserver.Consul(t)
	tests := map[string]func(*testing.T){
		"SnapshotRestore": func(t *testing.T) { consulSnapshotRestore(consulStore.site(t, testserver.Consul(t))) },
		"ConnectionLimit": consulConnectionLimit,
		"KindsWithoutListRights": func(t *testing.T) {
			server := testserver.Consul(t, testserver.WithAuth(), testserver.WithArgs("-hcl", "acl { enable_key_list_policy = true }"))
			consulKindsWithoutListRights(consulStore.site(t, server))
		},
		"KindsAndRestore": func(t *testing.T) { consulKindsSurviveRestore(consulStore.site(t, testserver.Consul(t))) },
		"RevokedToken": func(t *testing.T) {
			consulRevokedToken(consulStore.site(t, testserver.Consul(t, testserver.WithAuth())))
		},
	}
	for name, scenario := range map[string]func(*site){
		"EmptyValue":          emptyValueIsRefused,
		"BusyNeighbours":      consulBusyNeighbours,
		"KindsShareAQuery":    consulKindsShareAQuery,
		"KindsAmongManyKeys":  consulKindsAmongManyKeys,
		"QuietQuery":          consulQuietQuery,
		"LeadingSlash":        consulLeadingSlash,
		"LargestValueAndFlag": consulLargestValueKeepsFlags,
		"Scopes":              consulScopes,
		"NotConsul":           consulForeign404,
		"SuppliedClient":      consulSuppliedClient,
	} {
		tests[name] = func(t *testing.T) { scenario(consulStore.site(t, server)) }
	}
	together(t, tests)
}

// A snapshot is restored into a running server, so no connection breaks.
func consulSnapshotRestore(t *site) {
	snapshot := func() (restore func()) {
		saved, _, err := t.consul().Snapshot().Save(nil)
		t.must(err)
		t.Cleanup(func() { _ = saved.Close() })
		return func() { t.must(t.consul().Snapshot().Restore(nil, saved)) }
	}
	restoreEmpty := snapshot()
	t.publish(1)
	restoreFirst := snapshot()
	f, unpolled := t.follow(2), t.follow(2, datasource.WithPollInterval(time.Hour))

	restoreFirst()
	t.recovers(f, 1)
	t.watchBrings(unpolled, 3)
	t.recovers(f, 3)
	awaitReads(f, 2)
	restoreEmpty()
	t.keepsRulesWhileMissing(f)
	f.WantLimits(2, 1, 3)
}

func consulRevokedToken(t *site) {
	acl, file := t.consul().ACL(), filepath.Join(t.TempDir(), "token")
	policy, _, err := acl.PolicyCreate(&api.ACLPolicy{Name: "reader", Rules: `key_prefix "" { policy = "read" }`}, nil)
	t.must(err)
	issue := func() *api.ACLToken {
		token, _, err := acl.TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
		t.must(err)
		t.must(os.WriteFile(file, []byte(token.SecretID+"\n"), 0o600))
		return token
	}
	first := issue()
	app := t.with(func(s *site) {
		s.params.Del("token")
		s.params.Set("token-file", file)
	})
	f := app.follow(1)
	if _, err := app.open().Write(t.Context(), datasourcetest.Limit(9), f.Status().Revision); !errors.Is(err, datasource.ErrDenied) {
		t.Errorf("Write as a reader: %v, want ErrDenied", err)
	}

	_, err = acl.TokenDelete(first.AccessorID, nil)
	t.must(err)
	f.AwaitHealth(datasource.Denied)
	t.publish(2)
	issue()
	t.recovers(f, 2)
	f.WantLimits(1, 2)
}

func consulBusyNeighbours(t *site) {
	t, link := t.behindProxy()
	f, err := t.bind()
	t.must(err)
	neighbour := t.with(func(s *site) { s.name += "-neighbour" })
	began := time.Now()
	for n := range 300 {
		neighbour.publish(n)
	}
	if got, most := link.Writes(), 10+int(11*time.Since(began).Seconds()); got > most {
		t.Errorf("300 writes to another key cost %d requests, want at most %d", got, most)
	}

	t.publish(1)
	revision := f.AwaitLimit(1).Revision
	if same, err := t.open().Write(t.Context(), datasourcetest.Limit(1), revision); err != nil || same == "" {
		t.Errorf("writing the same value = %q, %v", same, err)
	}
	awaitReads(f, 1)
	f.WantLimits(1)
}

func consulQuietQuery(t *site) {
	f := t.follow(1, datasource.WithPollInterval(time.Hour))
	time.Sleep(33 * time.Second) // one whole blocking query, with the server's jitter
	t.publish(2)
	t.recovers(f, 2)
	if strings.Contains(f.Log(), "watch ended") {
		t.Error("a quiet query failed")
	}
}

func consulLeadingSlash(t *site) {
	f := t.follow(1)
	rooted := t.with(func(s *site) { s.name = "/" + s.name }).open()
	_, err := rooted.Write(t.Context(), datasourcetest.Limit(2), f.Status().Revision)
	t.must(err)
	f.AwaitLimit(2)
	if _, err := t.with(func(s *site) { s.name = "a//b" }).key().Open(); err == nil {
		t.Error("opened a key that Consul would redirect")
	}
}

func consulLargestValueKeepsFlags(t *site) {
	kv, src := t.consul().KV(), t.open()
	_, err := kv.Put(&api.KVPair{Key: t.name, Value: datasourcetest.Limit(1), Flags: 42}, nil)
	t.must(err)
	doc, err := src.Read(t.Context())
	t.must(err)
	_, err = src.Write(t.Context(), []byte("[]"+strings.Repeat(" ", 512<<10-2)), doc.Revision)
	t.must(err)
	pair, _, err := kv.Get(t.name, nil)
	t.must(err)
	if len(pair.Value) != 512<<10 || pair.Flags != 42 {
		t.Errorf("stored %d bytes with flags %d, want 524288 with 42", len(pair.Value), pair.Flags)
	}
}

// The server is of the community edition, so its refusals show that the scopes reach it.
func consulScopes(t *site) {
	in := func(param, value string) *site { return t.with(func(s *site) { s.params.Set(param, value) }) }
	in("datacenter", "dc1").follow(1)
	for param, complaint := range map[string]string{"datacenter": "No path to datacenter", "namespace": "Enterprise"} {
		src := in(param, "other").open()
		_, err := src.Read(t.Context())
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(complaint)) || !strings.HasSuffix(src.Name(), param+"=other") {
			t.Errorf("Read of %s: %v, want the server to say %q", src.Name(), err, complaint)
		}
	}
}

func consulForeign404(t *site) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	if _, err := t.through(other.Listener.Addr().String()).open().Read(t.Context()); err == nil || errors.Is(err, datasource.ErrNotFound) {
		t.Errorf("Read from a server that is not Consul: %v, want it unreachable", err)
	}
}

func consulSuppliedClient(t *site) {
	client := t.consul()
	d, err := consul.New(client, &api.Config{Address: t.server.URL()}, t.name)
	t.must(err)
	t.followsAndLeavesOpen(datasource.New(d), func() error {
		_, _, err := client.KV().Get(t.name, nil)
		return err
	})
}

func TestConsulEnvironment(tt *testing.T) {
	server := testserver.Consul(tt, testserver.WithAuth(), testserver.WithTLS())
	t := consulStore.site(tt, server)
	t.publish(1)
	t.Setenv("CONSUL_HTTP_ADDR", server.URL())
	t.Setenv("CONSUL_CACERT", server.TLS.CAFile)
	t.Setenv("CONSUL_HTTP_TOKEN", server.Token)
	t.readsWithABareURL()

	t.Setenv("CONSUL_HTTP_TOKEN", wrongSecret)
	if _, err := t.open().Read(t.Context()); err != nil {
		t.Errorf("the URL's token did not win over the environment's: %v", err)
	}
}
