package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// spans is an OTLP collector, for both protocols.
type spans struct {
	collector.UnimplementedTraceServiceServer
	mu  sync.Mutex
	got []string
}

func (c *spans) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, span := range resource.GetScopeSpans()[0].GetSpans() {
			c.got = append(c.got, fmt.Sprintf("%s %x %x", span.GetName(), span.GetTraceId(), span.GetParentSpanId()))
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (c *spans) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	_, _ = c.Export(r.Context(), &request) // it never fails
}

func TestSampledMessagesGetSpansAndKeepTheirTraceparent(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(path.Base(protocol), func(t *testing.T) {
			s, got := newSite(t), &spans{}
			feed, server := s.topic("in", 1, 1), httptest.NewUnstartedServer(got)
			s.topic("out", 1, 0)
			if protocol == "grpc" {
				rpc := grpc.NewServer()
				collector.RegisterTraceServiceServer(rpc, got)
				server.Config.Handler, server.Config.Protocols = rpc, &http.Protocols{}
				server.Config.Protocols.SetUnencryptedHTTP2(true)
			}
			server.Start()
			t.Cleanup(server.Close)
			s.environment = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_TRACES_SAMPLER=parentbased_always_off", "OTEL_BSP_SCHEDULE_DELAY=50"}
			const trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
			s.send(feed, 1)
			for _, flags := range []string{"00", "01"} {
				s.produce(&kgo.Record{Topic: feed.Topic, Value: []byte("x"), Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte("00-" + trace + "-" + parent + "-" + flags)}}})
			}
			s.start(bothWays)
			s.check(errors.Join(contains(headerOf(s.records(s.prefix+"out", 3)[2], "traceparent"), trace), contains(s.messages("OUT")[2].Header.Get("traceparent"), trace)))
			s.until(func() error {
				got.mu.Lock()
				defer got.mu.Unlock()
				return want("spans", strings.Join(slices.Sorted(slices.Values(got.got)), ", "), fmt.Sprintf("back %s %s, main %[1]s %s", trace, parent))
			})
		})
	}
}
