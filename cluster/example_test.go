package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
)

func Example() {
	ctx := context.Background()
	tokens, err := cluster.Open(ctx, "redis://127.0.0.1:6379", "orders")
	if err != nil {
		log.Fatal(err)
	}
	defer tokens.Close()

	engine := core.New(core.WithCluster(tokens))
	defer engine.Close()

	// Rules usually come from a datasource.
	err = engine.Load("example", core.Rules{Flow: []core.FlowRule{{
		Resource: "createOrder", Count: 1000,
		ClusterMode: true, Cluster: core.ClusterConfig{FlowID: 101, Global: true},
	}}})
	if err != nil {
		log.Fatal(err)
	}

	entry, err := engine.Enter(ctx, "createOrder")
	if errors.Is(err, core.ErrBlocked) {
		fmt.Println("the fleet has had its 1,000 calls this second")
	}
	entry.Exit(nil)
}

func ExampleNew() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()

	tokens, err := cluster.New(ctx, client, "orders", cluster.Options{
		Timeout:   100 * time.Millisecond, // Redis is in another region
		FleetSize: 12,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer tokens.Close()
}

// An instance that can't reach Redis starts on its share of the limit.
func ExampleCluster_Health() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") },
	})
	defer client.Close()
	tokens, err := cluster.New(ctx, client, "orders", cluster.Options{FleetSize: 4, NoState: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	defer tokens.Close()

	budget := tokens.Flow(core.FlowRule{Count: 10, Cluster: core.ClusterConfig{FlowID: 101, Global: true, Window: time.Minute}})
	defer budget.Release()
	passed := 0
	for range 1000 {
		if budget.Take(ctx, 1, nil).OK {
			passed++
		}
	}
	fmt.Println("connected:", tokens.Health().Connected)
	fmt.Println("passed:", passed, "of the fleet's 600 a minute")
	// Output:
	// connected: false
	// passed: 150 of the fleet's 600 a minute
}
