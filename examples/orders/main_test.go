package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

func TestOrdersAreLimited(t *testing.T) {
	t.Setenv("SLUICE_RULES", "") // with no source, the baseline is the rules
	synctest.Test(t, func(t *testing.T) {
		guard, err := sluice.Start(t.Context(), &sluice.Options{
			Baseline: []byte(`[{"resource": "/orders/{id}", "count": 2}]`),
		})
		if err != nil {
			t.Fatal(err)
		}
		defer guard.Close()

		handler := guard.Handler(routes())
		expect := func(status int) {
			t.Helper()
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/orders/7", nil))
			if response.Code != status {
				t.Errorf("got status %d, want %d", response.Code, status)
			}
		}
		expect(http.StatusOK)
		expect(http.StatusOK)
		expect(http.StatusTooManyRequests)
		time.Sleep(time.Second) // on synctest's clock, this takes no time
		expect(http.StatusOK)
	})
}
