package ratelimit

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const perMinute = "domain: shop\ndescriptors: [{key: user, rate_limit: {name: m, unit: minute, requests_per_unit: 3}}]"

func stoppedClock() time.Time { return time.Unix(6000+45, 0) }

func message(parts ...[]byte) []byte {
	b := appendBytes(nil, 1, []byte("shop"))
	for _, descriptor := range parts {
		b = appendBytes(b, 2, descriptor)
	}
	return b
}

func userEntry(name string) []byte {
	return appendBytes(nil, 1, appendBytes(appendBytes(nil, 1, []byte("user")), 2, []byte(name)))
}

func TestGRPC(t *testing.T) {
	s := newServer(t, nil, Options{Now: stoppedClock}, perMinute)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, listener) }()
	client, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer client.Close()
	call := func(request []byte) (string, codes.Code) {
		in, out := new(emptypb.Empty), new(emptypb.Empty)
		in.ProtoReflect().SetUnknown(request)
		err := client.Invoke(t.Context(), "/"+serviceName+"/ShouldRateLimit", in, out)
		return hex.EncodeToString(out.ProtoReflect().GetUnknown()), grpcstatus.Code(err)
	}

	ann := userEntry("ann\xff") // not UTF-8, and counted all the same
	for name, c := range map[string]struct {
		request []byte
		want    codes.Code
	}{
		"empty":            {nil, codes.InvalidArgument},
		"no descriptors":   {message(), codes.InvalidArgument},
		"cut short":        {message(ann)[:12], codes.Internal},
		"cut short inside": {message(ann, ann[:5]), codes.InvalidArgument},
		"a limit, no unit": {message(ann, appendBytes(nil, 2, appendNumber(nil, 1, 5))), codes.InvalidArgument},
		"many descriptors": {[]byte(strings.Repeat(string(message(ann)), maxDescriptors+1)), codes.InvalidArgument},
		"many entries":     {message([]byte(strings.Repeat(string(ann), 65))), codes.InvalidArgument},
		"too large":        {message(userEntry(strings.Repeat("a", maxRequestBytes))), codes.ResourceExhausted},
	} {
		_, code := call(c.request)
		assert.Equal(t, c.want, code, name)
	}
	// None of those has spent anything. OK; one status: OK, 3 a minute named "m", 2 left, 15 s.
	reply, _ := call(message(ann))
	assert.Equal(t, "0801"+"1211"+"0801"+"1207080310021a016d"+"1802"+"2202080f", reply)

	// A health watch never ends by itself, and must not hold up the stop.
	watch, err := grpc_health_v1.NewHealthClient(client).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	health, err := watch.Recv()
	require.NoError(t, err)
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())
	stop()
	assert.NoError(t, <-served)
}

func TestJSON(t *testing.T) {
	handler := newServer(t, nil, Options{Now: stoppedClock}, perMinute).Handler()
	const ann = `"entries": [{"key": "user", "value": "ann"}]`
	for _, c := range []struct {
		descriptor, site string
		code             int
		want             string
	}{
		{ann, "cross-site", 403, ""},
		{ann + `, "hits_addend": "2"`, "", 200, `{"overallCode":"OK","statuses":[{"code":"OK",` +
			`"currentLimit":{"name":"m","requestsPerUnit":3,"unit":"MINUTE"},"limitRemaining":1,"durationUntilReset":"15s"}]}`},
		{ann + `, "hitsAddend": 1, "isNegativeHits": true`, "", 200, `"limitRemaining":2`},
		{ann + `, "hitsAddend": "18446744073709551615"`, "", 429, `"overallCode":"OVER_LIMIT"`},
		{ann + `, "limit": {"requestsPerUnit": 7, "unit": "HOUR"}`, "", 200, `"requestsPerUnit":7,"unit":"HOUR"`},
		{ann + `, "limit": {"requestsPerUnit": 7, "unit": 99}`, "", 400, "needs a unit"},
		{ann + `, "hitsAddend": -1`, "", 400, "hitsAddend"},
		{`"entrys": []`, "", 400, "entrys"},
		{`"entries": [`, "", 400, ""},
		{ann + strings.Repeat(" ", maxJSONBytes), "", 413, ""},
	} {
		request := httptest.NewRequest(http.MethodPost, "/json", strings.NewReader(`{"domain": "shop", "descriptors": [{`+c.descriptor+`}]}`))
		request.Header.Set("Sec-Fetch-Site", c.site)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		assert.Equal(t, c.code, response.Code, "%.100s", c.descriptor)
		assert.Contains(t, response.Body.String(), c.want)
	}
}

func TestPeers(t *testing.T) {
	at := func(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip)} }
	listed, certified := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/25")}, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}
	require.NoError(t, Options{}.Check(at("127.0.0.1")))
	require.Error(t, Options{}.Check(at("0.0.0.0")))
	require.Error(t, Options{TLS: &tls.Config{}}.Check(at("0.0.0.0")))
	require.NoError(t, Options{TLS: certified}.Check(at("0.0.0.0")))
	assert.True(t, Options{Allow: listed}.allows(at("::ffff:192.0.2.1")))
	assert.False(t, Options{Allow: listed, TLS: certified}.allows(at("192.0.2.200")))
}

func FuzzRequests(f *testing.F) {
	f.Add(message(userEntry("ann"), appendBytes(userEntry("bob"), 2, appendNumber(appendNumber(nil, 1, 5), 2, 7))))
	f.Add(message(appendNumber(appendBytes(userEntry("bot-1"), 3, appendNumber(nil, 1, 1<<63)), 4, 1)))
	f.Fuzz(func(t *testing.T, message []byte) {
		var req request
		if readFields(message, req.readField) != nil || req.check() != nil {
			return
		}
		reply := newServer(t, nil, Options{Headers: true}, shop).answer(&req)
		require.Len(t, reply.Statuses, len(req.Descriptors))
		require.NoError(t, readFields(reply.marshal(), func(field) error { return nil }))
	})
}
