// Package sluiceotel shows refusals in OpenTelemetry traces.
package sluiceotel

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/core"
)

// MarkSpans returns an engine option that marks the span of each refused call.
// Tracing must begin before the guard runs, so put its middleware outside.
//
// The span gets the event "sluice.refused", with the resource, the origin and the
// rule, and the attribute sluice.refused to search by. What a shadow rule would have
// refused gets "sluice.shadow_refused" in both places. The span's status is left
// alone, since a refusal is no failure of the server.
func MarkSpans() core.Option { return core.WithRefusalListener(mark) }

func mark(ctx context.Context, refusal core.Refusal) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	name := "sluice.refused"
	if refusal.Shadow {
		name = "sluice.shadow_refused"
	}
	// OTLP drops a whole batch for one string that is not UTF-8, and a client can send one.
	details := []attribute.KeyValue{attribute.String("sluice.resource", strings.ToValidUTF8(refusal.Resource, "\uFFFD"))}
	if refusal.Origin != "" {
		details = append(details, attribute.String("sluice.origin", strings.ToValidUTF8(refusal.Origin, "\uFFFD")))
	}
	if refusal.Rule == nil {
		details = append(details, attribute.String("sluice.rule.kind", string(core.KindCheck)))
	} else {
		details = append(details, attribute.String("sluice.rule.kind", string(refusal.Rule.Kind())), attribute.String("sluice.rule", refusal.Rule.String()))
	}
	span.SetAttributes(attribute.Bool(name, true))
	span.AddEvent(name, trace.WithAttributes(details...))
}
