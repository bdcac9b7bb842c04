package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/sluice/sluice/core"
)

func Example() {
	engine := core.New()
	defer engine.Close()
	err := engine.Load("code", core.Rules{
		Flow: []core.FlowRule{{Resource: "export", Grade: core.InFlight, Count: 1}},
	})
	if err != nil {
		log.Fatal(err)
	}

	entry, err := engine.Enter(context.Background(), "export")
	fmt.Println("first:", err)

	_, err = engine.Enter(context.Background(), "export")
	if blocked, ok := errors.AsType[*core.BlockError](err); ok {
		fmt.Println("second: blocked by", blocked.Kind(), "- retry after", blocked.RetryAfter())
	}

	entry.Exit(nil)
	// Output:
	// first: <nil>
	// second: blocked by flow - retry after 1s
}

// maintenance refuses inbound calls while it is switched on.
type maintenance struct{ on atomic.Bool }

var errMaintenance = errors.New("down for maintenance")

func (m *maintenance) Check(_ context.Context, call core.Call) error {
	if call.Inbound && m.on.Load() {
		return errMaintenance
	}
	return nil
}

func ExampleWithCheck() {
	check := new(maintenance)
	engine := core.New(core.WithCheck(check))
	defer engine.Close()

	check.on.Store(true)
	_, err := engine.Enter(context.Background(), "/orders", core.Inbound())
	fmt.Println(err, errors.Is(err, core.ErrBlocked), errors.Is(err, errMaintenance))
	// Output: blocked: down for maintenance true true
}
