package dashboard_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/admin/dashboard"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/admintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const registered = `{"success":true,"code":0,"msg":"success","data":null}`

// A console plays the Dashboard's server, which is published only as source code.
type console struct {
	t     *testing.T
	link  *dashboard.Link
	beats chan url.Values
}

func connect(t *testing.T, p *admintest.Process, options dashboard.Options) *console {
	return connectTo(t, registered, p, options)
}

func connectTo(t *testing.T, reply string, p *admintest.Process, options dashboard.Options) *console {
	t.Helper()
	c := &console{t: t, beats: make(chan url.Values, 100)}
	registry := http.NewServeMux()
	registry.HandleFunc("POST /console/registry/machine", func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		c.beats <- r.PostForm
		_, _ = io.WriteString(w, reply)
	})
	server := httptest.NewServer(registry)
	t.Cleanup(server.Close)

	options.Logger = p.Logger
	var err error
	c.link, err = dashboard.Connect(p.Engine, server.URL+"/console", "订单 & co", &options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.link.Close()) })
	return c
}

func (c *console) send(method, command string, form url.Values, adjust ...func(*http.Request)) (status int, reply string) {
	c.t.Helper()
	r, err := http.NewRequestWithContext(c.t.Context(), method, "http://"+c.link.Addr().String()+"/"+command, strings.NewReader(form.Encode()))
	require.NoError(c.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=UTF-8")
	for _, change := range adjust {
		change(r)
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return response.StatusCode, string(body)
}

func (c *console) get(command string) string {
	c.t.Helper()
	status, reply := c.send(http.MethodGet, command, nil)
	require.Equal(c.t, http.StatusOK, status, reply)
	return reply
}

func TestHeartbeatAnnouncesTheListener(t *testing.T) {
	p := admintest.Start(t)
	first, second := connect(t, p, dashboard.Options{}), connect(t, p, dashboard.Options{Gateway: true})
	assert.NotEqual(t, first.link.Addr(), second.link.Addr())

	for appType, c := range []*console{first, second} {
		beat := <-c.beats
		assert.Equal(t, c.link.Addr().String(), beat.Get("ip")+":"+beat.Get("port"))
		assert.Equal(t, "127.0.0.1", beat.Get("ip"))
		assert.GreaterOrEqual(t, c.link.Addr().Port(), uint16(8719))
		assert.Equal(t, "订单 & co", beat.Get("app"))
		assert.Equal(t, strconv.Itoa(appType), beat.Get("app_type"))
		assert.Equal(t, "1.8.9-sluice", beat.Get("v"))
		assert.Regexp(t, `^\d{13}$`, beat.Get("version"))
	}
}

func TestHeartbeatAnnouncesAnotherAddress(t *testing.T) {
	for advertise, want := range map[string]string{"127.0.0.9:1234": "127.0.0.9", "0.0.0.0:1234": "127.0.0.1"} {
		beat := <-connect(t, admintest.Start(t), dashboard.Options{Advertise: netip.MustParseAddrPort(advertise)}).beats
		assert.Equal(t, want+":1234", beat.Get("ip")+":"+beat.Get("port"))
	}
}

func TestAFailedHeartbeatIsLogged(t *testing.T) {
	for reply, logged := range map[string]string{
		`{"success":false,"code":-1,"msg":"invalid ip"}`: "refused: invalid ip",
		"<html>Log in</html>":                            "not a Sentinel Dashboard's",
	} {
		p := admintest.Start(t)
		connectTo(t, reply, p, dashboard.Options{})
		admintest.Await(t, logged, func() bool { return strings.Contains(p.Log(), logged) })
	}
}

func TestConnectRefusesUnsafeOrSenselessOptions(t *testing.T) {
	p := admintest.Start(t)
	type sources = map[core.Kind]*datasource.Binding
	flow := p.Bind(`[]`, datasource.WithKind(core.KindFlow)).Binding
	custom := p.Bind(`[]`, datasource.WithConverter(func([]byte) (core.Rules, error) { return core.Rules{}, nil })).Binding
	c := httptest.NewServer(http.NotFoundHandler())
	defer c.Close()

	for want, options := range map[string]dashboard.Options{
		"0.0.0.0 needs a list of peers": {Listen: "0.0.0.0"},
		"[::]:0 needs a list of peers":  {Listen: "[::]:0"},
		"calls back to an IP address":   {Listen: ":8719"},
		"need a source":                 {Writes: true},
		"cannot be written":             {Writes: true, Sources: sources{core.KindFlow: custom}},
		"but holds flow rules":          {Writes: true, Sources: sources{core.KindDegrade: flow}},
		`no rules of kind "flows"`:      {Writes: true, Sources: sources{"flows": flow}},
	} {
		_, err := dashboard.Connect(p.Engine, c.URL, "orders", &options)
		assert.ErrorContains(t, err, want)
	}
	_, err := dashboard.Connect(p.Engine, c.URL, " ", nil)
	assert.ErrorContains(t, err, "application name")
	_, err = dashboard.Connect(p.Engine, "", "orders", nil)
	assert.ErrorContains(t, err, "host:port")
}

func TestBrowsersAndStrangersAreRefused(t *testing.T) {
	p := admintest.Start(t)
	open := connect(t, p, dashboard.Options{})
	for name, adjust := range map[string]func(*http.Request){
		"origin":      func(r *http.Request) { r.Header.Set("Origin", "null") },
		"fetch":       func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "none") },
		"referer":     func(r *http.Request) { r.Header.Set("Referer", "http://page.example/") },
		"a host name": func(r *http.Request) { r.Host = "rebound.example:8719" },
	} {
		status, _ := open.send(http.MethodGet, "getRules?type=flow", nil, adjust)
		assert.Equal(t, http.StatusForbidden, status, name)
	}

	for network, want := range map[string]int{"192.0.2.0/24": http.StatusForbidden, "127.0.0.0/8": http.StatusOK} {
		c := connect(t, p, dashboard.Options{Peers: []netip.Prefix{netip.MustParsePrefix(network)}})
		status, _ := c.send(http.MethodGet, "getRules?type=flow", nil, func(r *http.Request) { r.Header.Set("X-Forwarded-For", "192.0.2.1") })
		assert.Equal(t, want, status, network)
	}
}

func TestCommandsOfAnIdleMachine(t *testing.T) {
	c := connect(t, admintest.Start(t), dashboard.Options{})
	for command, want := range map[string]string{
		"getRules?type=flow":        "200 []",
		"getRules?type=degrade":     "200 []",
		"getRules?type=system":      "200 []",
		"getRules?type=authority":   "200 []",
		"getParamFlowRules":         "200 []",
		"gateway/getRules":          "200 []",
		"gateway/getApiDefinitions": "200 []",
		"clusterNode?type=zero":     "200 []",
		"metric":                    "200 ",
		"metric?startTime=0":        "200 ",
		"getClusterMode":            `200 {"mode":-1,"lastModified":-1,"clientAvailable":false,"serverAvailable":false}`,
		"getRules?type=param-flow":  "400 invalid type",
		"metric?startTime=noon":     "400 startTime and endTime are milliseconds since 1970",
		"setSwitch?value=false":     "400 Unknown command `setSwitch`",
		"setClusterMode?mode=1":     "400 Unknown command `setClusterMode`",
	} {
		status, reply := c.send(http.MethodGet, command, nil)
		assert.Equal(t, want, strconv.Itoa(status)+" "+reply, command)
	}
}
