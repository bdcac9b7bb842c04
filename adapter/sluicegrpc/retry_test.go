package sluicegrpc_test

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicegrpc"
	"github.com/sluice/sluice/core"
)

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		order      codes.Code
		idempotent bool
		attempts   int64
	}{{codes.Unavailable, true, 3}, {codes.Unavailable, false, 1}, {codes.Internal, true, 1}, {giveUp, true, 1}} {
		p := connect(t, setup{
			clientRules: core.Rules{Flow: []core.FlowRule{{Resource: unary, Count: 100, RetryBudget: 0.1}}},
			client:      &sluicegrpc.ClientOptions{Idempotent: func(string) bool { return test.idempotent }},
		})
		p.client.SkipWaits()
		err := p.call(t.Context(), unary, test.order)
		if test.order != giveUp {
			adaptertest.Equal(t, "message", status.Convert(err).Message(), "as asked")
		}
		adaptertest.Equal(t, fmt.Sprintf("attempts for %+v", test), p.server.Stats(unary).Passed, test.attempts)
	}
}

func TestThrottle(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		p := connect(t, setup{clientRules: core.Rules{Flow: []core.FlowRule{{Resource: method, Count: 1e6, Throttle: true}}}})
		adaptertest.Eventually(t, "a local refusal", func() bool {
			err := p.call(t.Context(), method, codes.ResourceExhausted)
			return errors.Is(err, core.ErrBlocked) && status.Code(err) == codes.Unavailable
		})
	})
}

func TestPriorityReachesAServerThatTrustsItsClient(t *testing.T) {
	trusting := &sluicegrpc.ServerOptions{TrustedProxies: adaptertest.Loopback}
	sending := &sluicegrpc.ClientOptions{SendPriority: true}
	for i, s := range []setup{{client: sending, server: trusting}, {client: sending}, {server: trusting}} {
		reply := adaptertest.Must(connect(t, s).UnaryCall(core.ContextWithPriority(t.Context(), core.PriorityCritical), request(codes.OK)))
		adaptertest.Equal(t, "critical", reply.GetUsername() == "critical", i == 0)
	}
}
