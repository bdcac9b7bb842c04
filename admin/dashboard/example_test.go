package dashboard_test

import (
	"context"
	"log"
	"net/netip"

	"github.com/sluice/sluice/admin/dashboard"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

func ExampleConnect() {
	ctx := context.Background()
	engine := core.New()
	defer engine.Close()
	source, err := datasource.Open(ctx, "flow-rules.json")
	if err != nil {
		log.Fatal(err)
	}
	flowRules, err := datasource.Bind(ctx, engine, source)
	if err != nil {
		log.Fatal(err)
	}
	defer flowRules.Close()

	link, err := dashboard.Connect(engine, "10.0.0.5:8858", "orders", &dashboard.Options{
		Listen:  "0.0.0.0",
		Peers:   []netip.Prefix{netip.MustParsePrefix("10.0.0.5/32")},
		Writes:  true,
		Sources: map[core.Kind]*datasource.Binding{core.KindFlow: flowRules},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer link.Close()
}
