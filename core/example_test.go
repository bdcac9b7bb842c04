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

func ExampleEntry_Charge() {
	engine := core.New()
	defer engine.Close()
	err := engine.Load("code", core.Rules{
		Quota: []core.QuotaRule{{Resource: "chat", Limit: 1000, Per: core.PerHour, By: []core.Selector{"arg:user"}}},
	})
	if err != nil {
		log.Fatal(err)
	}

	chat := func(ctx context.Context, user string) error {
		entry, err := engine.Enter(ctx, "chat", core.WithNamedArg("user", user))
		if err != nil {
			return err
		}
		if left, ok := entry.Allowance(); ok {
			fmt.Println(left.Remaining, "of", left.Limit, "left")
		}
		tokens, err := askModel(entry.Context())
		entry.Charge(tokens)
		entry.Exit(err)
		return err
	}
	for range 3 {
		if err := chat(context.Background(), "ann"); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// 999 of 1000 left
	// 398 of 1000 left
	// blocked by a rule (quota): "chat" admits 1000 calls in any hour for each argument "user"
}

func askModel(context.Context) (tokens int, err error) { return 600, nil }
