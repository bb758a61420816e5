package natsio

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
)

// A writer's view of its stream may get this stale, with something to write and without.
const (
	lookEvery     = 3 * time.Second
	idleLookEvery = 15 * time.Second
)

// writer appends one route's messages to one stream, each once. The sink and the dead letters are
// both built on it.
type writer struct {
	conn   *Conn
	stream string
	filter string
	// floorOf picks this stream's floor in a cursor.
	floorOf func(*bridge.Cursor) *bridge.Floor
	// build returns the NATS message to publish, valid until the next call.
	build func(*bridge.Message) *nats.Msg
	// done is the outcome of a stored message.
	done bridge.Outcome

	guard  bridge.Guard
	link   *link
	inbox  *inbox
	info   *jetstream.StreamInfo
	looked time.Time
	// floor is the stream's end as last known. It moves only while no outcome is unknown.
	floor  bridge.Floor
	unsure bool
	tail   tail
}

// look refreshes the writer's view of its stream, and returns the stream's end.
func (w *writer) look(ctx context.Context, create bool) (end bridge.Floor, err error) {
	l, err := w.conn.link(ctx)
	if err != nil {
		return end, err
	}
	if l != w.link {
		if w.inbox, err = newInbox(l); err != nil {
			return end, err
		}
		w.link, w.unsure = l, true
	}
	var info *jetstream.StreamInfo
	asked := time.Now()
	if create {
		info, err = w.conn.ensureStream(ctx, l, w.stream)
	} else {
		info, err = l.info(ctx, w.stream)
	}
	if err != nil {
		return end, w.conn.explain(err)
	}
	w.info, w.looked = info, asked
	end = bridge.Floor{Stream: w.stream, Created: info.Created.UnixNano(), Seq: info.State.LastSeq, Filter: w.filter}
	if end.Seq > 0 && !info.State.LastTime.IsZero() {
		end.Time = info.State.LastTime.UnixNano()
	}
	if info.Config.SubjectTransform != nil {
		end.Filter = ">"
	}
	return end, nil
}

// lost reports whether the stream no longer reaches a floor that it once had.
func lost(floor, end bridge.Floor) bool {
	return floor.Stream == end.Stream && floor.Seq > 0 && (floor.Created != end.Created || floor.Seq > end.Seq)
}

// intact returns the stream's end, unless the stream has lost its end and others have filled it up
// to a floor again. Then it returns the last place that is as it was.
func (w *writer) intact(ctx context.Context, floor, end bridge.Floor) (bridge.Floor, error) {
	// No power cut is this short, and the servers' clocks may differ.
	const slack = 2 * time.Second
	if floor.Time == 0 || floor.Seq == 0 || floor.Stream != end.Stream || floor.Created != end.Created {
		return end, nil
	}
	by, seq := time.Unix(0, floor.Time).Add(slack), min(floor.Seq, end.Seq)
	found, err := w.link.next(ctx, w.stream, ">", max(seq, 1))
	if found != nil && found.Seq == seq && found.Time.After(by) {
		end.Seq, err = w.link.lastBy(ctx, w.info, ">", by, seq)
	}
	if err != nil {
		return end, fmt.Errorf("stream %s: %w", w.stream, w.conn.explain(err))
	}
	return end, nil
}

// resume scans from the cursors' floors to the stream's end.
func (w *writer) resume(ctx context.Context, cursors []*bridge.Cursor, guard bridge.Guard, end bridge.Floor) error {
	w.guard = guard
	from := end
	for _, cursor := range cursors {
		floor := *w.floorOf(cursor)
		if floor.Stream != end.Stream {
			continue
		}
		if from.Seq = min(from.Seq, floor.Seq); lost(floor, end) {
			from.Seq = 0
		}
		if floor.Filter != end.Filter && floor.Filter != "" {
			from.Filter = ">"
		}
	}
	w.tail.reset(cursors)
	return w.scan(ctx, from, end)
}

func (w *writer) scan(ctx context.Context, from, end bridge.Floor) (err error) {
	first := max(from.Seq+1, w.info.State.FirstSeq)
	if w.info.Config.Retention == jetstream.LimitsPolicy { // elsewhere a consumer would remove what it reads
		first, err = w.tail.skim(ctx, w.link, from, first, end.Seq)
	}
	if err == nil {
		err = w.tail.scan(ctx, w.link, from, first, end.Seq)
	}
	if err != nil {
		return fmt.Errorf("read the tail of stream %s: %w", w.stream, w.conn.explain(err))
	}
	w.floor, w.unsure = end, false
	return nil
}

// recover learns what became of writes that were not confirmed, and notices a stream's loss.
func (w *writer) recover(ctx context.Context, idle bool) error {
	if age := time.Since(w.looked); !w.unsure && (age < lookEvery || idle && age < idleLookEvery) && !w.link.IsClosed() {
		return nil
	}
	end, err := w.look(ctx, false)
	intact := end
	if err == nil && w.unsure {
		intact, err = w.intact(ctx, w.floor, end)
	}
	switch {
	case codeOf(err) == jetstream.JSErrCodeStreamNotFound, err == nil && (end.Created != w.floor.Created || lost(w.floor, intact)):
		return fmt.Errorf("stream %s has lost messages: %w", w.stream, bridge.ErrReopen)
	case err != nil:
		w.unsure = true
		return err
	case w.unsure:
		return w.scan(ctx, w.floor, end)
	}
	w.floor = end
	return nil
}

// skipStored settles the messages that the tail scan found.
func (w *writer) skipStored(batch []bridge.Message) {
	if len(w.tail.found) == 0 {
		return
	}
	for i := range batch {
		if m := &batch[i]; m.Outcome == bridge.Pending && w.tail.holds(m) {
			if m.Outcome = bridge.Duplicate; m.Sent {
				m.Outcome = w.done
			}
		}
	}
}

// publish takes one of the two ways, and keeps the floor true whatever comes of it.
func (w *writer) publish(ctx context.Context, way publisher, messages []*bridge.Message) error {
	highest, err := way(ctx, w, messages)
	if err != nil {
		w.unsure = true
		return fmt.Errorf("write to stream %s: %w", w.stream, w.conn.explain(err))
	}
	if highest <= w.floor.Seq {
		w.unsure = true // all were duplicates, or the stream is a new one
		return nil
	}
	elapsed := max(time.Since(w.looked), time.Since(w.looked.Round(0))) // only the wall clock counts a machine's sleep
	w.floor.Seq, w.floor.Time = highest, w.info.TimeStamp.Add(elapsed).UnixNano()
	return nil
}

// publisher stores messages in key order, settles those that are confirmed, and returns the highest
// stream sequence that it saw.
type publisher func(ctx context.Context, w *writer, messages []*bridge.Message) (uint64, error)

// Stamp implements [bridge.Sink].
func (w *writer) Stamp(cursor *bridge.Cursor) { *w.floorOf(cursor) = w.tail.floor(cursor, w.floor) }

// Release implements [bridge.Sink].
func (w *writer) Release() { w.tail.reset(nil) }
