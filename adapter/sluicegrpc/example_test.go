package sluicegrpc_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sluice/sluice/adapter/sluicegrpc"
	"github.com/sluice/sluice/core"
)

func ExampleUnaryServerInterceptor() {
	engine := core.New()
	defer engine.Close()
	if err := engine.Load("example", core.Rules{Flow: []core.FlowRule{{Resource: "grpc.health.v1.Health/Check", Count: 0}}}); err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(sluicegrpc.UnaryServerInterceptor(engine, nil)))
	defer server.Stop()
	pb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	_, err = pb.NewHealthClient(conn).Check(context.Background(), &pb.HealthCheckRequest{})
	fmt.Println(err)
	// Output: rpc error: code = ResourceExhausted desc = blocked by a rule (flow)
}
