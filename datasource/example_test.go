package datasource_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// rulesFile makes a file that allows five calls a second.
func rulesFile() (path string, remove func()) {
	dir, err := os.MkdirTemp("", "rules")
	if err != nil {
		log.Fatal(err)
	}
	path = filepath.Join(dir, "rules.json")
	if err := os.WriteFile(path, []byte(`[{"resource": "/sayHi", "count": 5}]`), 0o600); err != nil {
		log.Fatal(err)
	}
	return path, func() { _ = os.RemoveAll(dir) }
}

func ExampleBind() {
	ctx := context.Background()
	url, remove := rulesFile()
	defer remove()
	engine := core.New()
	defer engine.Close()
	copyDir := filepath.Dir(url)

	src, err := datasource.Open(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	binding, err := datasource.Bind(ctx, engine, src, datasource.WithCopyDir(copyDir))
	if err != nil {
		log.Fatal(err)
	}
	defer binding.Close()

	status := binding.Status()
	fmt.Println(status.Health, status.Rules)
	// Output: ok 1
}

func ExampleSource_Edit() {
	ctx := context.Background()
	url, remove := rulesFile()
	defer remove()
	src, err := datasource.Open(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()
	before, _ := src.Read(ctx)

	_, err = src.Edit(ctx, func(rules *core.Rules) error {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: "createOrder", Count: 100})
		return nil
	})
	fmt.Println(err)

	// A plain write over the revision from before the edit is refused.
	_, err = src.Write(ctx, []byte("[]"), before.Revision)
	fmt.Println(errors.Is(err, datasource.ErrConflict))
	// Output:
	// <nil>
	// true
}
