package main

import (
	"cmp"
	"fmt"
	"strings"

	"kanat/routes"
)

// workload is a backlog to drain or, with a rate, a steady flow whose delay is measured.
type workload struct {
	name                             string
	messages, size, keys, partitions int
	rate                             int
	noFastIngest                     bool
	// back is true for the way from the stream to the topic.
	back bool
	// format is what the topic holds, where the stream holds JSON; steps are more lines for the route.
	format routes.Format
	steps  string
	// plant is true if the source holds samples, with a tag for each key and, on the way back, a unit too.
	plant bool
	// kind is set for a route that has no stream.
	kind routes.Kind
	// topics is the size of a family, and subjects is true if each key has a subject of its own.
	topics   int
	subjects bool
	// clients is set for the gateway, where no route runs.
	clients int
}

func (w workload) String() string {
	if w.clients > 0 {
		return fmt.Sprintf("JetStream to %d WebSocket clients, %d messages of %d B, at %d a second", w.clients, w.messages, w.size, w.rate)
	}
	text := map[bool]string{false: "Kafka to JetStream, ", true: "JetStream to Kafka, "}[w.back] + fmt.Sprintf("%d messages of %d B, keys: %d, partitions: %d", w.messages, w.size, w.keys, w.partitions)
	text = strings.Replace(text, "JetStream", cmp.Or(map[routes.Kind]string{routes.ToCore: "Core NATS", routes.FromCore: "Core NATS",
		routes.KafkaAsks: "a NATS service and back", routes.NATSAsks: "An asker in NATS, and back,"}[w.kind], "JetStream"), 1)
	if w.plant {
		text = strings.Replace(text, "messages of 0 B", "samples", 1)
	}
	if w.rate > 0 {
		text += fmt.Sprintf(", at %d a second", w.rate)
	}
	if w.topics > 0 {
		text += fmt.Sprintf(" in each of %d topics", w.topics)
	}
	if w.noFastIngest {
		text += ", no fast ingest"
	}
	return text + strings.ReplaceAll(w.steps, "\n   ", ";")
}

const (
	byID     = "\n    dedup: {id: '{value.message_uuid}'}"
	byEntity = "\n    dedup: {entity: '{key}', version: '{value.n}'}"
	toJSON   = "\n    encode: json"
)

func workloads() []workload {
	return []workload{
		{name: "keys", messages: 600_000, size: 256, keys: 1000, partitions: 8},
		{name: "hot", messages: 600_000, size: 256, keys: 1, partitions: 1},
		{name: "keyless", messages: 600_000, size: 256, partitions: 1},
		{name: "gated", messages: 600_000, size: 256, keys: 1000, partitions: 8, noFastIngest: true},
		{name: "large", messages: 150_000, size: 4096, keys: 1000, partitions: 8},
		{name: "family", messages: 600_000, size: 256, keys: 10_000, partitions: 2, topics: 500},
		{name: "subjects", messages: 1_000_000, size: 256, keys: 1_000_000, partitions: 8, subjects: true},
		{name: "latency", messages: 6000, size: 256, keys: 1000, partitions: 8, rate: 1000},
		{name: "back", messages: 1_000_000, size: 256, keys: 1000, partitions: 8, back: true},
		{name: "back-large", messages: 150_000, size: 4096, keys: 1000, partitions: 8, back: true},
		{name: "back-latency", messages: 6000, size: 256, keys: 1000, partitions: 8, rate: 1000, back: true},
		{name: "avro", messages: 600_000, size: 256, keys: 1000, partitions: 8, format: routes.Avro, steps: "\n    decode: avro" + toJSON + byID},
		{name: "protobuf", messages: 600_000, size: 256, keys: 1000, partitions: 8, format: routes.Protobuf, steps: "\n    decode: protobuf" + toJSON + byID},
		{name: "json-schema", messages: 600_000, size: 256, keys: 1000, partitions: 8, format: routes.JSON, steps: toJSON + byID},
		{name: "entities", messages: 600_000, size: 256, keys: 100_000, partitions: 8, steps: byEntity},
		{name: "back-avro", messages: 600_000, size: 256, keys: 1000, partitions: 8, back: true, format: routes.Avro, steps: "\n    encode: {format: avro, subject: avro}"},
		{name: "back-protobuf", messages: 600_000, size: 256, keys: 1000, partitions: 8, back: true, format: routes.Protobuf, steps: "\n    encode: {format: protobuf, subject: protobuf}"},
		{name: "back-json-schema", messages: 600_000, size: 256, keys: 1000, partitions: 8, back: true, format: routes.JSON, steps: "\n    encode: {format: json, subject: json}"},
		{name: "back-entities", messages: 1_000_000, size: 256, keys: 100_000, partitions: 8, back: true, steps: byEntity},
		{name: "signals", messages: 600_000, keys: 100_000, partitions: 8, plant: true},
		{name: "unit", messages: 600_000, keys: 1, partitions: 8, back: true, plant: true},
		{name: "units", messages: 600_000, keys: 10_000, partitions: 8, back: true, plant: true},
		{name: "core", messages: 1_000_000, size: 256, keys: 1000, partitions: 8, kind: routes.ToCore},
		{name: "back-core", messages: 1_000_000, size: 256, keys: 1000, partitions: 8, back: true, kind: routes.FromCore},
		{name: "kafka-asks", messages: 1000, size: 256, keys: 1000, partitions: 8, rate: 200, kind: routes.KafkaAsks},
		{name: "nats-asks", messages: 1000, size: 256, keys: 1000, partitions: 8, rate: 200, back: true, kind: routes.NATSAsks},
		{name: "gateway", messages: 100, size: 256, rate: 10, clients: 2000},
	}
}
