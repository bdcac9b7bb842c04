package ratelimit

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

func decode(t *testing.T, document string) core.Rules {
	t.Helper()
	rules, err := converter.Decode([]byte(document))
	require.NoError(t, err)
	return rules
}

func newServer(t *testing.T, fleet *cluster.Cluster, options Options, document string) *Server {
	t.Helper()
	options.Logger = quiet
	s := New(fleet, &options)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	require.NoError(t, s.Load("file", decode(t, document)))
	return s
}

func join(t *testing.T, redis *testserver.Server, namespace string) *cluster.Cluster {
	t.Helper()
	fleet, err := cluster.OpenWith(t.Context(), "redis://"+redis.Addr, namespace, cluster.Options{Timeout: 10 * time.Second, NoState: true, Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { _ = fleet.Close() })
	return fleet
}

// requestOf reads descriptors such as "a=1 b=2; c=3 #5". The word #N gives a descriptor
// its own hits, @N its own limit for a year, and xN gives the request N hits.
func requestOf(text string) *request {
	req := &request{Domain: "shop"}
	for words := range strings.SplitSeq(text, ";") {
		var d descriptor
		for _, word := range strings.Fields(words) {
			n, _ := strconv.Atoi(word[1:])
			switch key, value, isEntry := strings.Cut(word, "="); {
			case isEntry:
				d.Entries = append(d.Entries, entry{key, value})
			case word[0] == '#':
				d.HitsAddend, d.IsNegativeHits = new(number(max(n, -n))), n < 0
			case word[0] == '@':
				d.Limit = &override{number(n), unitOf(core.PerYear)}
			default:
				req.HitsAddend = number(n)
			}
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	return req
}

// ask returns the overall code, then for each descriptor "left/limit", with "!" if it refused.
func ask(s *Server, text string) string {
	reply := s.answer(requestOf(text))
	words := []string{map[code]string{codeOK: "ok", codeOverLimit: "over"}[reply.OverallCode]}
	for _, st := range reply.Statuses {
		words = append(words, fmt.Sprintf("%s%d/%d", map[code]string{codeOverLimit: "!"}[st.Code], st.Remaining, st.Limit.RequestsPerUnit))
	}
	return strings.Join(words, " ")
}

// The limits are for a year, so that no period ends during a test on Redis.
const shop = `
envoy:
- domain: shop
  descriptors:
  - {key: user, rate_limit: {name: basic, unit: year, requests_per_unit: 2}}
  - {key: user, value: staff}
  - {key: user, value: root, rate_limit: {unlimited: true, replaces: [{name: basic}]}}
  - {key: user, value: mallory, rate_limit: {unit: year, requests_per_unit: 0}}
  - {key: user, value: "bot-*", rate_limit: {unit: year, requests_per_unit: 3}}
  - {key: user, value: "b*-*t", share_threshold: true, rate_limit: {unit: year, requests_per_unit: 4}}
  - {key: plan, value: free, descriptors: [{key: ip, rate_limit: {unit: year, requests_per_unit: 5}}]}
  - {key: plan, descriptors: [{key: path, rate_limit: {unit: year, requests_per_unit: 6}}]}
  - {key: tokens, rate_limit: {unit: year, requests_per_unit: 100}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {key: model, quota_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {count: 0, resources: [{key: cluster, value: "a*"}, {key: path, value: /}]}
quota:
- {resource: shop, limit: 3, per: year, by: "arg:org", when: {"arg:tier": free}, overrides: [{value: big, limit: 9}]}
- {resource: shop, limit: 0, per: year, by: "arg:org", mode: shadow}
`

func TestAnswers(t *testing.T) {
	redis := testserver.Redis(t)
	for name, steps := range map[string][]string{
		"each value has a counter":      {"user=a > ok 1/2", "user=a > ok 0/2", "user=a > over !0/2", "user=b > ok 1/2", "user= > ok 1/2"},
		"allow and deny":                {"user=staff > ok 0/0", "user=root > ok 4294967295/0", "user=mallory > over !0/0", "other=1; > ok 0/0 0/0"},
		"the first wildcard wins":       {"user=bot-t > ok 2/3", "user=bot- > ok 2/3", "user=b-t > ok 3/4", "user=big-cat > ok 2/4", "user=bt > ok 1/2"},
		"only the last entry's limit":   {"plan=free ip=1 > ok 4/5", "plan=free > ok 0/0", "user=a ip=1 > ok 0/0"},
		"no going back":                 {"plan=free path=/ > ok 0/0", "plan=paid path=/ > ok 5/6", "plan=pai path=d/ > ok 5/6"},
		"a refusal spends nothing":      {"user=a; user=mallory > over 2/2 !0/0", "user=a x3 > over !0/2", "user=a #2; user=mallory > over 2/2 !0/0", "user=a x2 > ok 0/2"},
		"check, charge and refund":      {"tokens=a #0 > ok 100/100", "tokens=a #60 > ok 40/100", "tokens=a #60 > over !0/100", "tokens=a #0 > over !0/100", "tokens=a #-30 > ok 10/100"},
		"a cost is charged on all":      {"tokens=a #60; user=a #60 > over 40/100 !0/2", "tokens=a > ok 39/100"},
		"a refund makes no credit":      {"user=a #-5 > ok 2/2", "user=a x3 > over !0/2"},
		"shadow":                        {"trial=a > ok 0/1", "trial=a; user=a > ok 0/1 1/2"},
		"replaces":                      {"user=a; user=root > ok 0/0 4294967295/0", "user=a > ok 1/2"},
		"quota mode":                    {"model=a > ok 0/1", "model=a; model=b > ok !0/1 0/1", "model=a; model=b > over !0/1 !0/1"},
		"a limit in the request":        {"user=a @1 > ok 0/1", "user=a @1 > over !0/1", "user=b @1 > ok 0/1", "user=a @5 > ok 3/5"},
		"Sentinel's form is exact":      {"cluster=a* path=/ > over !0/0", "cluster=ab path=/ > ok 0/0", "path=/ cluster=a* > ok 0/0"},
		"a quota needs all its entries": {"tier=free org=a > ok 2/3", "org=a tier=free > ok 1/3", "org=big tier=free > ok 8/9", "tier=free; org=a > ok 0/0 0/0"},
	} {
		t.Run(name, func(t *testing.T) {
			for where, fleet := range map[string]*cluster.Cluster{"memory": nil, "Redis": join(t, redis, name)} {
				s := newServer(t, fleet, Options{}, shop)
				for _, step := range steps {
					request, want, _ := strings.Cut(step, " > ")
					assert.Equal(t, want, ask(s, request), "%s, in %s", request, where)
				}
			}
		})
	}
}

func TestPeriodsAreFixedAndSurviveAnEdit(t *testing.T) {
	const rules = "domain: shop\ndescriptors: [{key: user, rate_limit: {unit: minute, requests_per_unit: %d}}]"
	now := time.Unix(6000+45, 5e8)
	s := newServer(t, nil, Options{Now: func() time.Time { return now }, Headers: true}, fmt.Sprintf(rules, 1))
	assert.Equal(t, []header{{"RateLimit-Limit", "1"}, {"RateLimit-Remaining", "0"}, {"RateLimit-Reset", "15"}}, s.answer(requestOf("user=a")).Headers)
	for _, request := range []string{"user=a", "user=b x2", "user=b #0"} {
		assert.EqualValues(t, 15, s.answer(requestOf(request)).Statuses[0].Reset, request)
	}
	require.NoError(t, s.Load("file", decode(t, fmt.Sprintf(rules, 3))))
	assert.Equal(t, "ok 1/3", ask(s, "user=a"))
	now = now.Add(15 * time.Second)
	assert.Equal(t, "ok 2/3", ask(s, "user=a"))
	require.NoError(t, s.Load("file", core.Rules{}))
	assert.Equal(t, "ok 0/0", ask(s, "user=a @0"))
}

func TestSourcesShareADomainButNoDescriptor(t *testing.T) {
	const rules = "domain: shop\ndescriptors: [{key: %s, rate_limit: {unit: %s, requests_per_unit: 9}}]"
	s := newServer(t, nil, Options{}, shop)
	require.NoError(t, s.Load("copy", decode(t, shop)))
	require.NoError(t, s.Load("team", decode(t, fmt.Sprintf(rules, "team", "year"))))
	require.ErrorContains(t, s.Load("team", decode(t, fmt.Sprintf(rules, "user", "day"))), "one descriptor has two limits")
	assert.Equal(t, "ok 8/9 1/2 2/3", ask(s, "team=a; user=a; tier=free org=a"))
}

func TestRulesThatCannotApplyAreReported(t *testing.T) {
	s := newServer(t, nil, Options{}, "flow: [{resource: shop, count: 0}]\nquota: [{resource: shop, limit: 0, per: day, by: ip}]")
	assert.Equal(t, "ok 0/0", ask(s, "ip=1"))
	require.Len(t, s.Rules(), 2)
	assert.Contains(t, s.Rules()[0].Idle, "only rules of the kinds")
	assert.Contains(t, s.Rules()[1].Idle, "arg:KEY")
}

func TestTrafficIsCounted(t *testing.T) {
	for _, c := range []struct {
		shadow          bool
		third, answer   string
		passed, blocked int64
	}{{false, "over !0/2", "over_limit", 2, 1}, {true, "ok !0/2", "shadow", 3, 0}} {
		s := newServer(t, nil, Options{Shadow: c.shadow}, shop)
		ask(s, "user=a")
		ask(s, "user=a")
		assert.Equal(t, c.third, ask(s, "user=a"))
		s.answer(&request{Domain: "typo", Descriptors: make([]descriptor, 1)})

		var names []string
		for name, stats := range s.Engine().Resources() {
			names = append(names, name)
			assert.Equal(t, [2]int64{c.passed, c.blocked}, [2]int64{stats.Passed, stats.Blocked()})
		}
		assert.Equal(t, []string{"shop"}, names)
		registry, scrape := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
		registry.MustRegister(s.Collector())
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
		metrics := scrape.Body.String()
		assert.Contains(t, metrics, `{answer="`+c.answer+`",domain="shop",limit="user"} 1`)
		assert.Contains(t, metrics, `near_limit_total{domain="shop",limit="user"} 1`)
		assert.Contains(t, metrics, `{reason="unknown_domain"} 1`)
	}
}

func TestLimitsInRequestsAreBoundedAndKeepTheirCounts(t *testing.T) {
	s := newServer(t, nil, Options{}, shop)
	for n := 1; n <= 2*maxOverrides; n++ {
		require.Equal(t, fmt.Sprintf("ok 0/%d", n), ask(s, fmt.Sprintf("user=a @%d", n)))
	}
	assert.Len(t, s.overrides.limits, maxOverrides)
}

func TestAQuotaIsSharedWithGoServices(t *testing.T) {
	const quota = `[{"resource": "shop", "limit": 3, "per": "year", "by": "arg:user"}]`
	redis := testserver.Redis(t)
	s, engine := newServer(t, join(t, redis, "edge"), Options{}, quota), core.New(core.WithCluster(join(t, redis, "edge")), core.WithLogger(quiet))
	defer engine.Close()
	require.NoError(t, engine.Load("file", decode(t, quota)))

	assert.Equal(t, "ok 2/3", ask(s, "user=ann"))
	entry, err := engine.Enter(t.Context(), "shop", core.WithNamedArg("user", "ann"))
	require.NoError(t, err)
	entry.Exit(nil)
	assert.Equal(t, "ok 0/3", ask(s, "user=ann"))
}

func TestReplicasHoldOneLimitAcrossEditsAndAnOutage(t *testing.T) {
	const rules = "domain: shop\ndescriptors: [{key: user, rate_limit: {name: v%d, unit: year, requests_per_unit: 500}}]"
	redis := testserver.Redis(t)
	fleets := []*cluster.Cluster{join(t, redis, "edge"), join(t, redis, "edge")}
	replicas := []*Server{newServer(t, fleets[0], Options{}, fmt.Sprintf(rules, 0)), newServer(t, fleets[1], Options{}, fmt.Sprintf(rules, 0))}
	flood := func(request string) int64 {
		var passed atomic.Int64
		var clients sync.WaitGroup
		for i := range 8 {
			edit := decode(t, fmt.Sprintf(rules, i))
			clients.Go(func() {
				for n := range 200 {
					if n == 20*i {
						assert.NoError(t, replicas[i%2].Load("file", edit))
					}
					if strings.HasPrefix(ask(replicas[i%2], request), "ok") {
						passed.Add(1)
					}
				}
			})
		}
		clients.Wait()
		return passed.Load()
	}
	passed := flood("user=a")
	assert.LessOrEqual(t, passed, int64(500))
	assert.Greater(t, passed, int64(250))

	require.Eventually(t, func() bool { return fleets[0].Health().FleetSize == 2 && fleets[1].Health().FleetSize == 2 }, time.Minute, 10*time.Millisecond)
	redis.Kill()
	passed = flood("user=b")
	assert.LessOrEqual(t, passed, int64(500))
	assert.Positive(t, passed)
}
