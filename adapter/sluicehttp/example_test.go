package sluicehttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

func ExampleHandler() {
	engine := core.New()
	defer engine.Close()
	if err := engine.Load("example", core.Rules{ParamFlow: []core.ParamFlowRule{
		{Resource: "/orders/{id}", Count: 1, Duration: time.Minute}, // for each order
	}}); err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "order ", r.PathValue("id")) })

	handler := sluicehttp.Handler(engine, mux, &sluicehttp.Options{
		Origin: func(r *http.Request) string { return r.Header.Get("S-user") },
		Args: func(r *http.Request) []core.CallOption {
			return []core.CallOption{core.WithArg(r.PathValue("id"))}
		},
		Blocked: func(w http.ResponseWriter, _ *http.Request, refusal *core.BlockError) {
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, "try again in ", refusal.RetryAfter().Round(time.Second))
		},
	})

	for _, path := range []string{"/orders/1", "/orders/2", "/orders/1"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 order 1
	// 200 order 2
	// 429 try again in 1m0s
}

func ExampleTransport() {
	engine := core.New()
	defer engine.Close()
	products := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer products.Close()
	ctx := context.Background()

	client := &http.Client{Transport: sluicehttp.Transport(engine, nil, &sluicehttp.TransportOptions{
		Timeout: 3 * time.Second,
		Fallback: func(*http.Request, error) (*http.Response, error) {
			return &http.Response{Body: io.NopCloser(strings.NewReader(`{"name": "unknown"}`))}, nil
		},
	})}
	ctx = sluicehttp.WithTemplate(ctx, "/products/{id}")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, products.URL+"/products/42", nil)
	if err != nil {
		log.Fatal(err)
	}
	response, err := client.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fmt.Println(response.Status, string(body), err)
	// Output: 200 OK {"name": "unknown"} <nil>
}
