package etcd_test

import (
	"fmt"
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/etcd"
)

func ExampleNew() {
	client, err := clientv3.NewFromURL("http://127.0.0.1:2379")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	src := datasource.New(etcd.New(client, "/orders/flow"))
	defer src.Close() // the client stays open

	fmt.Println(src.Name())
	// Output: etcd://127.0.0.1:2379//orders/flow
}
