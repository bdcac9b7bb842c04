// Quickstart serves /sayHi under the rules in a file or a config center. Edit
// them while it runs.
//
//	go run ./examples/quickstart
//	go run ./examples/quickstart -rules nacos://127.0.0.1:8848/hello-flow-rules
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"

	// Keep the driver of the store that you use. A file needs none.
	_ "github.com/sluice/sluice/datasource/consul"
	_ "github.com/sluice/sluice/datasource/etcd"
	_ "github.com/sluice/sluice/datasource/nacos"
)

var (
	rules  = flag.String("rules", "examples/quickstart/rules.json", "file or URL of the rules")
	listen = flag.String("listen", "127.0.0.1:8080", "address to listen on")
)

func main() {
	flag.Parse()
	ctx, engine := context.Background(), core.New()
	src, err := datasource.Open(ctx, *rules) // a file, or nacos://, etcd://, consul://
	check(err)
	_, err = datasource.Bind(ctx, engine, src) // the rules are in force, and stay current
	check(err)
	http.HandleFunc("GET /sayHi", sayHi)
	check(http.ListenAndServe(*listen, sluicehttp.Handler(engine, http.DefaultServeMux, nil)))
}

func sayHi(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hi") }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
