// Chain limits a shared query when it is reached through one route, and leaves
// it alone for the other, so that browsing cannot crowd out buying.
//
//	go run ./examples/chain
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// Two a minute, through /order/query only.
const rule = `{"resource": "queryGoods", "count": 2, "statIntervalInMs": 60000, "strategy": 2, "refResource": "/order/query"}`

func main() {
	engine := core.New()
	defer engine.Close()
	rules, err := converter.Decode([]byte(rule))
	if err == nil {
		err = engine.Load("example", rules)
	}
	if err != nil {
		log.Fatal(err)
	}

	handle := func(w http.ResponseWriter, r *http.Request) {
		// The request's context says which route this is.
		goods, err := core.Do(r.Context(), engine, "queryGoods", queryGoods, nil)
		if errors.Is(err, core.ErrBlocked) {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, goods)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/order/query", handle)
	mux.HandleFunc("/order/save", handle)
	server := httptest.NewServer(sluicehttp.Handler(engine, mux, nil))
	defer server.Close()

	for _, path := range []string{"/order/save", "/order/query"} {
		var statuses []int
		for range 4 {
			response, err := server.Client().Get(server.URL + path)
			if err != nil {
				log.Fatal(err)
			}
			response.Body.Close()
			statuses = append(statuses, response.StatusCode)
		}
		fmt.Println(path, statuses)
	}
}

func queryGoods(context.Context) (string, error) { return "a teapot", nil }
