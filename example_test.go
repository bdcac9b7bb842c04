package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/core"
)

// The program also imports the driver: _ "github.com/sluice/sluice/datasource/nacos".
func ExampleStart() {
	ctx, mux := context.Background(), http.NewServeMux()

	guard, err := sluice.Start(ctx, &sluice.Options{
		App:   "orders",
		Rules: []string{"nacos://127.0.0.1:8848/orders-{kind}-rules?group=SENTINEL_GROUP"},
		Redis: "redis://127.0.0.1:6379",
		Admin: "127.0.0.1:9090",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	log.Print(http.ListenAndServe(":8080", guard.Handler(mux)))
}

func ExampleGuard_Engine() {
	ctx := context.Background()
	guard, err := sluice.Start(ctx, &sluice.Options{Baseline: []byte(`[{"resource": "export", "count": 0}]`)})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	_, err = guard.Engine().Enter(ctx, "export")
	fmt.Println(errors.Is(err, core.ErrBlocked))
	// Output: true
}
