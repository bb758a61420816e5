package routes_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"kanat/routes"
)

const smallest = `kafka:
  main: {brokers: ["localhost:9092"]}
nats: {servers: ["nats://localhost:4222"]}
routes:
  cameras:
    from: {kafka: main, topics: ["camera_*"]}
    to: {stream: CAMERAS, subject: "cameras.{topic}.{key}"}
`

func parse(t *testing.T, text string) *routes.Config {
	t.Helper()
	config, err := routes.Parse("kanat.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestDefaults(t *testing.T) {
	config := parse(t, smallest)
	route := config.Routes["cameras"]
	got := fmt.Sprintln(config.Name, config.HTTP.Listen, config.NATS.CreateStreams, config.Kafka["main"].SessionTimeout,
		route.ID, route.From.Group, route.HoldAfter, route.To.OnLoss, config.Streams["CAMERAS"].Subjects)
	if want := "kanat 127.0.0.1:9464 true 10s cameras kanat.cameras 100 hold [cameras.>]\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestEachMistakeIsNamedOnceWithItsLine(t *testing.T) {
	const fields = "\n    asutp: {meta: {id: '{key}', tag: '{key}', key: '{key}'}, data: {key: '{key}', value: '{value.V}'}}"
	units := func(right, wrong string) string {
		return strings.Replace(`routes:
  u:
    from: {stream: S}
    units: {kiln: {uuid: 0b0f6c1e-6f0a-4c53-9d0e-3f1f6f1f2a10, tags: {temp: T}, states: [{name: hot, when: "temp > 1"}]}}
    to: {kafka: main, topic: "u_{unit}"}`, right, wrong, 1)
	}
	gateway := func(right, wrong string) string {
		return strings.Replace("gateway: {jwt: {key_file: k, issuer: i, audience: a}, acl: {users: u, read: [cameras.a]}}\nroutes:", right, wrong, 1)
	}
	for _, c := range []struct{ old, new, want string }{
		{"routes:", gateway("jwt:", "listen: ':443', jwt:"), "in the clear; use gateway.tls"},
		{"routes:", gateway("jwt:", "origins: [hmi.example], jwt:"), "an origin is a scheme and a host"},
		{"routes:", gateway("jwt:", "limits: {connections: 0}, jwt:"), "1 or more"},
		{"routes:", gateway("key_file: k", "jwks_url: 'http://far/certs'"), "could swap the keys"},
		{"routes:", gateway(", audience: a", ""), ":4: gateway.jwt.audience: is required"},
		{"routes:", gateway("issuer:", "algorithms: none, issuer:"), "write RS256 or"},
		{"routes:", gateway("issuer:", "algorithms: [RS256, hs256], issuer:"), "cannot stand beside"},
		{"routes:", gateway("cameras.a", "'>'"), "the first token must be plain text"},
		{"routes:", gateway("cameras.a", "'kanat.>'"), "dead letters"},
		{"routes:", gateway("cameras.a", "camera.a"), "no stream in this file takes"},
		{"routes:", gateway("users: u, ", ""), "needs users or roles"},
		{"topics:", "topcs:", `:6: routes.cameras.from.topcs: unknown key; did you mean "topics"?`},
		{"kafka: main,", "kafka: mian,", `:6: routes.cameras.from.kafka: no cluster is named "mian"; did you mean "main"?`},
		{"camera_*", "${KANAT_UNSET}", ":6: routes.cameras.from.topics.0: variable KANAT_UNSET is not set"},
		{"camera_*", "${oops", "${NAME:-default}"},
		{"camera_*", "^cam.+$", "move it to topic_regex"},
		{`topics: ["camera_*"]`, `topic_regex: "a)|(b"`, "error parsing regexp"},
		{`["camera_*"]`, "[a], start: newest", "write earliest or latest"},
		{`9092"]`, `9092"], session_timeout: 10`, ":2: kafka.main.session_timeout: 10 has no unit; write 10s"},
		{"localhost:9092", "localhost", "a broker is host:port"},
		{"nats://localhost:4222", "http://localhost", "a server is nats://host:port"},
		{"nats://localhost", "nats://user:secret@far", "use tls://"},
		{"{topic}", "{topik}", `:7: routes.cameras.to.subject: in {topik}: unknown field "topik"; did you mean "topic"?`},
		{"{topic}", "{topic", "has no partner"},
		{"cameras.{topic}", "{topic}", "the first token must be plain text"},
		{"cameras.{topic}", "cam{topic}", "the first token must be plain text"},
		{"cameras.{topic}", "$JS.API", "belong to NATS itself"},
		{"cameras.{topic}", "kanat", "dead letters"},
		{"{topic}", "*", "no wildcards"},
		{".{topic}", "..{topic}", "two in a row"},
		{".{topic}", ".a {topic}", "cannot contain spaces"},
		{`"cameras.{topic}.{key}"`, "{key}", "put it in quotes"},
		{"stream: CAMERAS", "stream: KANAT_DEAD", "Kanat's own stream"},
		{"stream: CAMERAS", "stream: a.b", "letters, digits"},
		{"routes:", "streams: {CAMERAS: {subjects: [events.>]}}\nroutes:", `:8: routes.cameras.to.subject: "cameras.{topic}.{key}" is outside stream CAMERAS`},
		{"routes:", "streams: {CAMERA: {}}\nroutes:", `no route uses this stream; did you mean "CAMERAS"?`},
		{"routes:", "streams: {CAMERAS: {max_bytes: '1,5GiB'}}\nroutes:", "is not a size"},
		{"routes:", "streams: {CAMERAS: {replicas: many}}\nroutes:", "not a whole number"},
		{"routes:", "name: a\nname: b\nroutes:", ":5: name: is already set on line 4"},
		{"routes:", "---\nroutes:", "a second YAML document"},
		{"    to:", "\tto:", "indent with spaces"},
		{"    to:", "    id:\n    to:", "has no value"},
		{"    to:", "    on_invalid: stop\n    hold_after: 5\n    to:", "remove one of the two"},
		{"  cameras:", "  other: {id: cameras, from: {kafka: main, topics: a}, to: {stream: A, subject: a}}\n  cameras:", "each route needs its own"},
		{"nats: {", "nats: &loop {<<: *loop, ", "does not contain itself"},
		{`["camera_*"]`, "[a], start: 2026-01-01 08:00:00", "a time with its zone"},
		{`["camera_*"]`, "[a], start: 2126-01-01T08:00:00Z", "in the future"},
		{"{topic}", "{subject.2}", "a Kafka record has no subject"},
		{"    to:", "    delivery: at_least_once\n    to:", "applies to routes toward Kafka"},
		{`stream: CAMERAS, subject: "cameras.{topic}.{key}"`, "kafka: main, topic: a", "to.kafka: does not belong here: this route reads Kafka"},
		{"routes:", "routes:\n  b: {from: {stream: B}, to: {stream: C}}", "so it writes to Kafka"},
		{"routes:", "routes:\n  b: {from: {stream: B}, to: {kafka: main}}", "to.topic: is required"},
		{"routes:", "routes:\n  b: {from: {stream: B}, to: {kafka: main, topic: 'a {key}'}}", "not a legal topic name"},
		{"routes:", "routes:\n  b: {from: {stream: B}, to: {kafka: main, topic: kanat-checkpoints}}", "is internal"},
		{"routes:", "routes:\n  b: {from: {stream: B, subject: 'b.{key}'}, to: {kafka: main, topic: a}}", "a filter, not a template"},
		{"routes:", "routes:\n  b: {from: {stream: B, subject: 'b.*'}, to: {kafka: main, topic: a, key: '{subject.3}'}}", "has only 2 tokens"},
		{"routes:", "routes:\n  b: {from: {stream: B}, to: {kafka: main, topic: a, key: '{subject.0}'}}", "counted from 1"},
		{"routes:", "streams: {B: {subjects: [a]}}\nroutes:\n  b: {from: {stream: B, subject: b}, to: {kafka: main, topic: a}}", "outside stream B"},
		{"nats: {servers: [\"nats://localhost:4222\"]}\nroutes:", "  ro: {brokers: [a:1], read_only: true}\nnats: {servers: a}\nroutes:\n  b: {from: {stream: B}, to: {kafka: ro, topic: a}}", "read_only"},
		{"    to:", "    decode: xml\n    to:", "write json or avro or protobuf"},
		{"    to:", "    decode: avro\n    to:", ":7: routes.cameras.decode: needs a Schema Registry; set kafka.main.registry.url"},
		{"    to:", "    decode: {format: protobuf, proto_file: a.proto}\n    to:", "decode.message: is required"},
		{"    to:", "    decode:\n      - json\n      - {format: json, topics: a}\n    to:", ":9: routes.cameras.decode.1: is never reached"},
		{"    to:", "    encode: {format: json, version: 2}\n    to:", "name its subject"},
		{"    to:", "    filter: 'value.a >'\n    to:", "routes.cameras.filter: unexpected token"},
		{"    to:", "    filter: 'valeu.a > 1'\n    to:", `did you mean "value"?`},
		{"    to:", "    filter: '1 + 2'\n    to:", "expected bool"},
		{"    to:", "    dedup: {id: '{key|\"x\"}'}\n    to:", "a quoted fallback"},
		{"    to:", "    dedup: {id: key}\n    to:", "has no placeholder"},
		{"    to:", "    dedup: {id: '{key}', entity: '{key}'}\n    to:", "either id"},
		{"    to:", "    dedup: {entity: '{key}', window: 1m}\n    to:", "goes with id"},
		{"routes:\n  cameras:", "streams: {CAMERAS: {max_age: 1m}}\nroutes:\n  cameras:\n    dedup: {id: '{key}', window: 1h}", "cannot honour"},
		{`9092"]`, `9092"], registry: {url: "http://far", token: secret}`, "use https://"},
		{`9092"]`, `9092"], registry: {url: "http://far", tls: {ca_file: a}}`, "write https://"},
		{`9092"]`, `9092"], registry: {url: "https://far", password: secret}`, "go together"},
		{`topics: ["camera_*"]}`, "pairs: [kiln_data]}\n    decode: json" + fields, "write the pair, which is kiln"},
		{`topics: ["camera_*"]}`, "pairs: [kiln]}\n    decode: json", "asutp: is required"},
		{`topics: ["camera_*"]}`, "pairs: [kiln]}" + fields, "needs a Schema Registry"},
		{`topics: ["camera_*"]}`, "pairs: [kiln]}\n    decode: json" + strings.Replace(fields, "{value.V}", "{sample.V}", 1), "data.samples"},
		{"{topic}", "{tag}", "only on a route with from.pairs"},
		{"routes:", units("temp >", "tmep >"), `states.0.when: unit kiln has no tag called tmep; did you mean "temp"?`},
		{"routes:", units("[{name", "[idle, {name"), "is never reached"},
		{"routes:", units("uuid: 0", "uuid: x"), "uuid: is required"},
		{"routes:", units("tags:", "rules: oven, tags:"), `no rules are named "oven"`},
		{"routes:", units("{unit}", "{subject.1}"), "only {unit} and {unit.uuid}"},
		{"routes:", units("kiln:", "печь:"), "not a legal topic name"},
		{`localhost:9092"]`, `far:9092"], sasl: {mechanism: plain, user: u, password: secret}`, "use tls, or set allow_plaintext"},
		{`localhost:9092"]`, `far:9092"], tls: false, sasl: {mechanism: plain, user: u, password: secret}`, "use tls"},
		{`localhost:9092"]`, `far:9092"], tls: true, sasl: {user: u, password: secret}`, "mechanism: is required"},
		{`9092"]`, `9092"], tls: {enabled: false, ca_file: a}`, "would do nothing"},
		{`9092"]`, `9092"], tls: {cert_file: a}`, "go together"},
		{`localhost:4222"]`, `far:4222"], nkey_file: a`, "use tls://"},
		{`4222"]`, `4222"], nkey_file: a, token: secret`, "takes one of"},
		{`localhost:9092"]`, `localhost:9092"], sasl: {mechanism: oauthbearer, token_url: "http://far/secret", client_id: a, client_secret: secret}`, "use https://"},
		{`localhost:9092"]`, `localhost:9092"], sasl: {mechanism: oauthbearer, token_url: "https://far"}`, "or else token_file"},
		{`localhost:9092"]`, `localhost:9092"], sasl: {mechanism: AWS_MSK_IAM, user: a}`, "the mechanism is aws-msk-iam"},
		{`localhost:9092"]`, `localhost:9092"], sasl: {mechanism: kerberos, user: a}`, "either keytab_file"},
		{`stream: CAMERAS, subject:`, "subject:", "for Core NATS write core"},
		{`stream: CAMERAS, subject:`, "stream: CAMERAS, core:", "to.stream: does not belong here"},
		{`stream: CAMERAS, subject: "cameras`, `core: "$SYS`, "to.core: subjects under $SYS"},
		{`to: {stream: CAMERAS, subject:`, "dedup: {id: '{key}'}\n    to: {core:", "has no stream"},
		{`stream: CAMERAS, subject:`, "request:", "reply: is required"},
		{`to: {stream: CAMERAS, subject:`, "reply: {topic: camera_replies}\n    to: {request:", "a topic of their own"},
		{"    to:", "    reply: {topic: a}\n    to:", "carries no requests"},
		{"routes:", "routes:\n  b: {from: {core: '>'}, to: {kafka: main, topic: a}}", "must be plain text"},
		{"routes:", "routes:\n  b: {from: {core: b, start: latest}, to: {kafka: main, topic: a}}", "from.start: does not belong"},
		{"routes:", "routes:\n  b: {from: {core: b, queue: 'a b'}, to: {kafka: main, topic: a}}", "no spaces"},
		{"routes:", "routes:\n  a: {from: {core: a.*, queue: q}, to: {kafka: main, topic: a}}\n  b: {from: {request: a.b, queue: q}, to: {kafka: main, topic: a}, reply: {topic: b}}",
			"route a is in this queue group too"},
		{smallest, "# nothing\n", "the file is empty"},
	} {
		_, err := routes.Parse("kanat.yaml", []byte(strings.Replace(smallest, c.old, c.new, 1)))
		invalid, ok := errors.AsType[*routes.InvalidError](err)
		if !ok || len(invalid.Problems) != 1 || !strings.Contains(err.Error(), c.want) || strings.Contains(strings.ReplaceAll(err.Error(), "client_secret", ""), "secret") {
			t.Errorf("with %q, got:\n%v\nwant only: %s", c.new, err, c.want)
		}
	}
}

func TestAllMistakesComeAtOnceInOrder(t *testing.T) {
	text := strings.NewReplacer("{topic}", "{x}", "kafka: main,", "kafka: y,", "servers", "srevers", "localhost:9092", "${KANAT_UNSET}").Replace(smallest)
	_, err := routes.Parse("kanat.yaml", []byte(text))
	if lines := regexp.MustCompile(`(?m)^kanat.yaml:\d+`).FindAllString(fmt.Sprint(err), -1); !slices.Equal(lines,
		[]string{"kanat.yaml:2", "kanat.yaml:3", "kanat.yaml:6", "kanat.yaml:7"}) {
		t.Errorf("got:\n%v", err)
	}
}

func TestVariablesExpandAfterParsing(t *testing.T) {
	t.Setenv("BROKERS", "a:1, b:2")
	t.Setenv("GROUP", `x"}, stream: {y`)
	t.Setenv("EMPTY", "")
	config := parse(t, strings.NewReplacer(
		"localhost:9092", "${BROKERS}", `["camera_*"]`, `[a], group: "${GROUP}$${KEPT}"`,
		"routes:", "streams:\n  CAMERAS:\n    replicas: ${EMPTY:-3}\n    max_age: ${KANAT_UNSET:-7d}\nroutes:").Replace(smallest))
	stream := config.Streams["CAMERAS"]
	if !slices.Equal(config.Kafka["main"].Brokers, []string{"a:1", "b:2"}) || config.Routes["cameras"].From.Group != `x"}, stream: {y${KEPT}` ||
		stream.Replicas != 3 || stream.MaxAge.Duration != 168*time.Hour {
		t.Errorf("got %+v, %+v, %+v", config.Kafka["main"], config.Routes["cameras"].From, stream)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := strings.Replace(smallest, "cameras:", "камеры: # цех 1", 1)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"byte-order mark":  "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"document markers": "---\n" + clean + "---\n",
		"bare list item":   strings.Replace(clean, `["camera_*"]`, "camera_*", 1),
		"no scheme":        strings.Replace(clean, "nats://", "", 1),
		"merged section":   strings.Replace(clean, "{kafka: main,", "{<<: {kafka: main, topics: x},", 1),
	} {
		got, want := parse(t, text), parse(t, clean)
		if got.Hash, got.Routes["камеры"].Fingerprint = want.Hash, want.Routes["камеры"].Fingerprint; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestRoutesThatShareAStreamWidenItsSubjects(t *testing.T) {
	config := parse(t, smallest+`
  a: {from: {kafka: main, topics: a}, to: {stream: CAMERAS, subject: "cameras.fixed.{key}"}}
  b: {from: {kafka: main, topics: b}, to: {stream: CAMERAS, subject: "other.{value.id}"}}
  c: {from: {stream: BACK, subject: "a.*.c"}, to: {kafka: main, topic: c}}
  d: {from: {stream: BACK, subject: "a.b.>"}, to: {kafka: main, topic: d}}`)
	if got := config.Streams["BACK"].Subjects; !slices.Equal(got, []string{"a.>"}) {
		t.Errorf("got subjects %v", got)
	}
	if got := config.Streams["CAMERAS"].Subjects; !slices.Equal(got, []string{"other.>", "cameras.>"}) || config.Routes["b"].Decode[0].Format != routes.JSON {
		t.Errorf("got subjects %v and decode %+v", got, config.Routes["b"].Decode[0])
	}
}

func TestFamily(t *testing.T) {
	from := parse(t, strings.Replace(smallest, `["camera_*"]`, `["camera_*", "_*", "kanat*", "a.b", "x?"], topic_regex: "r[0-9]|s", exclude: "*_debug"`, 1)).Routes["cameras"].From
	for topic, want := range map[string]bool{
		"camera_": true, "camera_1.x": true, "camera_debug": false, "my_camera_1": false, "a.b": true, "aXb": false, "x1": true, "x12": false,
		"r1": true, "r12": false, "xr1": false, "s": true, "_mine": true, "__consumer_offsets": false, "_schemas": false, "kanat-checkpoints": false,
	} {
		if from.Matches(topic) != want {
			t.Errorf("%s: want %v", topic, want)
		}
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	if err := os.WriteFile(path, []byte(smallest+strings.Repeat("#\n", 3<<20)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := routes.Load(path); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(smallest)
	f.Add("routes: {a: &a {from: *a, to: [1]}, b: ~}\nkafka: {k: }\nstreams: {S: {<<: [x], subjects: [[a], {}]}}")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := routes.Parse("f", []byte(text))
		if invalid, ok := errors.AsType[*routes.InvalidError](err); err != nil && (!ok || len(invalid.Problems) == 0) {
			t.Errorf("an error without a line: %v", err)
		}
	})
}
