package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

func Example() {
	ctx := context.Background()
	engine := core.New()
	defer engine.Close()
	source, err := datasource.Open(ctx, "testdata/rules.json") // limits "createOrders"
	if err != nil {
		log.Fatal(err)
	}
	binding, err := datasource.Bind(ctx, engine, source)
	if err != nil {
		log.Fatal(err)
	}
	defer binding.Close()

	handler := admin.New(engine, admin.WithSources(binding))
	internal := http.NewServeMux() // served where only operators can reach it
	internal.Handle("/sluice/", handler)

	if entry, err := engine.Enter(ctx, "createOrder"); err == nil {
		entry.Exit(nil)
	}
	for _, rule := range handler.Status().Rules {
		fmt.Printf("%s: unmatched %t, nearest %s\n", rule.Resource, rule.Unmatched, rule.Nearest)
	}
	// Output: createOrders: unmatched true, nearest createOrder
}

func ExampleHandler_Collector() {
	engine := core.New()
	defer engine.Close()
	handler := admin.New(engine)

	registry := prometheus.NewRegistry()
	registry.MustRegister(handler.Collector())

	if entry, err := engine.Enter(context.Background(), "createOrder"); err == nil {
		defer entry.Exit(nil)
	}
	families, _ := registry.Gather()
	for _, family := range families {
		if family.GetName() == "sluice_in_flight" {
			fmt.Println(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: 1
}
