package natsio

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// intent lists the letters that a replay is about to write, so that the next one can learn what
// became of them. Its JSON names are a released format.
type intent struct {
	Run     int64        `json:"run"`
	Floor   bridge.Floor `json:"floor"`
	Letters []uint64     `json:"letters"`
}

// Replay sends one route's dead letters through it again, each once.
type Replay struct {
	*Letters
	route  *bridge.Route
	sink   bridge.ReplaySink
	cursor *bridge.Cursor

	bucket   jetstream.KeyValue
	key      string
	revision uint64
}

// BeginReplay first finishes what an interrupted replay of the route has left. It calls done with
// each letter that is found delivered.
func (d *Letters) BeginReplay(ctx context.Context, routeID string, route *bridge.Route, sink bridge.ReplaySink, done func(*Letter)) (*Replay, error) {
	r := &Replay{Letters: d, route: route, sink: sink, key: d.conn.stateKey(replayKind, routeID)}
	var left intent
	var err error
	if r.bucket, err = d.conn.stateBucket(ctx); err == nil {
		left, r.revision, err = readState[intent](ctx, r.bucket, r.key)
	}
	if err != nil {
		return nil, d.conn.stateError(err)
	}
	r.cursor = &bridge.Cursor{
		ID: bridge.CursorID(d.conn.config().Name, routeID, streamIdentity(d.stream.CachedInfo())), Stream: routes.DeadStream, Target: left.Floor,
		Bookmark: bridge.Bookmark{Stream: routes.DeadStream, Created: left.Run, Marks: []bridge.Mark{{Filter: ">"}}},
	}
	if err := sink.Resume(ctx, []*bridge.Cursor{r.cursor}, context.Context.Err); err != nil {
		return nil, err
	}
	// Of a letter that became many messages, the sink finds each one as it is sent again.
	if len(left.Letters) > 0 && route.Join == nil {
		err = d.Each(ctx, Selection{IDs: left.Letters}, false, func(letters []*Letter) error {
			letters = slices.DeleteFunc(letters, func(l *Letter) bool {
				return !sink.Has(&bridge.Message{Cursor: r.cursor, Position: bridge.Position{Offset: int64(l.ID)}})
			})
			for _, letter := range letters {
				done(letter)
			}
			return d.Remove(ctx, letters)
		})
	}
	r.cursor.Bookmark.Created = time.Now().UnixNano()
	return r, err
}

// Send replays letters, which must come in order, and removes those that are settled.
func (r *Replay) Send(ctx context.Context, letters []*Letter) ([]Verdict, error) {
	batch, err := r.process(ctx, letters, r.route, r.cursor)
	for again := err == nil; again; again = errors.Is(err, bridge.ErrRefused) {
		if err = r.sink.Prepare(ctx, batch); err == nil {
			judge(letters, batch)
			err = r.declare(ctx, batch)
		}
		if err == nil {
			err = r.sink.Write(ctx, batch)
		}
	}
	if err != nil {
		return nil, err
	}
	var settled []*Letter
	verdicts := judge(letters, batch)
	for _, verdict := range verdicts {
		if verdict.Fault == nil {
			settled = append(settled, verdict.Letter)
		}
	}
	return verdicts, r.Remove(ctx, settled)
}

// Verdict is what became of one letter. Unless it has a fault, the letter is done with.
type Verdict struct {
	*Letter
	Outcome bridge.Outcome
	Fault   *bridge.Fault
}

// judge gives each letter its verdict. If one of the messages that it became is bad, they all are,
// since the letter stays whole.
func judge(letters []*Letter, batch []bridge.Message) []Verdict {
	verdicts := make([]Verdict, len(letters))
	for i, letter := range letters {
		verdict, count := Verdict{Letter: letter, Outcome: bridge.Filtered}, int(batch[0].Position.Left)+1
		for _, m := range batch[:count] {
			if verdict.Fault = cmp.Or(verdict.Fault, m.Fault); m.Outcome != bridge.Filtered {
				verdict.Outcome = m.Outcome
			}
		}
		for j := range count {
			batch[j].Fault = verdict.Fault
		}
		verdicts[i], batch = verdict, batch[count:]
	}
	return verdicts
}

// Try takes letters through a route's stages, and no further.
func (d *Letters) Try(ctx context.Context, letters []*Letter, route *bridge.Route) ([]Verdict, error) {
	batch, err := d.process(ctx, letters, route, &bridge.Cursor{Stream: routes.DeadStream})
	if err != nil {
		return nil, err
	}
	return judge(letters, batch), nil
}

func (d *Letters) process(ctx context.Context, letters []*Letter, route *bridge.Route, cursor *bridge.Cursor) (batch []bridge.Message, err error) {
	batch = make([]bridge.Message, len(letters))
	for i, letter := range letters {
		if batch[i], err = d.Open(ctx, letter, cursor); err != nil {
			batch[i].Reject("replay", err)
		}
	}
	batch, err = route.Process(ctx, batch)
	route.Expire(batch)
	return batch, err
}

// declare also keeps two replays of one route apart: only one of them can replace the intent.
func (r *Replay) declare(ctx context.Context, batch []bridge.Message) (err error) {
	r.sink.Stamp(r.cursor)
	next := intent{Run: r.cursor.Bookmark.Created, Floor: r.cursor.Target}
	for i := range batch {
		if batch[i].Fault == nil && batch[i].Position.Left == 0 {
			next.Letters = append(next.Letters, uint64(batch[i].Position.Offset))
		}
	}
	return r.store(ctx, next)
}

func (r *Replay) store(ctx context.Context, next intent) (err error) {
	if r.revision, err = writeState(ctx, r.bucket, r.key, next, r.revision); errors.Is(err, jetstream.ErrKeyExists) {
		return errors.New("another replay of this route is running")
	} else if err != nil {
		return r.conn.stateError(err)
	}
	return nil
}

// Finish records that nothing is left in doubt.
func (r *Replay) Finish(ctx context.Context) error { return r.store(ctx, intent{}) }

// InBatches bounds the letters in doubt at one time, and the large bodies in memory.
func InBatches(letters []*Letter) iter.Seq[[]*Letter] {
	const maxLetters = 2000
	return func(yield func([]*Letter) bool) {
		for len(letters) > 0 {
			some := letters[:min(len(letters), maxLetters)]
			if i := slices.IndexFunc(some, func(l *Letter) bool { return l.body.Header.Get(objectHeader) != "" }); i >= 0 {
				some = some[:i+1]
			}
			if letters = letters[len(some):]; !yield(some) {
				return
			}
		}
	}
}
