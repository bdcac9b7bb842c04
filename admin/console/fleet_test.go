package console

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
)

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 30*time.Second, 50*time.Millisecond)
}

func states(status fleetStatus) map[string]string {
	byAddress := make(map[string]string)
	for _, i := range status.Instances {
		byAddress[i.Address] = i.State
	}
	return byAddress
}

// addMetrics adds an instance's passed and blocked calls, as Prometheus would read them, by resource.
func addMetrics(t *testing.T, m *member, sums map[string]float64) {
	response, err := m.server.Client().Get(m.server.URL + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for _, series := range regexp.MustCompile(`sluice_(passed|blocked)_total\{.*resource="(.*)"\} ([1-9].*)`).FindAllStringSubmatch(string(text), -1) {
		n, err := strconv.ParseFloat(series[3], 64)
		require.NoError(t, err)
		sums[series[1]+" "+series[2]] += n
	}
}

func totalsOf(rows []web.Row) map[string]float64 {
	totals := make(map[string]float64)
	for _, row := range rows {
		for what, n := range map[string]float64{"passed ": row.Passed, "blocked ": row.Blocked} {
			if n > 0 {
				totals[what+row.Name] += n
			}
		}
	}
	return totals
}

func TestSumsEqualTheInstancesMetrics(t *testing.T) {
	t.Parallel()
	path := ruleFile(t, `[{"resource":"shut","count":0},{"resource":"rare","count":100},{"resource":"never","count":1}]`)
	a, b := startMember(t, path), startMember(t, path)
	a.Call(3, "shut", nil)
	b.Call(4, "shut", nil)
	a.Call(10, "open", nil, core.WithEntrance("web"))
	b.Call(20, "open", nil)
	b.Call(1, "rare", nil)
	// One process at two addresses counts once.
	f := start(t, path, Options{Instances: []string{a.address, b.address, b.address + "/again/"}})

	want := make(map[string]float64)
	addMetrics(t, a, want)
	addMetrics(t, b, want)
	require.Equal(t, map[string]float64{"blocked shut": 7, "passed open": 30, "passed rare": 1}, want)
	eventually(t, func(t *assert.CollectT) {
		traffic := get[fleetTraffic](f, "traffic")
		assert.Equal(t, want, totalsOf(traffic.Resources))
		assert.Equal(t, map[string]float64{"passed open": 30}, totalsOf(traffic.Routes))
		assert.Len(t, traffic.Instances, 2)
	})

	one := get[fleetTraffic](f, "traffic?resource=shut&instance="+a.address)
	assert.Equal(t, map[string]float64{"blocked shut": 3, "passed open": 10}, totalsOf(one.Resources))
	assert.Equal(t, map[string]float64{"blocked " + a.address: 3, "blocked " + b.address: 4}, totalsOf(one.Instances))

	status := get[fleetStatus](f, "status")
	require.Len(t, status.Rules, 3)
	assert.EqualValues(t, 7, status.Rules[0].Blocked)
	assert.False(t, status.Rules[1].Unmatched, "a rule that matched on one instance has matched")
	assert.True(t, status.Rules[2].Unmatched)
}

func TestWhoIsBehindAndWhy(t *testing.T) {
	t.Parallel()
	path := ruleFile(t, "[]")
	current, stuck, dead := startMember(t, path), startMember(t, path), startMember(t, path)
	require.NoError(t, stuck.binding.Close())
	dead.server.Close()
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hanging.Close)
	f := start(t, path, Options{Writes: true, Instances: []string{
		current.address, stuck.address, "http://ops:secret@" + dead.address + "/?token=secret", hanging.URL,
	}})

	written := post[published](f, "publish", f.begin(oneRule))
	eventually(t, func(t *assert.CollectT) {
		status := get[fleetStatus](f, "status")
		assert.Subset(t, states(status), map[string]string{current.address: "current", stuck.address: "behind", dead.address: "no answer"})
		document := status.Documents[0]
		assert.Equal(t, written.Digest, document.Digest)
		assert.Len(t, document.Behind, 3)
		assert.Equal(t, "the source is closed", document.Behind[stuck.address])
	})
	assert.NotContains(t, f.send(newRequest(http.MethodGet, "status", edit{}, nil)).Body.String(), "secret")
	assert.Len(t, get[fleetStatus](f, "status?instance="+stuck.address).One.Sources, 1)
}

func TestALostDocumentIsNotTakenForAnUnpublishedOne(t *testing.T) {
	t.Parallel()
	path := ruleFile(t, oneRule)
	f := start(t, path, Options{Writes: true, Instances: []string{startMember(t, path).address}})
	first := f.begin("").Revision
	require.NoError(t, os.Remove(path))
	eventually(t, func(t *assert.CollectT) { assert.True(t, get[fleetStatus](f, "status").Documents[0].Lost) })

	post[published](f, "publish", f.begin(get[documentText](f, "document?source="+f.source+"&revision="+first).Text))
	assert.Equal(t, oneRule, f.stored())
}

func TestRatesSurviveARestartAndAForgottenName(t *testing.T) {
	row := func(name string, passed float64) web.Row {
		return web.Row{Name: name, Counts: web.Counts{Passed: passed}}
	}
	rows := []web.Row{row("steady", 120), row("forgotten", 4), row("new", 6)}
	setRates(rows, []web.Row{row("forgotten", 900), row("steady", 100)}, 2)
	assert.Equal(t, []float64{10, 2, 3}, []float64{rows[0].Rate.Passed, rows[1].Rate.Passed, rows[2].Rate.Passed})

	p := admintest.Start(t)
	p.Call(1000, "a", nil)
	server := httptest.NewServer(admin.New(p.Engine))
	defer server.Close()
	status, err := fleet.ParseAddress(server.URL)
	require.NoError(t, err)
	i := &instance{status: status, client: server.Client()}
	after, err := i.read(t.Context(), &observation{traffic: web.Reading{Started: 1, Millis: -1000}})
	require.NoError(t, err)
	assert.Nil(t, after.traffic.Resources[0].Rate, "another process's totals are no base for a rate")
}

func TestBreakersAndBlocksAreMergedAcrossWrongClocks(t *testing.T) {
	now := time.Unix(1000, 0)
	observe := func(address string, clockError time.Duration, state string) *observation {
		own := now.Add(clockError)
		return &observation{at: now, Answer: fleet.Answer{Address: address, Status: admin.Status{
			Time:     own,
			Breakers: []admin.Breaker{{Resource: "db", Rule: "r", State: state, RetryAt: own.Add(time.Minute)}},
			Blocks:   []admin.Blocks{{Time: own.Add(-time.Second), Count: 5, Resource: "db", Rule: "r"}},
		}}}
	}
	all := []*observation{observe("a", 0, "closed"), observe("b", time.Hour, "open"), observe("c", -time.Hour, "open")}

	breakers := mergeBreakers(all)
	require.Len(t, breakers, 2)
	assert.Equal(t, []string{"b", "c"}, breakers[0].Addresses)
	assert.Equal(t, now.Add(time.Minute), breakers[0].RetryAt)
	assert.Equal(t, []admin.Blocks{{Time: now.Add(-time.Second), Count: 15, Resource: "db", Rule: "r"}}, mergeBlocks(all))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// On a fake clock, and so without a network.
func TestInstancesFollowDNSAndAreLeftAloneWhenNobodyWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type lookup struct {
			ips []string
			err error
		}
		dns, asked := make(chan lookup, 1), make(chan *url.URL, 1000)
		m, err := newMonitor(&Options{InstanceDNS: []string{"pods.test:9090"}, LookupHost: func(context.Context, string) ([]string, error) {
			answer := <-dns
			dns <- answer
			return answer.ips, answer.err
		}})
		require.NoError(t, err)
		m.groups[0].client.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			asked <- r.URL
			return nil, errors.New("down")
		})
		dns <- lookup{}
		go m.run(t.Context())

		found := func(answer lookup) (addresses, problems []string) {
			<-dns
			dns <- answer
			m.observe()
			time.Sleep(lookupEvery + time.Second)
			observations, problems := m.observe()
			for _, o := range observations {
				addresses = append(addresses, o.Address)
			}
			return addresses, problems
		}
		time.Sleep(time.Minute)
		assert.Empty(t, asked)

		addresses, _ := found(lookup{ips: []string{"127.0.0.2", "::1"}})
		assert.Equal(t, []string{"127.0.0.2:9090", "[::1]:9090"}, addresses)
		addresses, problems := found(lookup{err: &net.DNSError{Err: "timeout", IsTimeout: true}})
		assert.Len(t, addresses, 2, "a failed lookup keeps the instances")
		assert.Len(t, problems, 1)
		addresses, _ = found(lookup{err: &net.DNSError{Err: "no such host", IsNotFound: true}})
		assert.Empty(t, addresses)
		addresses, problems = found(lookup{ips: []string{"127.0.0.3"}})
		assert.Equal(t, []string{"127.0.0.3:9090"}, addresses)
		assert.Empty(t, problems)

		time.Sleep(idleAfter + lookupEvery)
		before := len(asked)
		time.Sleep(time.Hour)
		assert.Len(t, asked, before)
	})
}
