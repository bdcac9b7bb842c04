package tokenserver_test

import (
	"context"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/cluster/tokenserver"
	"github.com/sluice/sluice/datasource"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	tokens, err := cluster.OpenWith(ctx, "redis://127.0.0.1:6379", "orders", cluster.Options{Broker: true})
	if err != nil {
		log.Fatal(err)
	}
	defer tokens.Close()
	server := tokenserver.New(tokens, tokenserver.Options{
		Allow: []netip.Prefix{netip.MustParsePrefix("10.2.0.0/16")},
	})
	defer server.Close()

	src, err := datasource.Open(ctx, "rules.json")
	if err != nil {
		log.Fatal(err)
	}
	binding, err := datasource.Bind(ctx, server, src)
	if err != nil {
		log.Fatal(err)
	}
	defer binding.Close()

	listener, err := net.Listen("tcp", ":18730")
	if err != nil {
		log.Fatal(err)
	}
	if err := server.Serve(ctx, listener); err != nil {
		log.Fatal(err)
	}
}
