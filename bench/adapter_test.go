package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/httprate"
	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/sluice/sluice/adapter/proxy"
	"github.com/sluice/sluice/adapter/sluiceecho"
	"github.com/sluice/sluice/adapter/sluicegin"
	"github.com/sluice/sluice/adapter/sluicegrpc"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

// adapterRoutes are a service's routes, as net/http and as Gin or Echo spell them.
var adapterRoutes = [][2]string{
	{"/health", "/health"}, {"/orders", "/orders"}, {"/orders/{id}", "/orders/:id"},
	{"/orders/{id}/items", "/orders/:id/items"}, {"/products", "/products"}, {"/products/{id}", "/products/:id"},
}

func adapterEngine(b *testing.B) *core.Engine {
	b.Helper()
	return engineWith(b, rateRules(plenty, "/orders", "/orders/{id}", "shop.Orders/Get", "GET:http://products"))
}

// statusOnly is a response writer that costs nothing.
type statusOnly struct {
	header http.Header
	status int
}

func (w *statusOnly) Header() http.Header            { return w.header }
func (w *statusOnly) Write(data []byte) (int, error) { return len(data), nil }
func (w *statusOnly) WriteHeader(status int)         { w.status = status }

// timeHandlers compares a framework with and without its adapter. The difference
// is what a passing request costs.
func timeHandlers(b *testing.B, bare, guarded http.Handler) {
	b.Helper()
	for _, route := range [][2]string{{"fixed", "/orders"}, {"wildcard", "/orders/42"}} {
		for i, handler := range []http.Handler{bare, guarded} {
			b.Run(route[0]+"/"+[]string{"bare", "sluice"}[i], func(b *testing.B) {
				w := &statusOnly{header: http.Header{}}
				r := httptest.NewRequestWithContext(b.Context(), http.MethodGet, route[1], nil)
				r.Header = http.Header{"Accept": {"*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"bench"}}
				b.ReportAllocs()
				for b.Loop() {
					r.Pattern = ""
					if handler.ServeHTTP(w, r); w.status != http.StatusNoContent {
						b.Fatal("status", w.status)
					}
				}
			})
		}
	}
}

func noContent(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func BenchmarkNetHTTP(b *testing.B) {
	mux := http.NewServeMux()
	for _, route := range adapterRoutes {
		mux.HandleFunc("GET "+route[0], noContent)
	}
	timeHandlers(b, mux, sluicehttp.Handler(adapterEngine(b), mux, nil))
}

// BenchmarkNetHTTPPerRoute has the guard inside the mux, which spares a look-up.
func BenchmarkNetHTTPPerRoute(b *testing.B) {
	bare, guarded, guard := http.NewServeMux(), http.NewServeMux(), sluicehttp.Middleware(adapterEngine(b), nil)
	for _, route := range adapterRoutes {
		bare.HandleFunc("GET "+route[0], noContent)
		guarded.Handle("GET "+route[0], guard(http.HandlerFunc(noContent)))
	}
	timeHandlers(b, bare, guarded)
}

// BenchmarkRequest has the routes of BenchmarkNetHTTP and 256 clients. It reports the
// time that a limiter adds to that of the bare mux.
func BenchmarkRequest(b *testing.B) {
	mux := http.NewServeMux()
	for _, route := range adapterRoutes {
		mux.HandleFunc("GET "+route[0], noContent)
	}
	requests := make([]*http.Request, 256)
	for i := range requests {
		requests[i] = httptest.NewRequestWithContext(b.Context(), http.MethodGet, fmt.Sprint("/orders/", 1000+i), nil)
		requests[i].RemoteAddr = fmt.Sprintf("203.0.113.%d:4711", i)
	}
	serve := func(b *testing.B, handler http.Handler) {
		w := &statusOnly{header: http.Header{}}
		for i := range b.N {
			r := requests[i%len(requests)]
			r.Pattern = ""
			clear(w.header)
			if handler.ServeHTTP(w, r); w.status != http.StatusNoContent {
				b.Fatal("status", w.status)
			}
		}
	}
	timeAdded := func(name string, handler http.Handler) {
		b.Run(name, func(b *testing.B) {
			serve(b, mux)
			bare := b.Elapsed()
			b.ResetTimer()
			serve(b, handler)
			b.ReportMetric(float64(b.Elapsed()-bare)/float64(b.N), "ns/op")
		})
	}

	timeAdded("wildcard/sluice", sluicehttp.Handler(adapterEngine(b), mux, nil))
	b.Run("wildcard/rate", func(b *testing.B) {
		limiter := rate.NewLimiter(plenty, plenty)
		for b.Loop() {
			limiter.Allow()
		}
	})

	rules := rateRules(plenty, "/orders/{id}")
	rules.APIGroups = []core.APIGroup{{Name: "orders", Paths: []core.PathPattern{{Pattern: "/orders/**", Match: core.MatchPrefix}}}}
	rules.GatewayFlow = []core.GatewayFlowRule{{Resource: "orders", Count: plenty, Param: core.GatewayParam{Part: core.ClientIP}}}
	timeAdded("group-by-ip/sluice", sluicehttp.Handler(engineWith(b, rules), mux, nil))
	timeAdded("group-by-ip/httprate", httprate.LimitByIP(plenty, time.Second)(mux)) //nolint:staticcheck // deprecated, but what most services use

	// With the mux hidden, the rules must find the request by its path.
	for _, n := range []int{10, 10_000} {
		names := []string{"GET:/orders/:id"}
		for i := range n - 1 {
			names = append(names, fmt.Sprintf("/things%d/{id}/parts/{part}", i))
		}
		timeAdded(fmt.Sprint(n, "-templates/sluice"), sluicehttp.Handler(engineWith(b, rateRules(plenty, names...)), http.HandlerFunc(mux.ServeHTTP), nil))
	}
}

// BenchmarkWithContext is the least that any middleware pays to pass a value on.
func BenchmarkWithContext(b *testing.B) {
	type key struct{}
	bare := http.HandlerFunc(noContent)
	var next http.Handler = bare
	b.Run("copy", func(b *testing.B) {
		w, r := &statusOnly{}, httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)
		b.ReportAllocs()
		for b.Loop() {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, true)))
		}
	})
}

func BenchmarkGin(b *testing.B) {
	gin.SetMode(gin.ReleaseMode)
	router := func(middleware ...gin.HandlerFunc) http.Handler {
		router := gin.New()
		router.Use(middleware...)
		for _, route := range adapterRoutes {
			router.GET(route[1], func(c *gin.Context) { c.Status(http.StatusNoContent) })
		}
		return router
	}
	timeHandlers(b, router(), router(sluicegin.Middleware(adapterEngine(b), nil)))
}

func BenchmarkEcho(b *testing.B) {
	router := func(middleware ...echo.MiddlewareFunc) http.Handler {
		router := echo.New()
		router.Use(middleware...)
		for _, route := range adapterRoutes {
			router.GET(route[1], func(c echo.Context) error { return c.NoContent(http.StatusNoContent) })
		}
		return router
	}
	timeHandlers(b, router(), router(sluiceecho.Middleware(adapterEngine(b), nil)))
}

func timeCalls(b *testing.B, name string, call func(context.Context) error) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		ctx := b.Context()
		b.ReportAllocs()
		for b.Loop() {
			if err := call(ctx); err != nil {
				b.Fatal(err)
			}
		}
	})
}

type idleStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *idleStream) Context() context.Context { return s.ctx }

// BenchmarkGRPC times the interceptors around handlers that do nothing.
func BenchmarkGRPC(b *testing.B) {
	const method = "/shop.Orders/Get"
	engine := adapterEngine(b)

	unary, unaryInfo := sluicegrpc.UnaryServerInterceptor(engine, nil), &grpc.UnaryServerInfo{FullMethod: method}
	timeCalls(b, "unary-server/sluice", func(ctx context.Context) error {
		_, err := unary(ctx, nil, unaryInfo, func(context.Context, any) (any, error) { return nil, nil })
		return err
	})
	stream, streamInfo := sluicegrpc.StreamServerInterceptor(engine, nil), &grpc.StreamServerInfo{FullMethod: method}
	idle := &idleStream{ctx: b.Context()}
	timeCalls(b, "stream-server/sluice", func(context.Context) error {
		return stream(nil, idle, streamInfo, func(any, grpc.ServerStream) error { return nil })
	})
	client := sluicegrpc.UnaryClientInterceptor(engine, nil)
	timeCalls(b, "unary-client/sluice", func(ctx context.Context) error {
		return client(ctx, method, nil, nil, nil, func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil })
	})
}

func BenchmarkDo(b *testing.B) {
	engine := adapterEngine(b)
	timeCalls(b, "plain/sluice", func(ctx context.Context) error {
		_, err := core.Do(ctx, engine, "/orders", func(context.Context) (int, error) { return 1, nil }, nil)
		return err
	})
}

type cannedTransport struct{ body io.ReadCloser }

func (t cannedTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: t.body}, nil
}

func BenchmarkTransport(b *testing.B) {
	bare := cannedTransport{io.NopCloser(http.NoBody)}
	r := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "http://products/42", nil)
	for i, transport := range []http.RoundTripper{bare, sluicehttp.Transport(adapterEngine(b), bare, nil)} {
		timeCalls(b, "canned/"+[]string{"bare", "sluice"}[i], func(context.Context) error {
			response, err := transport.RoundTrip(r)
			if err != nil {
				return err
			}
			return response.Body.Close()
		})
	}
}

// BenchmarkProxy sends requests over loopback from 16 clients a core. "bare" is a
// ReverseProxy as it comes; "pooled" has the proxy's pool of upstream connections.
func BenchmarkProxy(b *testing.B) {
	for _, size := range []struct {
		name  string
		bytes int
	}{{"1KB", 1 << 10}, {"1MB", 1 << 20}} {
		body := make([]byte, size.bytes)
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
		b.Cleanup(upstream.Close)
		target := &url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()}

		for _, peer := range []struct {
			name      string
			idleConns int
		}{{"bare", http.DefaultMaxIdleConnsPerHost}, {"pooled", 1024}} {
			b.Run(size.name+"/"+peer.name, func(b *testing.B) {
				transport := &http.Transport{MaxIdleConnsPerHost: peer.idleConns}
				defer transport.CloseIdleConnections()
				reverse := httputil.NewSingleHostReverseProxy(target)
				reverse.Transport = transport
				front := httptest.NewServer(reverse)
				defer front.Close()
				timeFetches(b, front.URL+"/orders")
			})
		}
		b.Run(size.name+"/sluice", func(b *testing.B) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				b.Fatal(err)
			}
			front, done := proxy.New(adapterEngine(b), target, nil), make(chan error)
			go func() { done <- front.Serve(b.Context(), listener) }()
			b.Cleanup(func() { <-done })
			timeFetches(b, "http://"+listener.Addr().String()+"/orders")
		})
	}
}

func timeFetches(b *testing.B, url string) {
	b.Helper()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
	defer client.CloseIdleConnections()
	b.SetParallelism(16)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			response, err := client.Get(url)
			if err != nil {
				b.Error(err)
				return
			}
			_, err = io.Copy(io.Discard, response.Body)
			response.Body.Close()
			if err != nil || response.StatusCode != http.StatusOK {
				b.Error(response.Status, err)
				return
			}
		}
	})
	b.StopTimer()
}
