package driver_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
)

// variable reads rules from an environment variable.
type variable struct{ addr driver.Address }

func (v variable) Name() string { return v.addr.Name() }
func (v variable) Close() error { return nil }

func (v variable) Read(context.Context) (driver.Document, error) {
	text, found := os.LookupEnv(v.addr.Key)
	if !found {
		return driver.Document{}, fmt.Errorf("%w: variable %s", driver.ErrNotFound, v.addr.Key)
	}
	doc := driver.Document{Data: []byte(text)}
	doc.Revision = doc.Digest()
	return doc, nil
}

func (v variable) Watch(ctx context.Context, changed func(driver.Change)) error {
	changed(driver.Change{}) // in place; with nothing to announce, polling finds the changes
	<-ctx.Done()
	return ctx.Err()
}

func init() {
	driver.Register("env", driver.Opener{
		Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) {
			return variable{addr}, nil
		},
	})
}

func Example() {
	if err := os.Setenv("EXAMPLE_RULES", `[{"resource": "/sayHi", "count": 5}]`); err != nil {
		log.Fatal(err)
	}
	src, err := datasource.Open(context.Background(), "env:///EXAMPLE_RULES")
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()
	doc, err := src.Read(context.Background())
	fmt.Printf("%s %v\n", doc.Data, err)
	// Output: [{"resource": "/sayHi", "count": 5}] <nil>
}
