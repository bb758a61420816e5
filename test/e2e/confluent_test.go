package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"kanat/test/rig"
)

func TestConfluentsSerializersBothWays(t *testing.T) {
	python, apicurio := os.Getenv("KANAT_TEST_PYTHON"), os.Getenv("KANAT_TEST_REGISTRY")
	if python == "" || apicurio == "" {
		t.Skip("needs KANAT_TEST_PYTHON and KANAT_TEST_REGISTRY")
	}
	s := newSite(t)
	url, registry, err := rig.StartApicurio(s.ctx, apicurio, s.dir)
	s.check(err)
	defer registry.Kill()
	s.kafkaSettings = fmt.Sprintf(", registry: {url: %q}", url)
	confluent := func(mode string) {
		if output, err := exec.CommandContext(s.ctx, python, "testdata/confluent.py", mode, kafka.Addr, url, s.prefix).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", mode, err, output)
		}
	}
	wanted := map[string]string{
		"avro":     `{"count":9007199254740993,"mass":-12345678901234567.890,"at":"2026-12-31T08:00:00.123Z"}`,
		"json":     `{"count":9007199254740993}`,
		"protobuf": `{"count":9007199254740993,"unit":{"name":"Печь"},"at":"2026-12-31T08:00:00.123Z"}`,
	}
	var config string
	for format := range wanted {
		s.topic(format, 1, 0)
		s.topic(format+"_back", 1, 0)
		config += strings.ReplaceAll(`
  FORMAT:
    from: {kafka: main, topics: [@FORMAT]}
    decode: {format: FORMAT, subject: "{topic}-value"}
    encode: json
    to: {stream: FORMAT, subject: FORMAT}
  FORMAT_back:
    from: {stream: FORMAT}
    encode: {format: FORMAT, subject: "@FORMAT-value"`+map[string]string{"protobuf": ", message: plant.Reading"}[format]+`}
    to: {kafka: main, topic: @FORMAT_back}`, "FORMAT", format)
	}
	confluent("write")
	s.operate(config, "check --connect", 0)
	s.start(config)
	for format, json := range wanted {
		s.records(s.prefix+format+"_back", 1)
		s.check(want(format, strings.ReplaceAll(string(s.messages(format)[0].Data), ": ", ":"), json))
	}
	confluent("read")
}
