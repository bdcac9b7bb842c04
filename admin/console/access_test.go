package console

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	editorToken = "editor-token-0123456789"
	viewerToken = "viewer-token-0123456789"
	oneRule     = `[{"resource":"a","count":1}]`
)

var (
	users   = []User{{"ed", editorToken, true}, {"vi", viewerToken, false}}
	proxies = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
)

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func TestWhoMayReadAndWrite(t *testing.T) {
	local := Options{Writes: true}
	byToken := Options{Writes: true, Users: users}
	byProxy := Options{Writes: true, TrustedProxies: proxies, Editors: []string{"ed"}, Hosts: []string{"console.example.com"}}
	named := func(names ...string) http.Header { return http.Header{"X-Forwarded-User": names} }
	for name, c := range map[string]struct {
		options     Options
		peer, host  string
		header      http.Header
		read, write int
	}{
		"read-only by default":          {read: 200, write: 403},
		"local":                         {options: local, read: 200, write: 200},
		"local, from another machine":   {options: local, peer: "10.1.0.9:1", read: 403, write: 403},
		"local, behind a reverse proxy": {options: local, header: http.Header{"X-Forwarded-For": {"10.1.0.9"}}, read: 403, write: 403},
		"local, rebound":                {options: local, host: "other.example.com:9091", read: 403, write: 403},
		"cross-site":                    {options: local, header: http.Header{"Sec-Fetch-Site": {"cross-site"}}, read: 200, write: 403},
		"from another port":             {options: local, header: http.Header{"Origin": {"http://127.0.0.1:8080"}}, read: 200, write: 403},
		"a form":                        {options: local, header: http.Header{"Content-Type": {"text/plain"}}, read: 200, write: 403},

		"editor":                 {options: byToken, peer: "10.9.0.9:1", host: "any.example.com", header: bearer(editorToken), read: 200, write: 200},
		"editor, without writes": {options: Options{Users: users}, header: bearer(editorToken), read: 200, write: 403},
		"viewer":                 {options: byToken, header: bearer(viewerToken), read: 200, write: 403},
		"no token, on loopback":  {options: byToken, read: 401, write: 401},
		"wrong token":            {options: byToken, header: bearer(editorToken + "x"), read: 401, write: 401},
		"a name and no proxy":    {options: byToken, header: named("ed"), read: 401, write: 401},

		"proxy's editor":     {options: byProxy, peer: "10.1.0.9:1", host: "console.example.com", header: named("ed"), read: 200, write: 200},
		"proxy's viewer":     {options: byProxy, peer: "[::ffff:10.1.0.9]:1", header: named("vi"), read: 200, write: 403},
		"proxy, two names":   {options: byProxy, peer: "10.1.0.9:1", header: named("ed", "vi"), read: 403, write: 403},
		"proxy, no name":     {options: byProxy, peer: "10.1.0.9:1", read: 403, write: 403},
		"proxy, rebound":     {options: byProxy, peer: "10.1.0.9:1", host: "other.example.com", header: named("ed"), read: 403, write: 403},
		"past the proxy":     {options: byProxy, peer: "10.2.0.9:1", header: named("ed"), read: 403, write: 403},
		"past it, on the VM": {options: byProxy, header: named("ed"), read: 403, write: 403},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, ruleFile(t, "[]"), c.options)
			send := func(method, path string) int {
				r := newRequest(method, path+"?source="+f.source, f.begin(oneRule), c.header)
				if c.peer != "" {
					r.RemoteAddr = c.peer
				}
				if c.host != "" {
					r.Host = c.host
				}
				return f.send(r).Code
			}
			for path := range f.reads {
				assert.Equal(t, c.read, send(http.MethodGet, path), path)
			}
			assert.Equal(t, c.write, send(http.MethodPost, "publish"))
			assert.Equal(t, c.write == 200, f.stored() == oneRule)
		})
	}
}

func TestAViewerCannotWriteByAnyRoute(t *testing.T) {
	const shadow = `[{"resource":"a","count":1,"mode":"shadow"}]`
	f := start(t, ruleFile(t, shadow), Options{Writes: true, Users: users})
	e := f.begin(oneRule)
	e.Force = true
	paths := slices.Concat(slices.Collect(maps.Keys(f.edits)), slices.Collect(maps.Keys(f.reads)), slices.Collect(maps.Keys(f.files)))
	for _, path := range append(paths, "session", "status/../publish", "page.js/publish", "publish/") {
		for _, method := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
			code := f.send(newRequest(method, path, e, bearer(viewerToken))).Code
			if f.edits[path] != nil || (method != "GET" && method != "HEAD") {
				assert.GreaterOrEqual(t, code, 400, "%s %s", method, path)
			}
		}
	}
	assert.Equal(t, shadow, f.stored())
	assert.Contains(t, f.logs.Log(), `msg="edit refused" user=vi`)
	assert.NotContains(t, f.logs.Log(), viewerToken)
}

func TestThePageIsServedBeforeSigningInButNeverInAFrame(t *testing.T) {
	f := start(t, ruleFile(t, "[]"), Options{Users: users})
	response := f.send(newRequest(http.MethodGet, "", edit{}, nil))
	assert.Contains(t, response.Body.String(), "Sign in")
	assert.Contains(t, response.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'")
}

func TestUnsafeOptionsAreRefused(t *testing.T) {
	for want, options := range map[string]Options{
		"at least 20":       {Users: []User{{Name: "a", Token: "short"}}},
		"of ASCII":          {Users: []User{{Name: "a", Token: strings.Repeat("é", 20)}}},
		"an earlier user":   {Users: []User{users[0], {Name: "b", Token: editorToken}}},
		"has no name":       {Users: []User{{Token: editorToken}}},
		"a trusted proxy":   {Editors: []string{"ed"}},
		"claim any name":    {TrustedProxies: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}},
		"admin port":        {InstanceDNS: []string{"orders.test"}},
		"http or https URL": {Instances: []string{"ftp://a"}},
	} {
		_, err := New(nil, &options)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), editorToken)
	}
}

func TestParseUsers(t *testing.T) {
	parsed, err := ParseUsers("\ufeff# the team\r\red  Editor\t" + editorToken + " \r\nvi viewer " + viewerToken)
	require.NoError(t, err)
	assert.Equal(t, users, parsed)

	parsed, err = ParseUsers("\xff\xfe" + strings.Join(strings.Split("vi viewer "+viewerToken, ""), "\x00") + "\x00")
	require.NoError(t, err)
	assert.Equal(t, users[1:], parsed, "UTF-16")

	for text, want := range map[string]string{
		"\ned " + editorToken:           "line 2",
		"ed " + editorToken + " editor": "line 1",
		"# nobody":                      "no users",
		"e\x00d\x00 \x00e\x00":          "UTF-8",
	} {
		_, err := ParseUsers(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), editorToken)
	}
}

func FuzzParseUsers(f *testing.F) {
	f.Add("ed editor " + editorToken + "\n# note\nvi viewer x")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseUsers(text)
		require.NotEqual(t, err != nil, len(parsed) > 0, "either users or an error")
		for _, u := range parsed {
			require.NotEmpty(t, u.Name)
			require.NotEmpty(t, u.Token)
		}
	})
}
