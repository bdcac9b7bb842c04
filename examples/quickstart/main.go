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

	"github.com/sluice/sluice"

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
	mux := http.NewServeMux()
	mux.HandleFunc("GET /sayHi", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hi") })

	guard, err := sluice.Start(context.Background(), &sluice.Options{
		Rules: []string{*rules}, // a file, or a URL such as nacos://127.0.0.1:8848/hello-{kind}-rules
	})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	log.Print(http.ListenAndServe(*listen, guard.Handler(mux)))
}
