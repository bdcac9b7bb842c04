package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/proxy"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const short = 100 * time.Millisecond

// A front is a running proxy and its upstream.
type front struct {
	*adaptertest.Client
	upstream    *httptest.Server
	connections atomic.Int64 // that the upstream has accepted
	stop        func()
	stopped     chan struct{}
}

func start(t *testing.T, engine *adaptertest.Engine, options proxy.Options, handler http.HandlerFunc) *front {
	f := &front{upstream: httptest.NewUnstartedServer(handler), stopped: make(chan struct{})}
	f.upstream.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			f.connections.Add(1)
		}
	}
	f.upstream.Start()
	t.Cleanup(f.upstream.Close)

	options.Logger = slog.New(slog.DiscardHandler)
	p := proxy.New(engine.Engine, adaptertest.Must(proxy.ParseUpstream(f.upstream.URL)), &options)
	listener := adaptertest.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer close(f.stopped)
		adaptertest.Equal(t, "Serve", p.Serve(ctx, listener), nil)
	}()
	t.Cleanup(func() { <-f.stopped })
	f.Client, f.stop = adaptertest.NewClient(t, "http://"+listener.Addr().String()), stop
	return f
}

// send writes raw bytes to the proxy.
func (f *front) send(t *testing.T, text string) net.Conn {
	conn := adaptertest.Must(net.Dial("tcp", strings.TrimPrefix(f.URL, "http://")))
	t.Cleanup(func() { conn.Close() })
	adaptertest.Must(io.WriteString(conn, text))
	return conn
}

func statusLine(conn net.Conn) string {
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line)
}

func repeatTarget(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }
func staySilent(_ http.ResponseWriter, r *http.Request)   { <-r.Context().Done() }

func TestNoSpellingGetsRoundARule(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(1, "/a/b", "/dir/"))
	f := start(t, engine, proxy.Options{}, repeatTarget)
	f.Want(http.StatusOK, "/a/b")
	for _, spelling := range []string{
		"/a/b", "/a/b?x", "//a/b", "/a//b", "/a/b/", "/a/./b", "/x/../a/b", "/../a/b", "/%61/b", "/a%2Fb", "/a%2fb",
		"/x/%2e%2E/a/b", "/x%2F..%2Fa/b", "/a;x/b;jsessionid=1", "/x/..;/a/b", "/a/b;%2Fx", `/a\b`, "/a%5Cb", "/a/b/c/..",
		"/a//../b", "/a//%2e%2e/b", `/a/\..\b`, "/a/%2e%2e/../b",
	} {
		f.Want(http.StatusTooManyRequests, spelling)
	}
	f.Want(http.StatusOK, "/dir/")
	f.Want(http.StatusTooManyRequests, "//dir/.")
	for _, target := range []string{"/a/B", "/a/bc", "/a%252Fb", "//c/../d%2Fe;f?g=%20&a", "/c?z=1&ids=1;2&off=10%"} {
		adaptertest.Equal(t, "what the upstream got", f.Get(target).Body, target)
	}
}

func TestGatewayRules(t *testing.T) {
	adaptertest.Gateway(t, "/orders/1", func(engine *adaptertest.Engine, trusted []netip.Prefix) *adaptertest.Client {
		return start(t, engine, proxy.Options{TrustedProxies: trusted}, repeatTarget).Client
	})
}

func TestGroupsAndOrigin(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{
		APIGroups: []core.APIGroup{{Name: "api", Paths: []core.PathPattern{{Pattern: "/api/**", Match: core.MatchPrefix}}}},
		Authority: []core.AuthorityRule{{Resource: "api", LimitApp: "crawler", Deny: true}},
	})
	start(t, engine, proxy.Options{}, repeatTarget).Want(http.StatusOK, "/api/a", "S-user: crawler")
	f := start(t, engine, proxy.Options{OriginHeader: "s-user"}, repeatTarget)
	f.Want(http.StatusTooManyRequests, "/x/../api/a", "S-user: crawler")
	f.Want(http.StatusOK, "/other", "S-user: crawler")
	f.Want(http.StatusOK, "/api/a", "S-user: shop")
}

func TestForwardingHeaders(t *testing.T) {
	get := func(options proxy.Options) string {
		return start(t, adaptertest.NewEngine(t, core.Rules{}), options, func(w http.ResponseWriter, r *http.Request) {
			host, _, _ := strings.Cut(r.Host, ":")
			fmt.Fprint(w, host, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"], r.Header["X-Real-Ip"])
		}).Get("/", "Host: shop.test", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https", "X-Real-IP: 192.0.2.1").Body
	}
	adaptertest.Equal(t, "by default", get(proxy.Options{}), "shop.test[127.0.0.1] [http] []")
	adaptertest.Equal(t, "with options", get(proxy.Options{TrustedProxies: adaptertest.Loopback, RewriteHost: true}),
		"127.0.0.1[192.0.2.1, 127.0.0.1] [https] [192.0.2.1]")
}

func TestNoUpgradeToHTTP2(t *testing.T) {
	f := start(t, adaptertest.NewEngine(t, core.Rules{}), proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Upgrade"])
	})
	for offer, want := range map[string]string{"h2c": "[]", "websocket, H2C": "[]", "websocket": "[websocket]"} {
		adaptertest.Equal(t, offer, f.Get("/", "Connection: Upgrade", "Upgrade: "+offer).Body, want)
	}
}

func TestUpstreamFailuresOpenABreaker(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Breaker("/a"))
	f := start(t, engine, proxy.Options{Timeout: short}, staySilent)
	f.Want(http.StatusGatewayTimeout, "/a")
	f.upstream.Close()
	f.Want(http.StatusBadGateway, "/a")
	engine.Ended("/a", 2, 2)
	f.Want(http.StatusTooManyRequests, "/a")
}

func TestRuleTimeout(t *testing.T) {
	rules := adaptertest.Breaker("/a")
	rules.Degrade[0].Timeout = short
	engine := adaptertest.NewEngine(t, rules)
	start(t, engine, proxy.Options{}, staySilent).Want(http.StatusGatewayTimeout, "/a")
	engine.Ended("/a", 1, 1)
}

func TestSlowClientsDoNotRunOutARuleTimeout(t *testing.T) {
	t.Parallel()
	const timeout, size = 2 * time.Second, 32 << 20 // more than sockets hold
	rules := adaptertest.Breaker("/a")
	rules.Degrade[0].Timeout = timeout
	engine := adaptertest.NewEngine(t, rules)
	f := start(t, engine, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodGet {
			_, _ = w.Write(make([]byte, size))
		}
	})
	upload := f.send(t, "POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nx")
	download := f.send(t, "GET /a HTTP/1.0\r\n\r\n")
	time.Sleep(timeout * 5 / 4)
	adaptertest.Must(io.WriteString(upload, "x"))
	adaptertest.Equal(t, "slow upload", statusLine(upload), "HTTP/1.1 200 OK")
	adaptertest.Equal(t, "slow download is whole", adaptertest.Must(io.Copy(io.Discard, download)) > size, true)
	engine.Ended("/a", 2, 0)
}

func TestEscapesSurviveBesideCharactersThatNeedThem(t *testing.T) {
	f := start(t, adaptertest.NewEngine(t, core.Rules{}), proxy.Options{}, repeatTarget)
	reply := adaptertest.Must(io.ReadAll(f.send(t, "GET /a%2Fb/x|é(1) HTTP/1.0\r\n\r\n")))
	_, target, _ := strings.Cut(string(reply), "\r\n\r\n")
	adaptertest.Equal(t, "what the upstream got", target, "/a%2Fb/x%7C%C3%A9(1)")
}

func TestSessionIDsStayOutOfNames(t *testing.T) {
	const report = "/report;type=full-year-export"
	engine := adaptertest.NewEngine(t, adaptertest.Limit(0, report))
	f := start(t, engine, proxy.Options{}, repeatTarget)
	const path = "/cart;v=1;jsessionid=01234%2F56789.node1/items"
	adaptertest.Equal(t, "what the upstream got", f.Get(path).Body, path)
	names := slices.Sorted(maps.Keys(maps.Collect(engine.Resources())))
	adaptertest.Equal(t, "resources", strings.Join(names, " "), "/cart/items /cart;v=1;jsessionid=")
	f.Want(http.StatusTooManyRequests, report)
}

func TestNoSpellingGetsAFreshCountUnderARegexRule(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{Flow: []core.FlowRule{{Resource: "/api/.*", Regex: true, Count: 1}}})
	f := start(t, engine, proxy.Options{}, repeatTarget)
	f.Want(http.StatusOK, "/api/orders")
	f.Want(http.StatusTooManyRequests, "/api/1%2Fx/../orders")
	f.Want(http.StatusTooManyRequests, "/api/2/a%5Cb/../../orders")
}

func TestClientFaultsAreNoFailures(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	f := start(t, engine, proxy.Options{Timeout: short}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	})
	for _, request := range []string{
		"POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n",
		"POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\nstall",
		"GET /a HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: é\r\n\r\n",
		"CONNECT shop.test:443 HTTP/1.1\r\nHost: shop.test:443\r\n\r\n",
		"POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\nTrailer: a b\r\n\r\n0\r\n\r\n",
		"GET http://é.xn--0/a HTTP/1.1\r\nHost: h\r\n\r\n",
		"GET http:a HTTP/1.1\r\nHost: h\r\n\r\n",
	} {
		adaptertest.Equal(t, request, statusLine(f.send(t, request)), "HTTP/1.1 400 Bad Request")
	}
	engine.Ended("/a", 2, 0)
	f.Want(http.StatusRequestHeaderFieldsTooLarge, "/a", "Cookie: "+strings.Repeat("x", 100<<10))
}

func TestRefusedClientCannotHoldItsConnection(t *testing.T) {
	f := start(t, adaptertest.NewEngine(t, adaptertest.Limit(0, "/a")), proxy.Options{Timeout: short}, repeatTarget)
	reply := adaptertest.Must(io.ReadAll(f.send(t, "POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\nstall")))
	adaptertest.Equal(t, "refused", strings.HasPrefix(string(reply), "HTTP/1.1 429"), true)
}

func TestClientThatStopsReadingIsDropped(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	f := start(t, engine, proxy.Options{Timeout: time.Second}, func(w http.ResponseWriter, _ *http.Request) {
		for block := make([]byte, 64<<10); ; {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	f.send(t, "GET /a HTTP/1.1\r\nHost: h\r\n\r\n")
	engine.Ended("/a", 1, 0)
}

func TestTimeoutBoundsStallsAndNotTransfers(t *testing.T) {
	t.Parallel()
	const patience = 4 * time.Second
	rules := adaptertest.Breaker("/socket")
	rules.Degrade[0].Timeout = patience
	engine := adaptertest.NewEngine(t, rules)
	f := start(t, engine, proxy.Options{Timeout: patience}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/socket":
			adaptertest.Echoer(w, r)
		case "/stream":
			adaptertest.Ticker(w, r)
		default:
			_, _ = io.Copy(io.Discard, r.Body)
		}
	})
	socket, hangUp := f.Dial("/socket"), f.Follow("/stream")
	upload := f.send(t, "POST /upload HTTP/1.1\r\nHost: h\r\nContent-Length: 30\r\n\r\n")
	for range 30 {
		time.Sleep(patience / 20)
		adaptertest.Must(io.WriteString(upload, "x"))
	}
	adaptertest.Equal(t, "slow upload", statusLine(upload), "HTTP/1.1 200 OK")
	adaptertest.Echoes(t, socket)
	engine.Ended("/socket", 1, 0)
	adaptertest.Equal(t, "open streams", engine.Stats("/stream").InFlight, 1)
	hangUp()
	engine.Ended("/stream", 1, 0)
}

func TestUpstreamConnectionsArePooled(t *testing.T) {
	const clients = 20
	var arrived sync.WaitGroup
	f := start(t, adaptertest.NewEngine(t, core.Rules{}), proxy.Options{}, func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	})
	for range 3 {
		arrived.Add(clients)
		var round sync.WaitGroup
		for range clients {
			round.Go(func() { f.Want(http.StatusOK, "/") })
		}
		round.Wait()
	}
	adaptertest.Equal(t, "connections", f.connections.Load(), clients)
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	arrived, release, reply := make(chan struct{}), make(chan struct{}), make(chan string)
	f := start(t, adaptertest.NewEngine(t, core.Rules{}), proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-release
		}
		repeatTarget(w, r)
	})
	go func() { reply <- f.Get("/slow").Body }()
	<-arrived
	f.stop()
	adaptertest.Eventually(t, "the listener to close", func() bool { return f.Get("/").Status == 0 })
	close(release)
	adaptertest.Equal(t, "reply", <-reply, "/slow")
}

func TestShutdownCutsWhatOutlastsTheGrace(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	streams, sockets := start(t, engine, proxy.Options{Grace: short}, adaptertest.Ticker), start(t, engine, proxy.Options{}, adaptertest.Echoer)
	defer streams.Follow("/")()
	socket := sockets.Dial("/")
	for _, f := range []*front{streams, sockets} {
		f.stop()
		<-f.stopped
	}
	_, err := socket.Read(make([]byte, 1))
	adaptertest.Equal(t, "reading the WebSocket", err, io.EOF)
	engine.Ended("/", 2, 0)
}

func TestParseUpstream(t *testing.T) {
	adaptertest.Equal(t, "URL", adaptertest.Must(proxy.ParseUpstream("HTTPS://orders:9000/")).String(), "https://orders:9000")
	for _, bad := range []string{"", "orders:9000", "ftp://orders", "http://", "http://orders/api", "http://u:secret@orders", "http://u:secret@%"} {
		if _, err := proxy.ParseUpstream(bad); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}
