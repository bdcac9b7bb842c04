package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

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

func ExampleEngine_Enter() {
	engine := core.New()
	defer engine.Close()
	err := engine.Load("code", core.Rules{
		ParamFlow: []core.ParamFlowRule{{Resource: "showProduct", Count: 1, Duration: time.Minute}},
	})
	if err != nil {
		log.Fatal(err)
	}

	handle := func(ctx context.Context, productID int) error {
		entry, err := engine.Enter(ctx, "showProduct", core.WithOrigin("mobile"), core.WithArg(productID))
		if blocked, ok := errors.AsType[*core.BlockError](err); ok {
			fmt.Println("blocked by", blocked.Kind(), "- retry after", blocked.RetryAfter().Round(time.Second))
		}
		if err != nil {
			return err
		}
		err = showProduct(entry.Context(), productID)
		entry.Exit(err)
		return err
	}
	for _, productID := range []int{7, 7, 8} {
		_ = handle(context.Background(), productID)
	}
	// Output:
	// product 7
	// blocked by param-flow - retry after 1m0s
	// product 8
}

func showProduct(_ context.Context, id int) error {
	_, err := fmt.Println("product", id)
	return err
}
