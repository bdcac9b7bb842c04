package adapter_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// An exchange stands for what some framework gives its middleware.
type exchange struct {
	method, target, route, peer string
	header                      map[string][]string // by names in lower case
	status                      int
}

func (x *exchange) Peer() string                { return x.peer }
func (x *exchange) Values(name string) []string { return x.header[strings.ToLower(name)] }
func (x *exchange) SetHeader(_, _ string)       {}
func (x *exchange) Send(reply adapter.Reply)    { x.status = reply.Status }

// This is a whole adapter for a framework that is not built on net/http.
func ExampleGuard_Begin() {
	engine := core.New()
	defer engine.Close()
	if err := engine.Load("example", core.Rules{Flow: []core.FlowRule{{Resource: "DELETE:/orders/{id}"}}}); err != nil {
		log.Fatal(err)
	}

	guard := adapter.NewGuard[*exchange](engine, nil, nil)
	middleware := func(ctx context.Context, x *exchange, next func(context.Context, *exchange)) {
		call, err := guard.Begin(ctx, x, adapter.Request{Method: x.method, Target: x.target, Route: x.route, Fields: x})
		if err != nil {
			x.Send(guard.Refusal(x, err))
			return
		}
		outcome := core.Failure // stands if next panics
		defer func() { call.End(outcome) }()
		for name, value := range call.Headers() {
			x.SetHeader(name, value)
		}
		next(call, x)
		outcome = guard.Outcome(x, x.status)
	}

	for _, method := range []string{"GET", "DELETE"} {
		x := &exchange{method: method, target: "/orders/7", route: "/orders/:id"}
		middleware(context.Background(), x, func(_ context.Context, x *exchange) { x.status = 200 })
		fmt.Println(method, x.status)
	}
	// Output:
	// GET 200
	// DELETE 429
}
