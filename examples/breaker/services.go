package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

// A productService takes as long as it is told to.
type productService struct{ delay atomic.Int64 }

func (s *productService) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(time.Duration(s.delay.Load()))
	fmt.Fprint(w, "a teapot")
}

const placeholder = "a product (details later)"

// newOrderService describes orders, which takes a call to the product service.
func newOrderService(engine *core.Engine, base http.RoundTripper) http.Handler {
	products := &http.Client{Transport: sluicehttp.Transport(engine, base, &sluicehttp.TransportOptions{
		Timeout: 3 * time.Second,
		Fallback: func(*http.Request, error) (*http.Response, error) {
			return &http.Response{Body: io.NopCloser(strings.NewReader(placeholder))}, nil
		},
	})}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		ctx := sluicehttp.WithTemplate(r.Context(), "/products/{id}")
		product, err := get(ctx, products, "http://product-service/products/"+url.PathEscape(r.PathValue("id")))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, "an order for ", product)
	})
	return sluicehttp.Handler(engine, mux, nil)
}
