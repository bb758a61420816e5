package bridge

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

// quietEnds lets the loop's own bookkeeping run without a broker.
type quietEnds struct {
	Lane
	Sink
}

func (quietEnds) Pause(*Cursor)     {}
func (quietEnds) Advance([]*Cursor) {}
func (quietEnds) Stamp(*Cursor)     {}

// However a feed is cut into batches, a partition holds exactly if it has a long enough run of bad
// messages, it holds inside the first such run, and it settles everything before and nothing after.
func TestHoldsDoNotDependOnBatching(t *testing.T) {
	monitor := NewMetrics(prometheus.NewRegistry(), "test").Monitor("r", slog.New(slog.DiscardHandler))
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 1 + random.IntN(5)
		run := &laneRun{Route: &Route{HoldAfter: limit, Monitor: monitor, Sink: quietEnds{}, Dead: quietEnds{}}, lane: quietEnds{}}
		type model struct{ count, run, from, to int64 }
		cursors := []*Cursor{{Settled: Position{Offset: -1}}, {Settled: Position{Offset: -1}}}
		models := map[*Cursor]*model{cursors[0]: {to: -1}, cursors[1]: {to: -1}}
		feed := make([]Message, 30)
		for i := range feed {
			cursor := cursors[random.IntN(2)]
			m, p := &feed[i], models[cursor]
			*m = Message{Cursor: cursor, Position: Position{Offset: p.count}}
			switch kind := random.IntN(10); {
			case kind == 0:
				m.Outcome = Marker
			case kind < 6:
				m.Reject("test", errors.New("bad"))
				if p.run++; p.run == 1 && p.to < 0 {
					p.from = p.count
				}
				if p.run == int64(limit) && p.to < 0 {
					p.to = p.count
				}
			default:
				p.run = 0
			}
			p.count++
		}
		for rest := feed; len(rest) > 0; {
			batch := rest[:1+random.IntN(len(rest))]
			rest = rest[len(batch):]
			if _, _, err := run.process(t.Context(), batch); err != nil {
				t.Fatal(err)
			}
			run.holdBadRuns(batch)
			run.holdBadRuns(batch) // as after a failed write
			run.advance(batch)
		}
		for cursor, p := range models {
			next, held := cursor.Settled.Offset+1, cursor.hold != nil
			if p.to < 0 && (held || next != p.count) || p.to >= 0 && (!held || next < p.from || next > p.to) {
				t.Fatalf("seed %d: held %v at %d; the model is %+v", seed, held, next, *p)
			}
		}
		monitor.endLane()
	}
}
