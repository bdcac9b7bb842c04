package sluiceotel_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/adapter/sluiceotel"
	"github.com/sluice/sluice/core"
)

func TestRefusalsMarkTheirSpans(t *testing.T) {
	engine := core.New(sluiceotel.MarkSpans(), core.WithLogger(slog.New(slog.DiscardHandler)))
	defer engine.Close()
	if err := engine.Load("test", core.Rules{Flow: []core.FlowRule{{Resource: "/orders/{id}"}, {Resource: "/trial", Mode: core.Shadow}}}); err != nil {
		t.Fatal(err)
	}
	handler := sluicehttp.Handler(engine, http.NotFoundHandler(), &sluicehttp.Options{Origin: func(*http.Request) string { return "web\xff" }})
	for path, want := range map[string]string{
		"/orders/7": "sluice.refused /orders/{id} web\uFFFD flow true",
		"/trial":    "sluice.shadow_refused /trial web\uFFFD flow true",
		"/free":     "",
	} {
		recorder := tracetest.NewSpanRecorder()
		ctx, span := trace.NewTracerProvider(trace.WithSpanProcessor(recorder)).Tracer("test").Start(t.Context(), "request")
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
		span.End()

		var got string
		ended := recorder.Ended()[0]
		for _, event := range ended.Events() {
			got += event.Name
			for _, detail := range event.Attributes[:3] {
				got += " " + detail.Value.AsString()
			}
			got += fmt.Sprint(" ", ended.Attributes()[0] == attribute.Bool(event.Name, true))
		}
		adaptertest.Equal(t, path, got, want)
	}
}

func ExampleMarkSpans() {
	engine := core.New(sluiceotel.MarkSpans())
	defer engine.Close()
}
