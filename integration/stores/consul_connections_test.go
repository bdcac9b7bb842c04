package stores

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/internal/testserver"
)

// followKinds publishes Limit(1) as the flow rules of the site's folder, and binds
// every kind's key. It returns the flow key's site and binding, which does not poll.
func (t *site) followKinds() (*site, *datasourcetest.Follower) {
	flow := t.with(func(s *site) { s.name += "/flow" })
	flow.publish(1)
	src, err := datasource.Open(t.Context(), strings.Replace(flow.url(), "/flow", "/{kind}", 1))
	t.must(err)
	t.Cleanup(func() { _ = src.Close() })
	var first *datasourcetest.Follower
	for _, part := range src.Split() {
		f, err := datasourcetest.Follow(t.T, part, datasource.WithPollInterval(time.Hour))
		t.must(err)
		if first == nil {
			first = f
		} else if part.Kind() == "degrade" {
			defer f.Close() // the others must go on without it
		}
	}
	first.AwaitLimit(1)
	return flow, first
}

func consulKindsShareAQuery(t *site) {
	t, link := t.behindProxy()
	flow, f := t.followKinds()
	flow.watchBrings(f, 2)
	before := link.Connections()
	flow.watchBrings(f, 3)
	// Binding one kind after another starts each watch with a query of its own, so the start may take a few.
	if now := link.Connections(); now > 6 || now > before {
		t.Errorf("the kinds made %d connections, and then %d more", before, now-before)
	}
	t.must(flow.key().Delete())
	f.AwaitHealth(datasource.Missing)
	f.WantLimits(1, 2, 3, datasourcetest.NoRules)
}

func consulKindsAmongManyKeys(t *site) {
	for n := range 20 {
		t.with(func(s *site) { s.name += fmt.Sprint("/other", n) }).publish(n)
	}
	flow, f := t.followKinds()
	flow.watchBrings(f, 2)
}

func consulKindsWithoutListRights(t *site) {
	acl := t.consul().ACL()
	policy, _, err := acl.PolicyCreate(&api.ACLPolicy{Name: "reader", Rules: `key_prefix "" { policy = "read" }`}, nil)
	t.must(err)
	token, _, err := acl.TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	t.must(err)
	flow, f := t.with(func(s *site) { s.params.Set("token", token.SecretID) }).followKinds()
	flow.watchBrings(f, 2)
}

// A restore breaks no connection, and must not pass for a deletion of every kind.
func consulKindsSurviveRestore(t *site) {
	empty, _, err := t.consul().Snapshot().Save(nil)
	t.must(err)
	defer empty.Close()
	flow, f := t.followKinds()
	flow.watchBrings(f, 2)
	t.must(t.consul().Snapshot().Restore(nil, empty))
	f.AwaitHealth(datasource.Missing)
	flow.watchBrings(f, 3)
	f.WantLimits(1, 2, 3)
}

func consulConnectionLimit(tt *testing.T) {
	const limit = 5
	server := testserver.Consul(tt, testserver.WithArgs("-hcl", fmt.Sprintf("limits { http_max_conns_per_client = %d }", limit)))
	t := consulStore.site(tt, server)
	refused := 0
	for range 5 * limit { // each source keeps its connection; a refusal shows as one of several errors
		if _, err := t.open().Read(t.Context()); errors.Is(err, datasource.ErrNotFound) {
			continue
		} else if refused++; !strings.Contains(err.Error(), "http_max_conns_per_client") {
			t.Errorf("Read: %v, want an error that names the limit", err)
		}
	}
	if refused == 0 {
		t.Error("Consul refused no connection")
	}
}
