// Breaker shows an order service riding out a slow product service. The rule
// opens for 5 s when over 80% of at least 5 calls in 5 s take longer than 1 s.
//
//	go run ./examples/breaker
//
// To keep the rule in a config center:
//
//	sluice push etcd://127.0.0.1:2379/orders/degrade examples/breaker/rules.json
//	go run ./examples/breaker -rules etcd://127.0.0.1:2379/orders/degrade
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/consul"
	_ "github.com/sluice/sluice/datasource/etcd"
	_ "github.com/sluice/sluice/datasource/nacos"
)

func main() {
	rules := flag.String("rules", "examples/breaker/rules.json", "file or URL of the rules")
	flag.Parse()
	if err := run(context.Background(), *rules, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, rules string, out io.Writer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, fmt.Errorf("%s has no breaker that opens and closes", rules))
	defer cancel()
	story := log.New(out, "", 0)
	engine := core.New(core.WithBreakerListener(func(change core.BreakerChange) {
		story.Println("  the breaker is", change.To)
	}))
	defer engine.Close()
	src, err := datasource.Open(ctx, rules)
	if err != nil {
		return err
	}
	binding, err := datasource.Bind(ctx, engine, src)
	if err != nil {
		return err
	}
	defer binding.Close()

	var product productService
	products := httptest.NewServer(&product)
	defer products.Close()
	orders := httptest.NewServer(newOrderService(engine, resolveTo(products.Listener.Addr())))
	defer orders.Close()

	story.Println("The product service takes 1.2 s.")
	product.delay.Store(int64(1200 * time.Millisecond))
	if err := orderUntil(ctx, orders, placeholder, story); err != nil {
		return err
	}
	story.Println("The product service is quick again.")
	product.delay.Store(0)
	return orderUntil(ctx, orders, "teapot", story)
}

// orderUntil sends five requests at a time until the replies have some text.
func orderUntil(ctx context.Context, orders *httptest.Server, text string, story *log.Logger) error {
	for {
		var customers errgroup.Group
		var replies [5]string
		for i := range replies {
			customers.Go(func() (err error) {
				replies[i], err = get(ctx, orders.Client(), orders.URL+"/orders/42")
				return err
			})
		}
		if err := customers.Wait(); err != nil {
			return err
		}
		if strings.Contains(replies[0], text) {
			story.Println("  customers see", replies[0])
			return nil
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// resolveTo stands in for service discovery: every host is at one address.
func resolveTo(address net.Addr) http.RoundTripper {
	return &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address.String())
	}}
}

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
