package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice/core"
)

func ExampleWithPriority() {
	ctx, engine := context.Background(), core.New()
	defer engine.Close()
	err := engine.Load("code", core.Rules{Flow: []core.FlowRule{
		{Resource: "db", Grade: core.InFlight, Count: core.NoCeiling, Adaptive: true},
	}})
	if err != nil {
		log.Fatal(err)
	}

	entry, err := engine.Enter(ctx, "db", core.WithPriority(core.PriorityCritical))
	if err != nil {
		return // shed: the database is overloaded
	}
	defer entry.Exit(nil)
	fmt.Println(core.PriorityOf(entry.Context()))
	// Output: critical
}

func ExampleDo_retries() {
	ctx, engine := context.Background(), core.New()
	defer engine.Close()
	err := engine.Load("code", core.Rules{Flow: []core.FlowRule{
		{Resource: "inventory", Grade: core.InFlight, Count: core.NoCeiling, RetryBudget: 0.1},
	}})
	if err != nil {
		log.Fatal(err)
	}
	errBusy, attempts := errors.New("busy"), 0
	fetchStock := func(context.Context) (int, error) {
		if attempts++; attempts == 1 {
			return 0, errBusy
		}
		return 7, nil
	}

	stock, err := core.Do(ctx, engine, "inventory", fetchStock, &core.DoOptions[int]{
		Timeout:    time.Second, // for each attempt
		Idempotent: true,
		IsOverload: func(err error) bool { return errors.Is(err, errBusy) },
	})
	fmt.Println(stock, err, attempts)
	// Output: 7 <nil> 2
}
