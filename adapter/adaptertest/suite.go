package adaptertest

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// A Framework is an adapter under test. C is what its hooks are given.
type Framework[C any] struct {
	// Router returns a guarded router that gives handler the requests of any method
	// for /orders/{id} and /files/{*path}, as the framework spells them.
	Router func(engine *core.Engine, options *adapter.Options[C], handler http.HandlerFunc) http.Handler

	// Start stands in for Router if the framework is not built on net/http. It serves
	// on the listener until the test ends, and answers a panic with 500. It can run
	// handler with [Record]. The tests of streams, upgrades and uploads are left out.
	Start func(t *testing.T, listener net.Listener, engine *core.Engine, options *adapter.Options[C], handler http.HandlerFunc)

	// OrdersRoute is that spelling of /orders/{id}, and FilesName the resource
	// of the other route.
	OrdersRoute, FilesName string

	// NoRouteByPath says that a request with no route is named by its path, since
	// the framework does not tell middleware that there is none.
	NoRouteByPath bool

	// Header and Param read a request's header and its route's variable.
	Header, Param func(c C, name string) string
}

// Record runs the suite's handler for a framework that is not built on net/http.
func Record(ctx context.Context, handler http.HandlerFunc, target string) (status int, body []byte) {
	w := httptest.NewRecorder()
	handler(w, httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
	return w.Code, w.Body.Bytes()
}

const orders = "/orders/{id}"

const (
	ok      = http.StatusOK
	refused = http.StatusTooManyRequests
)

// Run tests a framework over real connections.
func (f Framework[C]) Run(t *testing.T) {
	t.Run("Limit", f.limit)
	t.Run("ExactUnderLoad", f.exactUnderLoad)
	t.Run("Names", f.names)
	t.Run("Exempt", f.exempt)
	t.Run("Blocked", f.blocked)
	t.Run("Origin", f.origin)
	t.Run("HotArguments", f.hotArguments)
	t.Run("Failures", f.failures)
	t.Run("Nested", f.nested)
	t.Run("Gateway", f.gateway)
	t.Run("Groups", f.groups)
	t.Run("Spellings", f.spellings)
	t.Run("Mounts", f.mounts)
	t.Run("OneDecision", f.oneDecision)
	t.Run("HealthChecks", f.healthChecks)
	t.Run("Quotas", f.quotas)
	t.Run("Priorities", f.priorities)
	t.Run("Shed", f.shed)
	t.Run("ForbiddenRetry", f.forbiddenRetry)
	t.Run("Swap", f.swap)
	if f.Router != nil {
		t.Run("Stream", f.stream)
		t.Run("StreamTime", f.streamTime)
		t.Run("WebSocket", f.webSocket)
		t.Run("Upload", f.upload)
	}
}

func (f Framework[C]) serve(t *testing.T, engine *Engine, options *adapter.Options[C], handler http.HandlerFunc) *Client {
	if f.Router == nil {
		listener := Must(net.Listen("tcp", "127.0.0.1:0"))
		f.Start(t, listener, engine.Engine, options, handler)
		return NewClient(t, "http://"+listener.Addr().String())
	}
	server := httptest.NewUnstartedServer(f.Router(engine.Engine, options, handler))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // panics are expected
	server.Start()
	t.Cleanup(server.Close)
	return NewClient(t, server.URL)
}

// obey answers with the status that the query asks for.
func obey(w http.ResponseWriter, r *http.Request) {
	switch asked := r.URL.Query().Get("status"); asked {
	case "":
		_, _ = io.WriteString(w, "served")
	case "panic":
		panic("asked to")
	default:
		w.WriteHeader(Must(strconv.Atoi(asked)))
	}
}

func (f Framework[C]) limit(t *testing.T) {
	engine := NewEngine(t, Limit(2, orders))
	client := f.serve(t, engine, nil, obey)
	Equal(t, "body", client.Get("/orders/1").Body, "served")
	client.Want(ok, "/orders/2?x=1")
	reply := client.Get("/%6frders/3")
	if reply.Status == http.StatusNotFound { // the framework routes on the escaped path
		reply = client.Get("/orders/3")
	}
	Equal(t, "status", reply.Status, refused)
	Equal(t, "Retry-After", reply.Header.Get("Retry-After"), "1")
	Equal(t, "body", reply.Body, "Too Many Requests\n")
	client.Want(ok, "/files/a")
	engine.Advance(time.Second)
	client.Want(ok, "/orders/4")
	engine.Ended(orders, 3, 0)
}

func (f Framework[C]) exactUnderLoad(t *testing.T) {
	var served atomic.Int64
	client := f.serve(t, NewEngine(t, Limit(50, orders)), nil, func(http.ResponseWriter, *http.Request) { served.Add(1) })
	var clients sync.WaitGroup
	for i := range 16 {
		clients.Go(func() {
			for range 10 {
				client.Get(fmt.Sprint("/orders/", i))
			}
		})
	}
	clients.Wait()
	Equal(t, "requests served", served.Load(), 50)
}

func (f Framework[C]) names(t *testing.T) {
	for _, test := range []struct {
		options      adapter.Options[C]
		target, want string
	}{
		{target: "/files/a/b", want: f.FilesName},
		{adapter.Options[C]{Naming: adapter.JavaMethodNames}, "/orders/1", "GET:" + orders},
		{adapter.Options[C]{Naming: adapter.SentinelGolangNames}, "/orders/1", "GET:" + f.OrdersRoute},
		{adapter.Options[C]{Naming: adapter.JavaMethodNames, Resource: func(_ C, name string) string { return "/shop" + name }}, "/orders/1", "GET:/shop" + orders},
		{adapter.Options[C]{Resource: func(_ C, name string) string { return "no route" + strings.TrimPrefix(name, "/nowhere") }}, "/nowhere", "no route"},
	} {
		f.serve(t, NewEngine(t, Limit(0, test.want)), &test.options, obey).Want(refused, test.target)
	}
}

func (f Framework[C]) exempt(t *testing.T) {
	rules := Limit(0, orders, "all")
	rules.APIGroups = []core.APIGroup{{Name: "all", Paths: []core.PathPattern{{Pattern: "/orders/**", Match: core.MatchPrefix}}}}
	engine := NewEngine(t, rules)
	client := f.serve(t, engine, &adapter.Options[C]{Resource: func(C, string) string { return "" }}, obey)
	client.Want(ok, "/orders/1")
	if !f.NoRouteByPath {
		f.serve(t, engine, nil, obey).Want(http.StatusNotFound, "/nowhere")
	}
	Equal(t, "inbound calls", engine.InboundStats().Passed, 0)
}

func (f Framework[C]) blocked(t *testing.T) {
	options := &adapter.Options[C]{Blocked: func(w http.ResponseWriter, c C, refusal *core.BlockError) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = fmt.Fprint(w, refusal.Kind(), " ", f.userHeader(c))
	}}
	reply := f.serve(t, NewEngine(t, Limit(0, orders)), options, obey).Get("/orders/1", "S-user: shop")
	Equal(t, "status", reply.Status, http.StatusServiceUnavailable)
	Equal(t, "body", reply.Body, "flow shop")
	Equal(t, "Retry-After where waiting cannot help", reply.Header.Get("Retry-After"), "")
}

func (f Framework[C]) userHeader(c C) string { return f.Header(c, "S-user") }

func (f Framework[C]) origin(t *testing.T) {
	engine := NewEngine(t, core.Rules{Authority: []core.AuthorityRule{{Resource: orders, LimitApp: "crawler", Deny: true}}})
	f.serve(t, engine, nil, obey).Want(ok, "/orders/1", "S-user: crawler")
	client := f.serve(t, engine, &adapter.Options[C]{Origin: f.userHeader}, obey)
	client.Want(refused, "/orders/1", "S-user: crawler")
	client.Want(ok, "/orders/1", "S-user: shop")
}

func (f Framework[C]) hotArguments(t *testing.T) {
	engine := NewEngine(t, core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: orders, Count: 1}}})
	client := f.serve(t, engine, &adapter.Options[C]{Args: func(c C) []core.CallOption {
		return []core.CallOption{core.WithArg(f.Param(c, "id"))}
	}}, obey)
	client.Want(ok, "/orders/1")
	client.Want(ok, "/orders/2")
	client.Want(refused, "/orders/1")
}

func (f Framework[C]) failures(t *testing.T) {
	engine := NewEngine(t, Breaker(orders))
	client := f.serve(t, engine, nil, obey)
	client.Want(http.StatusNotFound, "/orders/1?status=404")
	client.Want(http.StatusBadGateway, "/orders/1?status=502")
	if status := client.Get("/orders/1?status=panic").Status; status != 0 && status != http.StatusInternalServerError {
		t.Errorf("a panic gave %d", status)
	}
	engine.Ended(orders, 3, 2)
	engine.Advance(2500 * time.Millisecond)
	Equal(t, "Retry-After of the open breaker", client.Get("/orders/1").Header.Get("Retry-After"), "8")

	engine = NewEngine(t, core.Rules{})
	client = f.serve(t, engine, &adapter.Options[C]{IsFailure: func(_ C, status int) bool { return status == http.StatusGone }}, obey)
	for _, status := range []string{"410", "500", "503", "panic"} {
		client.Get("/orders/1?status=" + status)
	}
	engine.Ended(orders, 4, 2)
}

func (f Framework[C]) nested(t *testing.T) {
	serve := func(rule core.FlowRule, options *adapter.Options[C]) *Client {
		rule.Resource = "query"
		engine := NewEngine(t, core.Rules{Flow: []core.FlowRule{rule}})
		return f.serve(t, engine, options, func(w http.ResponseWriter, r *http.Request) {
			entry, err := engine.Enter(r.Context(), "query")
			if entry.Exit(nil); err != nil {
				w.WriteHeader(refused)
			}
		})
	}
	client := serve(core.FlowRule{Strategy: core.Chain, RefResource: orders}, nil)
	client.Want(refused, "/orders/1")
	client.Want(ok, "/files/a")

	for entrance, options := range map[string]*adapter.Options[C]{"sentinel_spring_web_context": nil, "public": {Entrance: "public"}} {
		client = serve(core.FlowRule{Strategy: core.Chain, RefResource: entrance, Count: 1}, options)
		client.Want(ok, "/orders/1")
		client.Want(refused, "/files/a")
	}

	client = serve(core.FlowRule{LimitApp: "crawler"}, &adapter.Options[C]{Origin: f.userHeader})
	client.Want(refused, "/orders/1", "S-user: crawler")
	client.Want(ok, "/orders/1", "S-user: shop")
}
