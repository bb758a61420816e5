package gateway

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"kanat/bridge"
	"kanat/routes"
)

func TestAFeedGivesTheNextMessageOrAdmitsThatItCannot(t *testing.T) {
	random, large := rand.New(rand.NewPCG(1, 2)), []byte(strings.Repeat("x", 100_000))
	f, following := &feed{changed: make(chan struct{})}, map[uint64]uint64{}
	var seq, unanswered uint64
	behind := 0
	for range 200 {
		entries := make([]bridge.Entry, 1+random.IntN(4))
		for i := range entries {
			seq += 1 + random.Uint64N(3)
			if entries[i].Seq = seq; random.IntN(4) > 0 {
				entries[i].Subject, entries[i].Value = "a", large[:random.IntN(len(large))]
				for ; unanswered < seq; unanswered++ {
					following[unanswered] = seq
				}
			}
		}
		f.add(entries)
		for range 20 {
			after := seq - random.Uint64N(min(seq, 400)+1)
			if it, _, err := f.peek(after); errors.Is(err, errBehind) {
				behind++
			} else if it.seq != following[after] {
				t.Fatalf("after %d comes %d, not %d", after, following[after], it.seq)
			}
		}
		if f.size > keptBytes {
			t.Fatalf("the feed keeps %d bytes", f.size)
		}
	}
	if behind == 0 || behind > 3000 {
		t.Errorf("%d of 4000 readers were behind", behind)
	}
}

func FuzzFrames(f *testing.F) {
	for _, seed := range []string{
		`{"type":"publish","topic":"a.b.c","messageId":"m","payload":{"a":1,"a":2}}`, `{"topic":"a.*.>"}`, `{"topic":"a.b.\r\n"}`, `{"topic":"a.>"}`,
		"\xff", `"\ud800"`, " ", "1 2", strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		out := messageFrame("a", bridge.Entry{Subject: "a." + string(text), ID: string(text), Value: text})
		if !jsontext.Value(out).IsValid(jsontext.AllowDuplicateNames(true)) || !utf8.Valid(out) {
			t.Errorf("the payload %q makes the frame %q", text, out)
		}
		r, err := parseRequest(text)
		if err == nil && permit(r.Topic, []string{"a.b.>"}) == nil && (!strings.HasPrefix(r.Topic, "a.b.") || strings.ContainsAny(r.Topic, " \t\r\n") || routes.Overlaps(r.Topic, "a.c.>")) {
			t.Errorf("%q is permitted", r.Topic)
		}
	})
}
