package main

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"kanat/codec"
	"kanat/routes"
)

// ledgerRegistry has the schema of a ledger's payloads in each format, under the format's name.
func ledgerRegistry() *srfake.Registry {
	registry := srfake.New()
	registry.SeedSchema("avro", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Entry","fields":[
		{"name":"n","type":"long"},{"name":"message_uuid","type":"string"},{"name":"pad","type":"string"}]}`})
	registry.SeedSchema("protobuf", 1, 2, sr.Schema{Type: sr.TypeProtobuf,
		Schema: `syntax = "proto3"; message Entry { int64 n = 1; string message_uuid = 2; string pad = 3; }`})
	registry.SeedSchema("json", 1, 3, sr.Schema{Type: sr.TypeJSON,
		Schema: `{"required":["n"],"properties":{"n":{"type":"integer"},"message_uuid":{"type":"string"},"pad":{"type":"string"}}}`})
	return registry
}

// useFormat makes the feed write the workload's format, or the audit read it. A failure in either
// shows as an altered message.
func (g *ground) useFormat(ctx context.Context) error {
	g.asJSON = func(payload []byte) []byte { return payload }
	schema := &routes.Schema{Format: g.workload.format, Subject: string(g.workload.format)}
	registry, err := codec.NewRegistry("main", &routes.Registry{URL: []string{g.registry.URL()}}, func(string, time.Time) {})
	switch {
	case err != nil || schema.Format == "":
		return err
	case g.workload.back:
		decoder, err := codec.NewDecoder(schema)
		g.asJSON = func(payload []byte) []byte {
			json, err := decoder.Decode(ctx, &codec.Payload{Bytes: payload, Registry: registry})
			if err != nil || payload[0] != 0 {
				return nil
			}
			return json
		}
		return err
	}
	encoder, err := codec.NewEncoder(schema, "", registry)
	g.feed.Convert = func(json []byte) []byte {
		payload, _, _ := encoder.Encode(ctx, json, "", time.Time{})
		return slices.Clone(payload)
	}
	g.asJSON = inLedgerOrder
	return err
}

// inLedgerOrder forgives a peer for writing the members in another order.
func inLedgerOrder(json []byte) []byte {
	members := bytes.Split(bytes.Trim(json, "{}"), []byte(","))
	rank := func(member []byte) int { return bytes.Index([]byte(`"n"m"p`), member[:min(len(member), 2)]) }
	slices.SortFunc(members, func(a, b []byte) int { return rank(a) - rank(b) })
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}
