package stores

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/url"
	"path"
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
	// spell turns the URL that most stores take into this store's. It may be nil.
	spell func(u *url.URL, params url.Values)
	// prepare is called for each fresh key of the driver suite. It may be nil.
	prepare func(*site)
	// ownTests are the store's own scenarios, which run on the shared server.
	ownTests map[string]func(*site)
	// skip says, for each shared scenario that does not apply, why.
	skip map[string]string

	// heavy says that the server is slow to start. One server, with credentials,
	// then serves all scenarios that it can, and only one runs at a time.
	heavy          bool
	polled         bool     // it announces no changes
	tooLarge       int      // a size that the server refuses
	namespaceInKey bool     // the server has no namespaces, so a folder stands for one
	loginExpires   bool     // it honours testserver.WithTokenTTL
	lingering      []string // functions of the client whose goroutines outlive Close
}

// test runs every scenario. The caller must not have called t.Parallel.
func (s store) test(t *testing.T) {
	auth := testserver.WithAuth()
	if s.loginExpires {
		auth = testserver.WithTokenTTL(tokenTTL)
	}
	var opts []testserver.Option
	if s.heavy {
		opts = append(opts, auth)
	}
	server := s.start(t, opts...)
	shared := func(scenario func(*site)) func(*testing.T) {
		return func(t *testing.T) { s.skipIfListed(t); scenario(s.site(t, server)) }
	}
	own := func(scenario func(*site), opts ...testserver.Option) func(*testing.T) {
		return func(t *testing.T) { s.skipIfListed(t); scenario(s.site(t, s.start(t, opts...))) }
	}

	// These two measure the whole process, so they run alone.
	t.Run("OpensAndClosesLeakNothing", shared(opensAndClosesLeakNothing))
	t.Run("IdleWhileUnreachable", shared(idleWhileUnreachable))
	if !s.heavy {
		t.Parallel()
	}

	t.Run("Driver", func(t *testing.T) {
		datasourcetest.Run(t, func(t *testing.T) datasourcetest.Key {
			at := s.site(t, server)
			if s.prepare != nil {
				s.prepare(at)
			}
			return at.key()
		})
	})
	tests := map[string]func(*testing.T){
		"GovernsTraffic":        shared(governsTraffic),
		"DownAtStart":           shared(downAtStart),
		"FrozenConnection":      shared(frozenConnection),
		"DeletedDuringAnOutage": shared(deletedDuringAnOutage),
		"FirstEndpointDown":     shared(firstEndpointDown),
		"EndpointsFreezeInTurn": shared(endpointsFreezeInTurn),
		"TwoNamespaces":         shared(twoNamespaces),
		"LostReply":             shared(lostReply),
		"TooLarge":              shared(tooLarge),
	}
	for name, scenario := range s.ownTests {
		tests[name] = shared(scenario)
	}
	if s.heavy {
		tests["Credentials"] = shared(credentials)
		together(t, tests)
		t.Run("RestartRestoreAndWipe", shared(restartRestoreAndWipe))
		server.Kill()
		t.Run("MutualTLS", own(mutualTLS, testserver.WithMutualTLS()))
		return
	}
	tests["RestartRestoreAndWipe"] = own(restartRestoreAndWipe)
	tests["Credentials"] = own(credentials, auth)
	tests["MutualTLS"] = own(mutualTLS, testserver.WithMutualTLS())
	together(t, tests)
}

func (s store) skipIfListed(t *testing.T) {
	if reason, listed := s.skip[path.Base(t.Name())]; listed {
		t.Skip(reason)
	}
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
		T: t, store: s, server: server, hosts: server.Addr, name: "rules-" + strings.ToLower(rand.Text()),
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
	u := url.URL{Scheme: t.store.scheme, Host: t.hosts, Path: "/" + t.name}
	params := maps.Clone(t.params)
	if t.store.spell != nil {
		t.store.spell(&u, params)
	}
	u.RawQuery = params.Encode()
	if t.user != "" {
		u.User = url.UserPassword(t.user, t.password)
	}
	return strings.ReplaceAll(u.String(), url.PathEscape("{kind}"), "{kind}")
}

// rename is for a store's spell function.
func rename(params url.Values, from, to string) {
	if params.Has(from) {
		params.Set(to, params.Get(from))
		params.Del(from)
	}
}

func (t *site) key() datasourcetest.Key {
	return datasourcetest.Key{
		URL:       t.url(),
		Polled:    t.store.polled,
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
	return t.bindSource(t.open(), opts...)
}

func (t *site) bindSource(src *datasource.Source, opts ...datasource.Option) (*datasourcetest.Follower, error) {
	t.Helper()
	if t.store.polled {
		opts = append(opts, datasource.WithPollInterval(quickPoll))
	}
	return datasourcetest.Follow(t.T, src, opts...)
}

// write stores Limit(n) through the driver or, if that is read-only, as an operator would.
func (t *site) write(n int, ifRevision string) {
	t.Helper()
	if src := t.open(); src.Writable() {
		_, err := src.Write(t.Context(), datasourcetest.Limit(n), ifRevision)
		t.must(err)
	} else {
		t.publish(n)
	}
}

// needsWrites skips a scenario if the driver is read-only, after checking that it says why.
func (t *site) needsWrites() {
	t.Helper()
	if src := t.open(); !src.Writable() {
		_, err := src.Write(t.Context(), datasourcetest.Limit(1), datasource.Absent)
		if !errors.Is(err, datasource.ErrReadOnly) || strings.HasSuffix(err.Error(), datasource.ErrReadOnly.Error()) {
			t.Fatalf("Write: %v, want ErrReadOnly and a reason", err)
		}
		t.Skip("the driver is read-only")
	}
}

// wantError checks that err wraps target, if that is not nil, and mentions each text.
func (t *site) wantError(err, target error, texts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v with %q", err, target, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error does not mention %q: %v", text, err)
		}
	}
}

func (t *site) readError() error {
	_, err := t.open().Read(t.Context())
	return err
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
