package dashboard

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHeartbeatLogsNoCredentials(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	var log strings.Builder
	address := "http://s3cret@" + server.Listener.Addr().String() + "/?token=s3cret"
	beat, err := newHeartbeat(address, "orders", false, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	err = beat.post(t.Context())
	beat.log.Warn("failed", "error", err)
	if err == nil || strings.Contains(log.String(), "s3cret") {
		t.Errorf("want a failure without the secret, got %s", &log)
	}
}
