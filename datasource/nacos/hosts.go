package nacos

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/common/nacos_server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// nextHostAfter is how long one host has to answer before the next is asked too.
const nextHostAfter = 250 * time.Millisecond

var errNoHosts = errors.New("no server address is known")

// firstToAnswer calls ask for the hosts numbered below count, in turn from first,
// and returns the first answer. It moves on when a host fails or is slow, but
// does not give up on a slow one. If all fail it returns the earliest error.
func firstToAnswer[T any](ctx context.Context, count, first int, ask func(ctx context.Context, host int) (T, error)) (answer T, host int, err error) {
	if count == 0 {
		return answer, 0, errNoHosts
	}
	type result struct {
		answer T
		host   int
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result, count)
	for asked, failed := 0, 0; failed < count; {
		var slow <-chan time.Time
		if asked < count {
			go func(host int) {
				answer, err := ask(ctx, host)
				results <- result{answer, host, err}
			}((first + asked) % count)
			asked++
			slow = time.After(nextHostAfter)
		}
		select {
		case <-slow:
		case r := <-results:
			if r.err == nil {
				return r.answer, r.host, nil
			}
			if failed++; err == nil {
				err = r.err
			}
		}
	}
	return answer, 0, err
}

// startAtLiveHost has the SDK make its first connection to a host that answers.
// Left to itself it picks one at random, and spends three seconds on each that is
// silent, which is more than a start or a command allows.
func startAtLiveHost(ctx context.Context, servers *nacos_server.NacosServer, security *tls.Config) {
	list := servers.GetServerList()
	if len(list) < 2 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, live, err := firstToAnswer(ctx, len(list), rand.IntN(len(list)), func(ctx context.Context, host int) (struct{}, error) {
		return struct{}{}, probe(ctx, list[host], security)
	})
	if err != nil {
		return
	}
	// The SDK takes the hosts in rotation, so turn to the one before the live one.
	for range list {
		if at, _ := servers.GetNextServer(); at == list[(live+len(list)-1)%len(list)] {
			return
		}
	}
}

// probe returns nil if a gRPC server answers at the host's gRPC port.
func probe(ctx context.Context, server constant.ServerConfig, security *tls.Config) error {
	transport := insecure.NewCredentials()
	if security != nil {
		transport = credentials.NewTLS(security)
	}
	conn, err := grpc.NewClient("passthrough:///"+grpcAddress(server), grpc.WithTransportCredentials(transport))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if state == connectivity.TransientFailure || !conn.WaitForStateChange(ctx, state) {
			return errDisconnected
		}
	}
	return nil
}
