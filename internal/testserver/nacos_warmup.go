package testserver

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	nacos "github.com/nacos-group/nacos-sdk-go/v2/api/grpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/anypb"
)

// warmUpNacos sends one request of each kind. On a busy machine a new JVM takes
// longer over its first ones than the SDK waits.
func (s *Server) warmUpNacos(ctx context.Context, grpcAddr string) error {
	if s.User != "" {
		for _, route := range []string{"/nacos/v1/auth/users/login", "/nacos/v3/auth/user/login"} {
			_, _ = s.call(ctx, http.MethodPost, route, "username=warm-up&password=none")
		}
	}
	for _, route := range []string{"/nacos/v3/admin/cs/config?", "/nacos/v1/cs/configs?show=all&"} {
		_, _ = s.call(ctx, http.MethodGet, route+"dataId=warm-up&group=G&groupName=G", "")
	}
	security := insecure.NewCredentials()
	if s.TLS != nil {
		security = credentials.NewTLS(s.TLS.ClientConfig())
	}
	conn, err := grpc.NewClient(grpcAddr, grpc.WithTransportCredentials(security))
	if err != nil {
		return err
	}
	defer conn.Close()
	payload := func(kind, body string) *nacos.Payload {
		return &nacos.Payload{Metadata: &nacos.Metadata{Type: kind, ClientIp: loopback}, Body: &anypb.Any{Value: []byte(body)}}
	}
	stream, err := nacos.NewBiRequestStreamClient(conn).RequestBiStream(ctx)
	if err != nil {
		return err
	}
	if err := stream.Send(payload("ConnectionSetupRequest", `{"clientVersion":"warm-up","labels":{"source":"sdk"}}`)); err != nil {
		return err
	}
	const config = `{"dataId":"warm-up","group":"G","tenant":"","content":"[]","casMd5":"none"}`
	for _, kind := range []string{"ServerCheck", "ConfigQuery", "ConfigPublish", "ConfigPublish", "ConfigRemove"} {
		for registered := false; !registered; {
			reply, err := nacos.NewRequestClient(conn).Request(ctx, payload(kind+"Request", config))
			if err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
			registered = !strings.Contains(string(reply.GetBody().GetValue()), "unregistered")
		}
	}
	return nil
}
