package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"kanat/bridge"
)

// Tracing sends a span for each sampled message. A nil one does nothing.
type Tracing struct{ provider *sdktrace.TracerProvider }

// NewTracing returns nil unless OpenTelemetry's variables ask for traces.
func NewTracing(ctx context.Context, version string, log *slog.Logger) (*Tracing, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch exporter := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case exporter == "none", exporter == "" && setting("ENDPOINT") == "", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"):
		return nil, nil
	case exporter != "" && exporter != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; Kanat has otlp and none", exporter)
	}
	var client otlptrace.Client
	switch protocol := setting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		client = otlptracehttp.NewClient()
	case "grpc":
		client = otlptracegrpc.NewClient()
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; Kanat has http/protobuf and grpc", protocol)
	}
	// The library's errors and its own log can quote an address or a header, with its secret.
	otel.SetLogger(logr.Discard())
	sometimes := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {
		sometimes.Do(func() { log.Warn("spans are being lost; check the collector and the OTEL_ variables") })
	}))
	exporter, exporterErr := otlptrace.New(ctx, client)
	service, serviceErr := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "kanat"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err := errors.Join(exporterErr, serviceErr); err != nil {
		return nil, fmt.Errorf("start tracing: %w", err)
	}
	return &Tracing{sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))}, nil
}

// Close sends the last spans, if that is quick.
func (t *Tracing) Close() {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = t.provider.Shutdown(ctx) // spans are not worth a late exit
	}
}

// For returns a route's [bridge.Route.Trace]. Spans are made once a batch is settled, so they
// change no header and delay no message.
func (t *Tracing) For(route string) func([]bridge.Message, time.Time) {
	if t == nil {
		return nil
	}
	tracer := t.provider.Tracer("kanat")
	return func(batch []bridge.Message, fetched time.Time) {
		options, now := []trace.SpanStartOption{trace.WithTimestamp(fetched), trace.WithSpanKind(trace.SpanKindConsumer)}, time.Now()
		for i := range batch {
			m, ctx := &batch[i], context.Background()
			if m.Outcome > bridge.Dropped {
				continue
			}
			if parent := m.Header("traceparent"); parent != nil {
				ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": string(parent), "tracestate": string(m.Header("tracestate"))})
			}
			if _, span := tracer.Start(ctx, route, options...); span.IsRecording() {
				describe(span, m)
				span.End(trace.WithTimestamp(now))
			}
		}
	}
}

func describe(span trace.Span, m *bridge.Message) {
	span.SetAttributes(attribute.String("kanat.source", m.Cursor.String()), attribute.Int64("kanat.position", m.Position.Offset),
		attribute.String("kanat.outcome", m.Outcome.String()), attribute.String("messaging.destination.name", m.Out.Target))
	if m.Fault != nil {
		span.SetStatus(codes.Error, strings.ToValidUTF8(m.Fault.String(), ""))
	}
}
