package datasource_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/datasource"
)

func ExampleSource_Publish() {
	dir, err := os.MkdirTemp("", "rules")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	src, err := datasource.Open(ctx, filepath.Join(dir, "flow.json"))
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()

	proposal, err := src.Propose(ctx, []byte(`[{"resource": "createOrder", "count": 100}]`), "flow")
	if err != nil {
		log.Fatal(err) // bad rules, or the store can't be read
	}
	for _, change := range proposal.Changes {
		fmt.Println(change)
	}
	if _, err := src.Publish(ctx, proposal, &datasource.PublishOptions{Author: "ana"}); err != nil {
		log.Fatal(err)
	}
	// Output: + flow: "createOrder" admits 100 calls a second
}
