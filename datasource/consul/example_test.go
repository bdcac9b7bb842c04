package consul_test

import (
	"fmt"
	"log"

	"github.com/hashicorp/consul/api"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/consul"
)

func ExampleNew() {
	config := &api.Config{Address: "127.0.0.1:8500"}
	client, err := api.NewClient(config)
	if err != nil {
		log.Fatal(err)
	}

	key, err := consul.New(client, config, "orders/flow")
	if err != nil {
		log.Fatal(err)
	}
	src := datasource.New(key)
	defer src.Close()

	fmt.Println(src.Name())
	// Output: consul://127.0.0.1:8500/orders/flow
}
