package nacos_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/nacos"
)

func Example() {
	src, err := datasource.Open(context.Background(), "nacos://app:secret@127.0.0.1/orders-flow-rules?group=SENTINEL_GROUP")
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()
	fmt.Println(src.Name())
	// Output: nacos://127.0.0.1:8848/orders-flow-rules?group=SENTINEL_GROUP&namespace=public
}

func ExampleNew() {
	var client config_client.IConfigClient // the program's own, from clients.NewConfigClient
	ctx, engine := context.Background(), core.New()
	defer engine.Close()

	rules, err := nacos.New(client, "orders-flow-rules", "SENTINEL_GROUP")
	if err != nil {
		log.Fatal(err)
	}
	binding, err := datasource.Bind(ctx, engine, datasource.New(rules))
	if err != nil {
		log.Fatal(err)
	}
	defer binding.Close()
}
