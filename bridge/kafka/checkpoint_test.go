package kafka

import (
	"strings"
	"testing"

	"kanat/bridge"
)

// What is stored must open in every later release, so this expectation never changes.
func TestCheckpointFormat1(t *testing.T) {
	const stored = `{"kanat":1,"topic_id":"AQID","target":{"stream":"OUT","created":1700000000123456789,"seq":42,"filter":"out.\u003e"},` +
		`"dead":{"stream":"KANAT_DEAD","created":5,"seq":6,"filter":"kanat.dead.kanat.r"}}`
	want := checkpoint{
		Version: 1, TopicID: "AQID",
		Target: bridge.Floor{Stream: "OUT", Created: 1700000000123456789, Seq: 42, Filter: "out.>"},
		Dead:   bridge.Floor{Stream: "KANAT_DEAD", Created: 5, Seq: 6, Filter: "kanat.dead.kanat.r"},
	}
	if got, err := parseCheckpoint(stored); err != nil || got != want || want.String() != stored {
		t.Errorf("read %#v, %v; wrote %s", got, err, want)
	}
}

func TestNewerCheckpointIsRefused(t *testing.T) {
	if _, err := parseCheckpoint(`{"kanat":2,"target":[]}`); err == nil || !strings.Contains(err.Error(), "newer Kanat") {
		t.Errorf("got %v", err)
	}
}

func FuzzCheckpoint(f *testing.F) {
	for _, seed := range []string{"", "consumer-1-abc", "7", `{"kanat":"x"}`, checkpoint{TopicID: "a"}.String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, metadata string) {
		parsed, err := parseCheckpoint(metadata)
		if err != nil || parsed == (checkpoint{}) {
			return
		}
		if again, err := parseCheckpoint(parsed.String()); err != nil || again != parsed {
			t.Errorf("%q gave %#v, then %#v, %v", metadata, parsed, again, err)
		}
	})
}
