package fleet_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/datasource"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// at is a healthy source that has run a revision for some minutes.
func at(revision string, minutes int, changes ...func(*datasource.Status)) datasource.Status {
	s := datasource.Status{
		Source: "etcd://store/rules", Revision: revision, Digest: "digest" + revision, Rules: 1, Health: datasource.OK,
		AppliedAt: now.Add(time.Duration(-minutes) * time.Minute), HealthSince: now.Add(-30 * time.Second), CheckedAt: now.Add(-2 * time.Second),
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func cutOff(s *datasource.Status)     { s.Health, s.Problem = datasource.Unreachable, "connection refused" }
func missing(s *datasource.Status)    { s.Health = datasource.Missing }
func empty(s *datasource.Status)      { s.Digest, s.Rules = "", 0 }
func onCopy(s *datasource.Status)     { s.FromCopy = true }
func renamed(s *datasource.Status)    { s.Source = "etcd://other/rules" }
func deleted(s *datasource.Status)    { s.Deleted = true }
func onBaseline(s *datasource.Status) { s.FromBaseline = true }
func diskFull(s *datasource.Status)   { s.CopyProblem = "disk full" }
func refusing(s *datasource.Status) {
	s.LastRefusal = datasource.Refusal{Revision: "9", Digest: "digest9", At: now.Add(-time.Second), Reason: "count is -1", Current: true}
}

func serve(t *testing.T, h http.HandlerFunc) *url.URL {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	address, err := fleet.ParseAddress(server.URL)
	require.NoError(t, err)
	return address
}

func instance(t *testing.T, clock time.Time, sources ...datasource.Status) *url.URL {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(admin.Status{Version: admin.StatusVersion, Time: clock, Sources: sources})
	})
}

func TestWhoIsBehindAndWhy(t *testing.T) {
	type sources = []datasource.Status
	for name, c := range map[string]struct {
		instances sources
		newest    string
		want      []string // for each instance, "+" if it is current or else "-", and a part of the reason
	}{
		"all at the newest":     {sources{at("2", 1), at("2", 5)}, "2", []string{"+", "+"}},
		"one lags":              {sources{at("1", 9), at("2", 1)}, "2", []string{"-not seen the newest", "+"}},
		"one is cut off":        {sources{at("1", 9, cutOff), at("2", 1)}, "2", []string{"-unreachable (for 30s): connection refused", "+"}},
		"cut off, but newest":   {sources{at("2", 1, cutOff), at("2", 1)}, "2", []string{"+unreachable", "+"}},
		"restarted on a copy":   {sources{at("1", 0, cutOff, onCopy), at("2", 5)}, "2", []string{"-last good copy", "+"}},
		"all are cut off":       {sources{at("1", 9, cutOff), at("1", 9, cutOff)}, "", []string{"-unreachable", "-unreachable"}},
		"all refuse":            {sources{at("1", 9, refusing), at("1", 9, refusing)}, "9", []string{"-refused revision 9: count is -1", "-refused"}},
		"an older one refuses":  {sources{at("1", 9, refusing), at("9", 1)}, "9", []string{"-refused", "+"}},
		"never published":       {sources{at("", 0, missing, empty), at("", 0, missing, empty)}, "", []string{"+no such document", "+no such"}},
		"the store lost it":     {sources{at("1", 9, missing), at("", 0, missing, empty)}, "", []string{"+no such document", "-others still run"}},
		"lost, and an old copy": {sources{at("2", 9, missing), at("1", 0, missing, onCopy)}, "", []string{"+no such document", "-last good copy"}},
		"lost, and all keep it": {sources{at("1", 9, missing), at("1", 0, missing, onCopy)}, "", []string{"+no such document", "+last good copy"}},
		"one missed a deletion": {sources{at("1", 9, missing), at("", 0, missing, empty, deleted)}, "", []string{"-publish []", "+no such"}},
		"on the baseline":       {sources{at("", 0, cutOff, empty, onBaseline), at("2", 5)}, "2", []string{"-baseline", "+"}},
		"a copy is not kept":    {sources{at("2", 1, diskFull), at("2", 5)}, "2", []string{"+last good copy: disk full", "+"}},
		"by another address":    {sources{at("2", 1), at("2", 1, renamed)}, "2", []string{"+", "+"}},
		"another source":        {sources{at("2", 1), at("3", 1, renamed)}, "2", []string{"+", "-does not follow"}},
	} {
		t.Run(name, func(t *testing.T) {
			var addresses []*url.URL
			for _, source := range c.instances {
				addresses = append(addresses, instance(t, now, source))
			}
			report := fleet.Survey(t.Context(), http.DefaultClient, addresses)

			assert.Equal(t, c.newest, report.Sources[0].Newest)
			lost := strings.Contains(name, "lost")
			assert.Equal(t, lost, report.Sources[0].Lost)
			agree := !lost
			for i, follower := range report.Sources[0].Followers {
				current, reason := c.want[i][0] == '+', c.want[i][1:]
				assert.Equal(t, current, follower.Current, "instance %d", i)
				assert.Contains(t, follower.Reason, reason)
				assert.Equal(t, reason == "", follower.Reason == "", follower.Reason)
				agree = agree && current
			}
			assert.Equal(t, agree, report.Agree)
		})
	}
}

func TestExtraAndUnusedSources(t *testing.T) {
	common, extra := at("1", 9), at("7", 1, renamed)
	unused := datasource.Status{Source: "etcd://store/system", Health: datasource.Missing, Unused: true}
	survey := func(instances ...[]datasource.Status) fleet.Report {
		var addresses []*url.URL
		for _, sources := range instances {
			addresses = append(addresses, instance(t, now, sources...))
		}
		return fleet.Survey(t.Context(), http.DefaultClient, addresses)
	}
	plain, canary := []datasource.Status{common, unused}, []datasource.Status{common, unused, extra}

	report := survey(plain, canary)
	assert.True(t, report.Agree, "beside a canary")
	require.Len(t, report.Sources, 2)
	assert.Len(t, report.Sources[1].Followers, 1)

	report = survey(plain, canary, canary)
	assert.False(t, report.Instances[0].Current, "without a source that most have")
	assert.True(t, report.Instances[1].Current)
}

func TestAWrongClockDoesNotMakeAnOldRevisionTheNewest(t *testing.T) {
	dayAhead := instance(t, now.Add(24*time.Hour), at("1", 10-24*60))
	report := fleet.Survey(t.Context(), http.DefaultClient, []*url.URL{dayAhead, instance(t, now, at("2", 1))})
	assert.True(t, report.Runs("2"))
	assert.False(t, report.Runs("1"))
}

func TestAnInstanceThatCannotBeComparedIsNoAgreement(t *testing.T) {
	answers := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
	}
	for problem, address := range map[string]*url.URL{
		"404 Not Found":         serve(t, http.NotFound),
		"invalid character '<'": serve(t, answers("<html>")),
		"not a Sluice status":   serve(t, answers(`{"healthy":true}`)),
		"use a newer sluice":    serve(t, answers(`{"version":2,"sources":{}}`)),
		"reports no sources":    instance(t, now),
		"EOF":                   serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
	} {
		address.User = url.UserPassword("ops", "hunter2")
		report := fleet.Survey(t.Context(), http.DefaultClient, []*url.URL{address, instance(t, now, at("1", 1))})
		assert.False(t, report.Agree, problem)
		assert.Contains(t, report.Instances[0].Problem, problem)
		assert.True(t, report.Instances[1].Current, problem)

		printed, err := json.Marshal(report)
		require.NoError(t, err)
		assert.NotContains(t, string(printed), "hunter2")
	}
}

func TestParseAddress(t *testing.T) {
	for typed, want := range map[string]string{
		"web-1:9090":                 "http://web-1:9090/status",
		"[::1]:9090":                 "http://[::1]:9090/status",
		"http://web-1:9090/":         "http://web-1:9090/status",
		"https://web-1/debug/sluice": "https://web-1/debug/sluice/status",
		"web-1:9090/sluice/status":   "http://web-1:9090/sluice/status",
		"":                           "an admin address is",
		"etcd://store/rules":         "an admin address is",
		"web-1:port":                 "an admin address is",
	} {
		if address, err := fleet.ParseAddress(typed); err != nil {
			assert.True(t, strings.HasPrefix(err.Error(), want), "%s: %v", typed, err)
		} else {
			assert.Equal(t, want, address.String())
		}
	}
}
