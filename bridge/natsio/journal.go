package natsio

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

const (
	maxEntrySize = 512 << 10
	// codeWrongLastSequence is the clustered form of [jetstream.JSErrCodeStreamWrongLastSequence].
	codeWrongLastSequence jetstream.ErrorCode = 10164
)

// Journal is a route's [bridge.Journal], in the stream KANAT_JOURNAL. Any goroutine may use it.
type Journal struct {
	conn    *Conn
	subject string

	mu sync.Mutex
	// link is the connection on which the stream is known to exist.
	link *link
}

// NewJournal returns the journal of one route.
func (c *Conn) NewJournal(route *routes.Route) *Journal {
	return &Journal{conn: c, subject: c.ownSubject(routes.JournalSubjects, route.ID) + "."}
}

// with runs a request once the stream exists.
func (j *Journal) with(ctx context.Context, request func(*link) error) error {
	l, err := j.conn.link(ctx)
	j.mu.Lock()
	if err == nil && l != j.link {
		_, err = j.conn.ensureStream(ctx, l, routes.JournalStream)
		j.link = l
	}
	j.mu.Unlock()
	if err == nil {
		err = request(l)
	}
	if err == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.link = nil
	return fmt.Errorf("the state of dedup in stream %s: %w", routes.JournalStream, j.conn.explain(err))
}

// EntrySize implements [bridge.Journal].
func (j *Journal) EntrySize(ctx context.Context) (size int, _ error) {
	err := j.with(ctx, func(l *link) error {
		size = min(maxEntrySize, int(l.MaxPayload())/2)
		return nil
	})
	return size, err
}

// Read implements [bridge.Journal].
func (j *Journal) Read(ctx context.Context, cursor *bridge.Cursor, visit func([]byte) error) (last uint64, _ error) {
	err := j.with(ctx, func(l *link) error {
		for {
			entry, err := l.next(ctx, routes.JournalStream, j.subject+cursor.ID, last+1)
			if entry == nil {
				return err
			}
			if err := visit(entry.Data); err != nil {
				return err
			}
			last = entry.Seq
		}
	})
	return last, err
}

// Append implements [bridge.Journal].
func (j *Journal) Append(ctx context.Context, cursor *bridge.Cursor, last uint64, entry []byte) (number uint64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := j.with(ctx, func(l *link) error {
		ack, err := l.js.Publish(ctx, j.subject+cursor.ID, entry, jetstream.WithExpectLastSequencePerSubject(last), jetstream.WithRetryAttempts(0))
		if code := codeOf(err); code == jetstream.JSErrCodeStreamWrongLastSequence || code == codeWrongLastSequence {
			return errors.Join(err, bridge.ErrReopen)
		} else if err == nil {
			number = ack.Sequence
		}
		return err
	})
	return number, err
}

// Trim implements [bridge.Journal].
func (j *Journal) Trim(ctx context.Context, cursor *bridge.Cursor, below uint64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return j.with(ctx, func(l *link) error {
		stream, err := l.js.Stream(ctx, routes.JournalStream)
		if err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSubject(j.subject+cursor.ID), jetstream.WithPurgeSequence(below))
	})
}
