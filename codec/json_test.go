package codec_test

import (
	"strings"
	"testing"

	"kanat/codec"
)

func TestJSONFields(t *testing.T) {
	payload := []byte(`{"a": {"b": "x\u0416\n"}, "big": 12345678901234567890, "on": false, "nil": null, "list": [1, "two"], "a*": 1, "#": 2, "@this": 3}`)
	for path, want := range map[string]string{
		"a.b": "xЖ\n", "big": "12345678901234567890", "on": "false", "list.1": "two", "a*": "1", "#": "2", "@this": "3",
		"a": "", "nil": "", "list": "", "list.2": "", "b*": "", "list.#": "",
	} {
		if got, found := codec.Text(codec.NewJSONPath(path).Find(payload)); got != want || found != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", path, got, found, want)
		}
	}
}

func TestCheckJSON(t *testing.T) {
	for payload, want := range map[string]string{
		`{"a": [1]}`: "", ` 7 `: "", ``: "at byte 0", `{"a": secret}`: "at byte 6", `{} {}`: "at byte 3", "\"\xff\"": "UTF-8",
		strings.Repeat("[", 1<<20): "max depth",
	} {
		err := codec.CheckJSON([]byte(payload))
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%.20q: got %v, want %q", payload, err, want)
		}
	}
}
