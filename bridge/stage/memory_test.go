package stage

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"kanat/bridge"
	"kanat/routes"
)

// notebook is a journal for one cursor that can fail before or after any write.
type notebook struct {
	entries [][]byte
	first   uint64
	fail    func() bool
}

var errCrash = errors.New("crash")

func (n *notebook) last() uint64 {
	if len(n.entries) == 0 {
		return 0
	}
	return n.first + uint64(len(n.entries))
}

func (n *notebook) EntrySize(context.Context) (int, error) { return headSize + 3*changeSize, nil }

func (n *notebook) Read(_ context.Context, _ *bridge.Cursor, visit func([]byte) error) (_ uint64, err error) {
	for _, entry := range n.entries {
		err = errors.Join(err, visit(entry))
	}
	return n.last(), err
}

func (n *notebook) Append(_ context.Context, _ *bridge.Cursor, last uint64, entry []byte) (uint64, error) {
	if last != n.last() {
		return 0, bridge.ErrReopen
	}
	if n.entries = append(n.entries, slices.Clone(entry)); n.fail() {
		return 0, errCrash
	}
	return n.last(), nil
}

func (n *notebook) Trim(_ context.Context, _ *bridge.Cursor, below uint64) error {
	for len(n.entries) > 0 && (below == 0 || n.first+1 < below) {
		n.entries, n.first = n.entries[1:], n.first+1
	}
	return nil
}

// update is a message of the model. With an empty payload it is a tombstone; bad ones are refused late.
type update struct {
	entity, version int
	payload         string
	bad             bool
}

// wanted is the model: which of the updates a route delivers.
func wanted(feed []update) (offsets []int64) {
	last := map[int]update{}
	for offset, u := range feed {
		before, known := last[u.entity]
		switch {
		case u.bad, u.payload != "" && known && (u.version < before.version || u == before):
			continue
		case u.payload == "":
			delete(last, u.entity)
		default:
			last[u.entity] = u
		}
		offsets = append(offsets, int64(offset))
	}
	return offsets
}

func newTestMemory(maxEntities int, journal bridge.Journal) *Memory {
	route := &routes.Route{Dedup: routes.Dedup{Entity: routes.Template{Text: "e"}, Version: routes.Template{Text: "v"}, MaxEntities: maxEntities}}
	return NewMemory(route, journal, bridge.NewMetrics(prometheus.NewRegistry(), "").Monitor("r", slog.New(slog.DiscardHandler)))
}

// carry runs a feed through a memory with crashes at every step. With lagging, the source's saved
// position falls behind what is written and the sink finds the rest, as toward a stream.
func carry(t *testing.T, random *rand.Rand, feed []update, maxEntities int, lagging bool) (written []int64) {
	journal := &notebook{fail: func() bool { return random.IntN(300) == 0 }}
	saved := int64(-1)
	for saved < int64(len(feed))-1 {
		memory, cursor := newTestMemory(maxEntities, journal), &bridge.Cursor{Settled: bridge.Position{Offset: saved}}
		if err := memory.Resume(t.Context(), []*bridge.Cursor{cursor}, context.Context.Err); err != nil {
			t.Fatal(err)
		}
	batches:
		for next := int(saved) + 1; next < len(feed); next = int(cursor.Settled.Offset) + 1 {
			batch := make([]bridge.Message, min(1+random.IntN(8), len(feed)-next))
			for i := range batch {
				u, m := feed[next+i], &batch[i]
				*m = bridge.Message{Cursor: cursor, Position: bridge.Position{Offset: int64(next + i)}, Key: []byte{byte(u.entity)}}
				if u.payload != "" {
					m.Value, m.Identity = []byte(u.payload), bridge.Identity{Digest: [16]byte{1, byte(u.entity)}, Version: parseVersion(strconv.Itoa(u.version))}
				}
				if len(written) > 0 && m.Position.Offset <= written[len(written)-1] {
					if m.Outcome = bridge.Duplicate; u.bad {
						m.Reject("write", errCrash)
					}
				}
			}
			for i := 0; i < len(batch); i++ {
				if i == 0 && memory.Screen(t.Context(), batch) != nil || random.IntN(150) == 0 {
					break batches
				}
				switch m := &batch[i]; {
				case !m.Deliverable():
				case feed[next+i].bad:
					m.Reject("write", errCrash)
					for j := range batch {
						if batch[j].Screened {
							batch[j].Outcome, batch[j].Screened = bridge.Pending, false
						}
					}
					i = -1
				default:
					if m.Outcome, written = bridge.Delivered, append(written, m.Position.Offset); !lagging {
						saved = m.Position.Offset
					}
				}
			}
			memory.Keep()
			if cursor.Settled = batch[len(batch)-1].Position; !lagging || random.IntN(3) == 0 || next+len(batch) == len(feed) {
				saved = cursor.Settled.Offset
			}
		}
	}
	if len(feed) > 5000 && journal.first == 0 {
		t.Error("the journal was never compacted")
	}
	return written
}

func randomFeed(random *rand.Rand, size int) []update {
	feed := make([]update, size)
	for i := range feed {
		feed[i] = update{random.IntN(8), i/20 + random.IntN(2), []string{"a", "a", "a", "b", "b", "c", ""}[random.IntN(7)], random.IntN(25) == 0}
	}
	return feed
}

func TestMemoryMatchesTheModelThroughCrashes(t *testing.T) {
	for seed := range uint64(300) {
		random, size := rand.New(rand.NewPCG(seed, 5)), 400
		if seed%50 < 2 {
			size = 6000
		}
		feed := randomFeed(random, size)
		if got, want := carry(t, random, feed, 100_000, seed%2 == 0), wanted(feed); !slices.Equal(got, want) {
			for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
				got, want = got[1:], want[1:]
			}
			t.Fatalf("seed %d: delivered %v where %v was due", seed, got[:min(len(got), 5)], want[:min(len(want), 5)])
		}
	}
}

// A memory that forgets may deliver more, but drops a message only for the last one really delivered.
func TestFullMemoryNeverDropsWrongly(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 6))
		feed := randomFeed(random, 400)
		written, last := carry(t, random, feed, 6, false), map[int]update{}
		for offset, u := range feed {
			if before := last[u.entity]; slices.Contains(written, int64(offset)) {
				last[u.entity] = u
			} else if !u.bad && (u.payload == "" || before.payload == "" || u.version >= before.version && u != before) {
				t.Fatalf("seed %d: %+v at %d was dropped after %+v", seed, u, offset, before)
			}
		}
	}
}

// What is stored must open in every later release, so this expectation never changes.
func TestJournalFormat1(t *testing.T) {
	const stored = "0101" + "0700000000000000" + "020000000900000000000000" + "020000000b00000000000000" +
		"020000000a00000000000000" + "ff000000000000000000000000000000" + "fdffffffffffffff" + "05000000" + "02" + "0600000000000000"
	head := entryHead{true, 7, bridge.Position{Epoch: 2, Offset: 9}, bridge.Position{Epoch: 2, Offset: 11}}
	changes := []change{{at: bridge.Position{Epoch: 2, Offset: 10}, key: digest{0xff}, now: delivery{bridge.Version{Whole: -3, Nanos: 5, Kind: timeVersion}, 6}}}
	entry := appendEntry(nil, head, changes)
	if gotHead, got, err := parseEntry(entry, nil); hex.EncodeToString(entry) != stored || err != nil || gotHead != head || !reflect.DeepEqual(got, changes) {
		t.Errorf("wrote %x; read %+v, %+v, %v", entry, gotHead, got, err)
	}
}

func TestVersions(t *testing.T) {
	for _, rising := range [][]string{
		{"-1.5", "-1", "0", "2", "2.25", "10", "9007199254740992", "9007199254740993"},
		{"2026-12-31T10:59:59+03:00", "2026-12-31T08:00:00Z", "2026-12-31 08:00:00.000000001Z"},
		{"2026-12-31 08:00:00", "2026-12-31T08:00:00.5"},
	} {
		for i := 1; i < len(rising); i++ {
			a, b := parseVersion(rising[i-1]), parseVersion(rising[i])
			if a.Kind == 0 || a.Kind != b.Kind || a.Whole > b.Whole || a.Whole == b.Whole && a.Nanos >= b.Nanos {
				t.Errorf("%s is %+v, and %s is %+v", rising[i-1], a, rising[i], b)
			}
		}
	}
	for _, text := range []string{"", "v2", "NaN", "1e300", "2026-13-01T00:00:00Z"} {
		if version := parseVersion(text); version.Kind != 0 {
			t.Errorf("%q is %+v", text, version)
		}
	}
}
