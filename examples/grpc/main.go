// Grpc guards both ends of a gRPC connection: the server with a limit, and the
// client with a breaker and a fallback. It uses the standard health service, so
// that nothing needs generating.
//
//	go run ./examples/grpc
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/adapter/sluicegrpc"
	"github.com/sluice/sluice/core"
)

const method = "grpc.health.v1.Health/Check"

func newServer(engine *core.Engine) *grpc.Server {
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(sluicegrpc.UnaryServerInterceptor(engine, nil)),
		grpc.ChainStreamInterceptor(sluicegrpc.StreamServerInterceptor(engine, nil)))
	pb.RegisterHealthServer(server, health.NewServer())
	return server
}

func dial(engine *core.Engine, address string) (*grpc.ClientConn, error) {
	options := &sluicegrpc.ClientOptions{Timeout: 5 * time.Second, Fallback: fallback}
	return grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(sluicegrpc.UnaryClientInterceptor(engine, options)),
		grpc.WithChainStreamInterceptor(sluicegrpc.StreamClientInterceptor(engine, options)))
}

func fallback(_ context.Context, _ string, _, reply any, err error) error {
	if reply, ok := reply.(*pb.HealthCheckResponse); ok {
		reply.Status = pb.HealthCheckResponse_NOT_SERVING
		return nil
	}
	return err
}

func main() {
	serverEngine, clientEngine := core.New(), core.New()
	defer serverEngine.Close()
	defer clientEngine.Close()
	check(serverEngine.Load("example", core.Rules{Flow: []core.FlowRule{
		{Resource: method, Count: 2, StatInterval: time.Minute},
	}}))
	check(clientEngine.Load("example", core.Rules{Degrade: []core.DegradeRule{
		{Resource: method, Grade: core.ErrorCount, MinRequests: 1, OpenFor: time.Minute}, // one error is enough
	}}))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	server := newServer(serverEngine)
	go func() { _ = server.Serve(listener) }() // returns on Stop
	conn, err := dial(clientEngine, listener.Addr().String())
	check(err)
	defer conn.Close()

	call := func(what, service string) {
		reply, err := pb.NewHealthClient(conn).Check(context.Background(), &pb.HealthCheckRequest{Service: service})
		for breaker := range clientEngine.Breakers() {
			fmt.Printf("%-22s %-17v %-11v breaker %v\n", what, status.Code(err), reply.GetStatus(), breaker.State)
		}
	}
	call("a good call", "")
	call("the caller's mistake", "no such service")
	call("over the limit", "")
	server.Stop()
	call("the server is gone", "")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
