package stores

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/internal/testserver"
)

// recovery is how soon after a store's return its rules must be in force.
const recovery = 10 * time.Second

// A store is what the shared scenarios need to know about one kind of server.
type store struct {
	scheme string
	start  func(testing.TB, ...testserver.Option) *testserver.Server
	proxy  func(tb testing.TB, upstream string) *testserver.Proxy
	// put stores data as an operator would, without Sluice; nil deletes.
	put func(server *testserver.Server, namespace, key string, data []byte) error

	tooLarge       int      // a size that the server refuses
	namespaceInKey bool     // the server has no namespaces, so a folder stands for one
	loginExpires   bool     // it honours testserver.WithTokenTTL
	lingering      []string // functions of the client whose goroutines outlive Close
}

// test runs every shared scenario. The caller must not have called t.Parallel.
func (s store) test(t *testing.T) {
	server := s.start(t)
	// These two measure the whole process, so they run alone.
	t.Run("OpensAndClosesLeakNothing", func(t *testing.T) { opensAndClosesLeakNothing(s.site(t, server)) })
	t.Run("IdleWhileAway", func(t *testing.T) { idleWhileAway(s.site(t, server)) })
	t.Parallel()

	shared := func(scenario func(*site)) func(*testing.T) {
		return func(t *testing.T) { scenario(s.site(t, server)) }
	}
	own := func(scenario func(*site), opts ...testserver.Option) func(*testing.T) {
		return func(t *testing.T) { scenario(s.site(t, s.start(t, opts...))) }
	}
	auth := testserver.WithAuth()
	if s.loginExpires {
		auth = testserver.WithTokenTTL(tokenTTL)
	}
	t.Run("Driver", func(t *testing.T) {
		datasourcetest.Run(t, func(t *testing.T) datasourcetest.Key { return s.site(t, server).key() })
	})
	together(t, map[string]func(*testing.T){
		"GovernsTraffic":        shared(governsTraffic),
		"DownAtStart":           shared(downAtStart),
		"FrozenConnection":      shared(frozenConnection),
		"DeletedDuringAnOutage": shared(deletedDuringAnOutage),
		"FirstEndpointDown":     shared(firstEndpointDown),
		"EndpointsFreezeInTurn": shared(endpointsFreezeInTurn),
		"TwoNamespaces":         shared(twoNamespaces),
		"LostReply":             shared(lostReply),
		"TooLarge":              shared(tooLarge),
		"RestartRestoreAndWipe": own(restartRestoreAndWipe),
		"Credentials":           own(credentials, auth),
		"MutualTLS":             own(mutualTLS, testserver.WithMutualTLS()),
	})
}

// together runs subtests at once. They mostly wait, so t.Parallel's limit would waste minutes.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

// A site is one test's document on one server, and the way that clients reach it.
type site struct {
	*testing.T
	store  store
	server *testserver.Server

	hosts           string
	namespace, name string
	user, password  string
	params          url.Values
}

func (s store) site(t *testing.T, server *testserver.Server) *site {
	at := &site{
		T: t, store: s, server: server, hosts: server.Addr, name: "rules-" + rand.Text(),
		user: server.User, password: server.Password, params: url.Values{},
	}
	if server.Token != "" {
		at.params.Set("token", server.Token)
	}
	if certs := server.TLS; certs != nil {
		at.params.Set("tls-ca", certs.CAFile)
		at.params.Set("tls-cert", certs.CertFile)
		at.params.Set("tls-key", certs.KeyFile)
	}
	return at
}

// with returns a copy of the site, changed.
func (t *site) with(change func(*site)) *site {
	other := *t
	other.params, _ = url.ParseQuery(t.params.Encode())
	change(&other)
	return &other
}

// through returns the site as reached at other hosts.
func (t *site) through(hosts ...string) *site {
	return t.with(func(s *site) { s.hosts = strings.Join(hosts, ",") })
}

// behindProxy returns the site as reached through a new fault proxy.
func (t *site) behindProxy() (*site, *testserver.Proxy) {
	link := t.store.proxy(t.T, t.server.Addr)
	return t.through(link.Addr), link
}

// deadHost returns an address that refuses connections.
func (t *site) deadHost() string {
	_, link := t.behindProxy()
	link.Cut()
	return link.Addr
}

func (t *site) inNamespace(namespace string) *site {
	return t.with(func(s *site) {
		if s.store.namespaceInKey {
			s.name = namespace + "/" + s.name
			return
		}
		s.namespace = namespace
		s.params.Set("namespace", namespace)
	})
}

func (t *site) url() string {
	u := url.URL{Scheme: t.store.scheme, Host: t.hosts, Path: "/" + t.name, RawQuery: t.params.Encode()}
	if t.user != "" {
		u.User = url.UserPassword(t.user, t.password)
	}
	return u.String()
}

func (t *site) key() datasourcetest.Key {
	return datasourcetest.Key{
		Open:      func() (*datasource.Source, error) { return datasource.Open(t.Context(), t.url()) },
		Put:       func(data []byte) error { return t.store.put(t.server, t.namespace, t.name, data) },
		Delete:    func() error { return t.store.put(t.server, t.namespace, t.name, nil) },
		Lingering: t.store.lingering,
	}
}

func (t *site) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// publish stores the document Limit(n).
func (t *site) publish(n int) {
	t.Helper()
	t.must(t.key().Put(datasourcetest.Limit(n)))
}

func (t *site) open() *datasource.Source {
	t.Helper()
	src, err := t.key().Open()
	t.must(err)
	t.Cleanup(func() { _ = src.Close() })
	return src
}

func (t *site) bind(opts ...datasource.Option) (*datasourcetest.Follower, error) {
	t.Helper()
	return datasourcetest.Follow(t.T, t.open(), opts...)
}

// follow publishes Limit(n), and returns a binding that has it in force.
func (t *site) follow(n int, opts ...datasource.Option) *datasourcetest.Follower {
	t.Helper()
	t.publish(n)
	f, err := t.bind(opts...)
	if errors.Is(err, context.DeadlineExceeded) { // a busy machine can make the first connection time out
		f, err = t.bind(opts...)
	}
	t.must(err)
	f.AwaitLimit(n)
	return f
}

// recovers checks that Limit(n) comes into force in time, the store having just returned.
func (t *site) recovers(f *datasourcetest.Follower, n int) {
	t.Helper()
	began := time.Now()
	f.AwaitLimit(n)
	took := time.Since(began).Round(time.Millisecond)
	t.Logf("recovered in %v", took)
	if took > recovery {
		t.Errorf("limit %d came into force %v after the store's return, want within %v", n, took, recovery)
	}
}

// watchBrings checks that a binding which does not poll hears of Limit(n).
func (t *site) watchBrings(f *datasourcetest.Follower, n int) {
	t.Helper()
	f.Await("quiet", func(s datasource.Status) bool { return time.Since(s.CheckedAt) > 1500*time.Millisecond })
	t.publish(n)
	t.recovers(f, n)
}

// awaitReads waits until the binding has read the store n more times.
func awaitReads(f *datasourcetest.Follower, n int) (status datasource.Status) {
	for status = f.Status(); n > 0; n-- {
		last := status.CheckedAt
		status = f.Await("another read", func(s datasource.Status) bool { return s.CheckedAt.After(last) })
	}
	return status
}
