package natsio

import (
	"bytes"
	"math/rand/v2"
	"net/textproto"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
)

var testCursor = &bridge.Cursor{ID: bridge.CursorID("scope"), Cluster: "main", Topic: "Nats-events", Partition: 3}

// overTheWire alters headers as nats.go and the server do.
func overTheWire(t *testing.T, header nats.Header) nats.Header {
	wire := "NATS/1.0\r\n"
	for name, values := range header {
		for _, value := range values {
			wire += name + ": " + strings.NewReplacer("\r", " ", "\n", " ").Replace(textproto.TrimString(value)) + "\r\n"
		}
	}
	wire += "\r\n"
	if headerSize(header) < len(wire) {
		t.Fatalf("nats.go refuses %q", header)
	}
	if strings.Count(wire, serverPrefix) != 1 || header.Get("Status") != "" {
		t.Fatalf("NATS could obey one of %q", header)
	}
	decoded, err := nats.DecodeHeadersMsg([]byte(wire))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func checkRoundTrip(t *testing.T, e *envelope, record bridge.Message) {
	t.Helper()
	sent := record
	sent.Cursor, sent.Path = testCursor, bridge.NewEndpoint("a", "b").Path()
	sent.Out.Headers = sent.Headers
	header := e.wrap(&sent, &sent.Out, bridge.NewEndpoint("c", "d"))
	if size := headerSize(header); size > headerBound(&sent) {
		t.Errorf("the headers take %d bytes, over their bound of %d", size, headerBound(&sent))
	}
	var got bridge.Message
	if Unwrap(&got, overTheWire(t, header), append([]byte{}, record.Value...)); !reflect.DeepEqual(got, record) {
		t.Fatalf("sent key %q, value %q, headers %q\n got key %q, value %q, headers %q\nthrough %q",
			record.Key, record.Value, record.Headers, got.Key, got.Value, got.Headers, header)
	}
}

func TestEnvelopeRestoresAnyRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := strings.Split("a|b|B| |\t|\r\n|:|/|%|%41|=?|=?null|b64:|null|Nats-|nats-|Msg-Id|Kafka-|Header-|Key|Order|Kanat-|Status|Я|\xff|\x00|\u00a0", "|")
	text := func() []byte {
		if random.IntN(8) == 0 {
			return nil
		}
		made := []byte{}
		for range random.IntN(4) {
			made = append(made, pieces[random.IntN(len(pieces))]...)
		}
		return made
	}
	var reused envelope
	for range 10_000 {
		record := bridge.Message{Key: text(), Value: text(), Time: time.UnixMilli(random.Int64N(1<<42) - 1)}
		for range random.IntN(6) {
			record.Headers = append(record.Headers, bridge.Header{Name: string(text()), Value: text()})
		}
		checkRoundTrip(t, &reused, record)
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add([]byte("key"), "b", []byte(" x"), "Nats-Rollup", []byte("=?null"))
	f.Fuzz(func(t *testing.T, key []byte, first string, firstValue []byte, second string, secondValue []byte) {
		checkRoundTrip(t, &envelope{}, bridge.Message{Key: key, Time: time.UnixMilli(1), Headers: []bridge.Header{
			{Name: first, Value: firstValue}, {Name: second, Value: secondValue}, {Name: first, Value: nil},
		}})
	})
}

func FuzzUnwrap(f *testing.F) {
	f.Add([]byte("NATS/1.0\r\nKafka-Source: x\r\nKafka-Order: 1,-1,7\r\na: =?b64:!\r\nKafka-Header-%zz: 1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		header, _ := nats.DecodeHeadersMsg(wire)
		var m bridge.Message
		Unwrap(&m, header, []byte("data"))
		own := 0
		for name, values := range header {
			if !isEnvelope(name, header[sourceHeader] != nil) {
				own += len(values)
			}
		}
		if header.Get(bridge.ReplayedHeader) != "" {
			own++
		}
		if len(m.Headers) != own || !bytes.Equal(m.Value, []byte("data")) {
			t.Errorf("%q gave the headers %q and the value %q", header, m.Headers, m.Value)
		}
	})
}

// What is stored must open in every later release, so this expectation never changes.
func TestEnvelopeFormat1(t *testing.T) {
	stored := nats.Header{
		"Nats-Msg-Id": {"1.XxYckUmILg4Q.7.42"}, "Kafka-Key": {"=?null"}, "Kafka-Source": {"main/events/3/42"},
		"Kafka-Timestamp": {"1700000000123"}, "Kafka-Tombstone": {"true"}, "Kanat-Path": {"ZOs0VXaE.sxdzReIm"},
		"b": {"plain", "=?b64:IHg="}, "Kafka-Header-Nats%2DTTL": {""}, "Kafka-Order": {"1,0,1"},
	}
	record := bridge.Message{Time: time.UnixMilli(1700000000123), Headers: []bridge.Header{
		{Name: "b", Value: []byte("plain")}, {Name: "Nats-TTL", Value: []byte{}}, {Name: "b", Value: []byte(" x")},
	}}
	var got bridge.Message
	if Unwrap(&got, stored, nil); !reflect.DeepEqual(got, record) {
		t.Errorf("read %+v", got)
	}
	record.Cursor = &bridge.Cursor{ID: bridge.CursorID("scope"), Cluster: "main", Topic: "events", Partition: 3}
	record.Position, record.Path = bridge.Position{Epoch: 7, Offset: 42}, bridge.NewEndpoint("cluster", "events").Path()
	if written := (&envelope{}).wrap(&record, &bridge.Output{Headers: record.Headers}, bridge.NewEndpoint("stream", "subject")); !reflect.DeepEqual(written, stored) {
		t.Errorf("wrote %q", written)
	}
}
