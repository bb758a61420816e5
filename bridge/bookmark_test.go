package bridge_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"kanat/bridge"
	"kanat/routes"
)

// What is stored must open in every later release, so this expectation never changes.
func TestBookmarkFormat1(t *testing.T) {
	const stored = `{"kanat":1,"stream":"IN","created":5,"epoch":2,"marks":[{"filter":"in.*","seq":42,"time":1700000000123456789}],` +
		`"dead":{"stream":"KANAT_DEAD","created":6,"seq":7,"filter":"kanat.dead.kanat.r"}}`
	want := bridge.Bookmark{
		Stream: "IN", Created: 5, Epoch: 2, Marks: []bridge.Mark{{Filter: "in.*", Seq: 42, Time: 1700000000123456789}},
		Dead: bridge.Floor{Stream: "KANAT_DEAD", Created: 6, Seq: 7, Filter: "kanat.dead.kanat.r"},
	}
	var cursor bridge.Cursor
	if err := cursor.Recall([]byte(stored)); err != nil || !reflect.DeepEqual(cursor.Saved, []bridge.Bookmark{want}) || string(want.Bytes()) != stored {
		t.Errorf("read %+v, %v; wrote %s", cursor.Saved, err, want.Bytes())
	}
	if err := cursor.Recall([]byte(`{"kanat":2,"marks":7}`)); err == nil || !strings.Contains(err.Error(), "newer Kanat") {
		t.Errorf("got %v", err)
	}
}

// However a route's filter changes, it carries each message that a filter has reached, once.
func TestMarksFollowAnyChangeOfFilter(t *testing.T) {
	filters := []string{">", "a.>", "b.>", "*.x", "a.x", "a.y", "b.*"}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		subjects := make([]string, 60)
		for i := range subjects {
			subjects[i] = []string{"a.x", "a.y", "b.x", "b.y"}[random.IntN(4)]
		}
		var b bridge.Bookmark
		carried := map[uint64]bool{}
		for range 12 {
			filter := filters[random.IntN(len(filters))]
			b.Focus(filter)
			for end := uint64(random.IntN(len(subjects))); b.Marks[0].Seq < end; b.Marks[0].Seq++ {
				if seq := b.Marks[0].Seq + 1; routes.Covers(filter, subjects[seq]) && !b.Covers(subjects[seq], seq) {
					if carried[seq] {
						t.Fatalf("seed %d: %d is carried twice; %+v", seed, seq, b.Marks)
					}
					carried[seq] = true
				}
			}
			for seq := uint64(1); seq <= b.Marks[0].Seq; seq++ {
				if routes.Covers(filter, subjects[seq]) && !carried[seq] {
					t.Fatalf("seed %d: %d was skipped; %+v", seed, seq, b.Marks)
				}
			}
		}
	}
}
