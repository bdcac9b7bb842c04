package stores

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/apollo"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/internal/testserver"
)

// These tests run on a stand-in, unless SLUICE_TEST_APOLLO names a real Apollo.
// A site's name is APP or APP.KEY, and its namespace is a cluster.
func TestApollo(t *testing.T) {
	var drafts sync.Map // each application's and cluster's keys, which are released together
	s := store{
		scheme: "apollo",
		start:  testserver.Apollo,
		proxy:  testserver.NewProxy,
		put: func(server *testserver.Server, cluster, name string, data []byte) error {
			app, key := splitName(name)
			stored, _ := drafts.LoadOrStore(app+"/"+cluster, map[string]string{"unrelated": "1"})
			values := maps.Clone(stored.(map[string]string))
			if values[key] = string(data); data == nil {
				delete(values, key)
			}
			drafts.Store(app+"/"+cluster, values)
			return server.ReleaseInApollo(testserver.ApolloRelease{App: app, Cluster: cluster, Values: values})
		},
		spell: func(u *url.URL, params url.Values) {
			app, key := splitName(u.Path[1:])
			u.Path = path.Join("/", app, "application", key)
			rename(params, "namespace", "cluster")
			rename(params, "token", "secret")
		},
		// Unlike a 404, a release without the key is somebody's decision, and clears the rules.
		prepare: func(t *site) { t.must(t.key().Delete()) },
		ownTests: map[string]func(*site){
			"EmptyValue":        emptyValueIsRefused,
			"PollsAreCheap":     pollsAreCheap(19_000),
			"EveryKind":         everyKind(3), // a long poll, and two for reads
			"UnknownCluster":    apolloUnknownCluster,
			"GrayRelease":       apolloGrayRelease,
			"WrongKindOfServer": wrongKindOfServer("config service"),
			"ClosesWhileFrozen": closesWhileFrozen,
		},
	}
	if testserver.RealApollo() {
		const reason = "the tests did not start this server"
		s.skip = map[string]string{"RestartRestoreAndWipe": reason, "MutualTLS": reason}
	}
	s.test(t)
}

// splitName splits a site's name for a store that keeps several keys in one object.
func splitName(name string) (object, key string) {
	object, key, _ = strings.Cut(name, ".")
	return object, cmp.Or(key, "rules")
}

func apolloUnknownCluster(t *site) {
	t.wantError(t.readError(), datasource.ErrNotFound, t.name, "not been released")
	t.publish(1)
	east := t.inNamespace("east")
	t.wantError(east.readError(), datasource.ErrNotFound, `cluster "east"`, "fallback=true")

	strict, err := east.bind()
	t.must(err)
	likeJava, err := east.withParam("fallback", "true").bind()
	t.must(err)
	east.publish(2)
	strict.AwaitLimit(2)
	likeJava.AwaitLimit(2)
	strict.WantLimits(2)
	likeJava.WantLimits(1, 2)
}

func apolloGrayRelease(t *site) {
	t = t.inNamespace("east")
	others := t.follow(1)
	canary := t.withParam("label", "canary").follow(1)
	t.must(t.server.ReleaseInApollo(testserver.ApolloRelease{
		App: t.name, Cluster: "east", Label: "canary", Values: map[string]string{"rules": string(datasourcetest.Limit(2))},
	}))
	if canary.AwaitLimit(2).Source == others.Status().Source {
		t.Error("the two would share a last good copy")
	}
	awaitReads(others, 2)
	others.WantLimits(1)
}
