package httpclient

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCloseEndsConnectionsInUseAndRefusesNewOnes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	client := New([]string{server.Listener.Addr().String()}, Options{})
	resp, err := client.Stream(t.Context(), Request{Target: "/"})
	require.NoError(t, err)
	defer resp.Body.Close()

	client.Close()
	_, err = io.ReadAll(resp.Body)
	require.ErrorIs(t, err, net.ErrClosed)
	_, err = client.Do(t.Context(), Request{Target: "/"})
	require.ErrorIs(t, err, net.ErrClosed)
}
