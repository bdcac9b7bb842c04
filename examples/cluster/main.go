// Cluster runs three instances that share a limit of 60 calls a second through
// Redis, while each is offered 200.
//
//	go run ./examples/cluster -redis redis://127.0.0.1:6379
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

const rule = `{"resource": "createOrder", "count": 60, "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1}}`

const (
	instances = 3
	duration  = 3 * time.Second
)

func main() {
	redis := flag.String("redis", "redis://127.0.0.1:6379", "URL of Redis")
	flag.Parse()
	passed, err := run(context.Background(), *redis, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("In %v the instances admitted %v calls, %d in all.\n", duration, passed, passed[0]+passed[1]+passed[2])
}

func run(ctx context.Context, redis string, timeout time.Duration) (passed [instances]int, err error) {
	var fleet errgroup.Group
	for i := range passed {
		fleet.Go(func() (err error) {
			passed[i], err = instance(ctx, redis, timeout)
			return err
		})
	}
	err = fleet.Wait()
	return passed, err
}

// instance would be a process of its own. It shares nothing but Redis.
func instance(ctx context.Context, redis string, timeout time.Duration) (passed int, err error) {
	tokens, err := cluster.OpenWith(ctx, redis, "example", cluster.Options{FleetSize: instances, Timeout: timeout})
	if err != nil {
		return 0, err
	}
	defer tokens.Close()
	engine := core.New(core.WithCluster(tokens))
	defer engine.Close()
	rules, err := converter.Decode([]byte(rule))
	if err != nil {
		return 0, err
	}
	if err := engine.Load("example", rules); err != nil {
		return 0, err
	}

	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if entry, err := engine.Enter(ctx, "createOrder"); err == nil {
			passed++
			entry.Exit(nil)
		}
	}
	return passed, nil
}
