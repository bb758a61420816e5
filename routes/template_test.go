package routes_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/nats-io/nats-server/v2/server"

	"kanat/routes"
)

// everyField gives the same text for every field but the topic.
type everyField struct {
	topic string
	text  []byte
}

func (v everyField) Lookup(field routes.Field) ([]byte, routes.Presence) {
	switch {
	case field.Kind == routes.TopicField:
		return []byte(v.topic), routes.Present
	case field.Name == "absent":
		return nil, routes.Missing
	case v.text == nil:
		return nil, routes.Null
	}
	return v.text, routes.Present
}

func TestSubjects(t *testing.T) {
	for _, c := range []struct {
		template string
		values   everyField
		want     string
	}{
		{"a.{topic}.{key}", everyField{"x.y", []byte("k.1")}, "a.x.y.k%2E1"},
		{"a.{topic}", everyField{".x..y.", nil}, "a.%2Ex.%2Ey%2E"},
		{"a.cam_{ header.absent | key }_1", everyField{"", []byte("Печь 1")}, "a.cam_Печь%201_1"},
		{`a.{key|"no|key {}"}`, everyField{}, "a.no|key%20{}"},
		{"a.{header.absent|key}", everyField{}, "a.%null"},
		{"a.{key}", everyField{"", []byte("\u00a0\u202e")}, "a.%C2%A0%E2%80%AE"},
		{"a.{header.absent}", everyField{}, "error"},
	} {
		var template routes.Template
		if err := template.UnmarshalText([]byte(c.template)); err != nil {
			t.Fatal(err)
		}
		got, err := template.AppendSubject(nil, c.values)
		if err != nil {
			got = []byte("error")
		}
		if string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.template, got, c.want)
		}
	}
}

func FuzzToken(f *testing.F) {
	for _, seed := range []string{"", "null", "%null", "%empty", "a.b*>", "Печь", "\xff\x00 \r\n", "%41+"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		token := string(routes.AppendToken(nil, value))
		if back, null := routes.ParseToken(token); null || back != string(value) {
			t.Errorf("%q became %q and came back as %q", value, token, back)
		}
		if token == "" || strings.ContainsAny(token, ".*> ") || strings.ContainsFunc(token, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q became %q, which is not one plain token", value, token)
		}
	})
}

// Whatever the loader accepts as a subject renders a legal one, inside the stream made for it.
func FuzzSubjectTemplate(f *testing.F) {
	f.Add("cameras.{topic}.{key}", []byte("a.b"))
	f.Add(`a.x{value.a.b|header.c|"d"}y.z`, []byte(">"))
	f.Add("{key}.a", []byte("$JS"))
	f.Fuzz(func(t *testing.T, template string, value []byte) {
		quoted := "'" + strings.ReplaceAll(template, "'", "''") + "'"
		config, err := routes.Parse("f", []byte(strings.Replace(smallest, `"cameras.{topic}.{key}"`, quoted, 1)))
		if err != nil {
			return
		}
		rendered, err := config.Routes["cameras"].To.Subject.AppendSubject(nil, everyField{"..a.b", value})
		subject, filter := string(rendered), config.Streams["CAMERAS"].Subjects[0]
		if err == nil && (!server.IsValidPublishSubject(subject) || !server.SubjectMatchesFilter(subject, filter) || subject[0] == '$') {
			t.Errorf("%q rendered %q, for a stream on %q", template, subject, filter)
		}
	})
}

func TestPatternsAgreeWithTheServer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pattern := func(tokens ...string) string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			if parts[i] = tokens[random.IntN(len(tokens))]; parts[i] == ">" {
				return strings.Join(parts[:i+1], ".")
			}
		}
		return strings.Join(parts, ".")
	}
	for range 5000 {
		a, b, subject := pattern("a", "b", "*", ">"), pattern("a", "b", "*", ">"), pattern("a", "b", "c")
		if got := routes.Overlaps(a, b); got != server.SubjectsCollide(a, b) {
			t.Fatalf("Overlaps(%s, %s) is %v", a, b, got)
		}
		if got := routes.Covers(a, subject); got != server.SubjectMatchesFilter(subject, a) {
			t.Fatalf("Covers(%s, %s) is %v", a, subject, got)
		}
		if routes.Covers(a, b) && routes.Covers(b, subject) && !routes.Covers(a, subject) {
			t.Fatalf("%s covers %s but not its subject %s", a, b, subject)
		}
	}
}
