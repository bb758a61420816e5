package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/bridge"
	"kanat/bridge/natsio"
	"kanat/routes"
	"kanat/test/rig"
)

// sameRecord holds a stored message against the record that it came from.
func sameRecord(header nats.Header, data []byte, record *kgo.Record) error {
	var got bridge.Message
	natsio.Unwrap(&got, header, data)
	wanted := bridge.Message{Key: record.Key, Value: record.Value, Time: time.UnixMilli(record.Timestamp.UnixMilli())}
	for _, h := range record.Headers {
		wanted.Headers = append(wanted.Headers, bridge.Header{Name: h.Key, Value: h.Value})
	}
	if !reflect.DeepEqual(got, wanted) {
		return fmt.Errorf("got key %.80q, value %.80q, headers %.80q, time %v\nwant key %.80q, value %.80q, headers %.80q, time %v",
			got.Key, got.Value, got.Headers, got.Time, wanted.Key, wanted.Value, wanted.Headers, wanted.Time)
	}
	return nil
}

func TestAnyKeyBecomesOneToken(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 0)
	tokens := []struct {
		key   []byte
		token string
	}{
		{[]byte("plain-Key_1"), "plain-Key_1"}, {[]byte("Печь№1"), "Печь№1"}, {[]byte("a b\r\nPUB x 0"), "a%20b%0D%0APUB%20x%200"},
		{[]byte("a..b"), "a%2E%2Eb"}, {[]byte("*"), "%2A"}, {[]byte(">"), "%3E"}, {[]byte("100%"), "100%25"},
		{[]byte{0, 0xff}, "%00%FF"}, {nil, "%null"}, {[]byte{}, "%empty"}, {[]byte("null"), "null"}, {[]byte("%null"), "%25null"},
	}
	var records []*kgo.Record
	for _, each := range tokens {
		for _, value := range [][]byte{nil, {}, []byte("null")} {
			records = append(records, &kgo.Record{Topic: feed.Topic, Key: each.key, Value: value})
		}
	}
	s.produce(records...)
	k := s.start(plainRoute)
	s.awaitCommitted("main", feed)
	stored := s.messages("OUT")
	s.check(want("stored", len(stored), len(records)))
	for _, m := range stored {
		offset := offsetOf(t, m.Header)
		s.check(want("subject", m.Subject, "out."+tokens[offset/3].token))
		s.check(sameRecord(m.Header, m.Data, records[offset]))
		if key, null := routes.ParseToken(strings.TrimPrefix(m.Subject, "out.")); key != string(records[offset].Key) || null != (records[offset].Key == nil) {
			t.Errorf("subject %s gives the key %q", m.Subject, key)
		}
	}
	k.awaitMetric(0, "kanat_retries_total")
}

func offsetOf(t *testing.T, header nats.Header) int {
	source := header.Get("Kafka-Source")
	return must(strconv.Atoi(source[strings.LastIndexByte(source, '/')+1:]))(t)
}

func TestHeadersSurviveAndAreNeverObeyed(t *testing.T) {
	eachPublisher(t, rig.NATSOptions{}, time.Minute, func(s *site) {
		feed := s.topic("in", 1, 0)
		h := func(name, value string) kgo.RecordHeader { return kgo.RecordHeader{Key: name, Value: []byte(value)} }
		sets := [][]kgo.RecordHeader{
			{h("traceparent", "00-abc-01"), h("content-type", "text/plain; charset=utf-8")},
			{h("b", "1"), h("a", "2"), h("b", "3"), {Key: "null"}, h("empty", "")},
			{h("", "no name"), h("with space", " padded "), h("a:b/c", "line\r\nInjected: x"), h("Имя", "Печь"), h("bin", "\x00\xff")},
			{h("Nats-Msg-Id", "same"), h("Nats-Rollup", "all"), h("nats-expected-last-msg-id", "x"), h("Nats-TTL", "1s")},
			{h("Nats-Msg-Id", "same"), h("X-Nats-Msg-Id", "Nats-Msg-Id: same"), h("Kafka-Key", "forged"), h("Kafka-Header-x", "=?null")},
			{h("Status", "404"), h("Description", "No Messages")},
		}
		var records []*kgo.Record
		for _, headers := range sets {
			records = append(records, &kgo.Record{Topic: feed.Topic, Key: []byte("k"), Value: []byte{}, Headers: headers, Timestamp: time.UnixMilli(1700000000123)})
		}
		s.produce(records...)
		s.start(plainRoute)
		s.awaitCommitted("main", feed)
		stored := s.messages("OUT")
		s.check(want("stored", len(stored), len(records)))
		for i, m := range stored {
			s.check(sameRecord(m.Header, m.Data, records[i]))
		}
		for name, value := range map[string]string{
			"content-type": "text/plain; charset=utf-8", "Kafka-Key": "k", "Kafka-Timestamp": "1700000000123", "Kafka-Source": "main/" + feed.Topic + "/0/0",
		} {
			s.check(want(name, stored[0].Header.Get(name), value))
		}
	})
}

func TestSubjectFromHeadersAndFields(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 0)
	site := []kgo.RecordHeader{{Key: "site", Value: []byte("north")}}
	record := func(value []byte, headers []kgo.RecordHeader) *kgo.Record {
		return &kgo.Record{Topic: feed.Topic, Value: value, Headers: headers}
	}
	s.produce(
		record([]byte(`{"camera": {"id": 9007199254740993}}`), site),
		record([]byte(`{"camera": {"id": "a.b"}}`), nil),
		record(nil, site), // a tombstone is no parse error
		record([]byte(`{"camera": {}}`), site),
		record([]byte(`{"camera": `), site),
	)
	s.start(`
  main:
    from: {kafka: main, topics: [@in]}
    to: {stream: OUT, subject: 'out.{header.site|"none"}.{value.camera.id}.p{partition}'}
  strict:
    from: {kafka: main, topics: [@in]}
    to: {stream: STRICT, subject: "strict.{header.site}"}`)
	s.awaitCommitted("main", feed)
	s.awaitCommitted("strict", feed)
	var subjects, letters []string
	for _, m := range s.messages("OUT") {
		subjects = append(subjects, m.Subject+" "+m.Header.Get("Kafka-Tombstone"))
	}
	for _, m := range s.messages("KANAT_DEAD") {
		letters = append(letters, fmt.Sprint(m.Header.Get("Kanat-Route"), " ", offsetOf(t, m.Header), " ", m.Header.Get("Kanat-Stage")))
	}
	slices.Sort(letters)
	s.check(want("subjects", strings.Join(subjects, ","), "out.north.9007199254740993.p0 ,out.none.a%2Eb.p0 ,out.north.%null.p0 true"))
	s.check(want("dead letters", strings.Join(letters, ","), "main 3 subject,main 4 decode,strict 1 subject"))
}

func TestEveryCompressionCodec(t *testing.T) {
	s := newSite(t)
	feed := s.topic("in", 1, 3)
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		client := must(kafka.NewClient(kgo.ProducerBatchCompression(codec)))(t)
		s.check(feed.Produce(s.ctx, client, 500))
		client.Close()
	}
	s.start(plainRoute)
	s.expectExact(feed)
}

// Kafka's Java client and librdkafka frame snappy and lz4 in their own ways.
func TestRecordsFromJavaAndKcat(t *testing.T) {
	jars := os.Getenv("KANAT_TEST_KAFKA")
	if jars == "" {
		t.Skip("needs KANAT_TEST_KAFKA, and kcat on the PATH")
	}
	s := newSite(t)
	feed := s.topic("in", 1, 3)
	producer := "org.apache.kafka.tools.ConsoleProducer"
	if old, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-3.[0-7].*")); len(old) > 0 {
		producer = "kafka.tools.ConsoleProducer"
	}
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		for _, command := range [][]string{
			{"kcat", "-P", "-b", kafka.Addr, "-t", feed.Topic, "-K", "\t", "-z", codec, "-H", "tool=kcat"},
			rig.JavaCommand(jars, producer, "--bootstrap-server", kafka.Addr, "--topic", feed.Topic,
				"--compression-codec", codec, "--property", "parse.key=true"),
		} {
			var lines bytes.Buffer
			for range 300 {
				record := feed.Record()
				fmt.Fprintf(&lines, "%s\t%s\n", record.Key, record.Value)
			}
			cmd := exec.CommandContext(s.ctx, command[0], command[1:]...)
			cmd.Stdin = &lines
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s with %s: %v\n%s", command[0], codec, err, out)
			}
		}
	}
	codecs := map[uint8]int{}
	for _, record := range s.records(feed.Topic, 3000) {
		codecs[record.Attrs.CompressionType()]++
	}
	s.check(want("codecs in the topic", len(codecs), 5))
	s.start(plainRoute)
	s.expectExact(feed)
}
