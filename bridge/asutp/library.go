package asutp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"kanat/bridge"
	"kanat/routes"
)

const retryEvery = time.Second

// Follow reads a topic from its start until it fails. Whenever it has read all that the topic held
// at some time, it calls caughtUp with that time.
type Follow func(ctx context.Context, topic string, visit func([]bridge.Message) error, caughtUp func(asOf time.Time)) error

// Copies keeps the parts of each pair's dictionary beyond the retention of its topic.
type Copies interface {
	Load(ctx context.Context, pair string, visit func(stored []byte) error) error
	Save(ctx context.Context, pair string, part int, stored []byte) error
}

// Library keeps the dictionaries of a route's pairs up to date.
type Library struct {
	Config    *routes.ASUTP
	Follow    Follow
	Copies    Copies
	NewReader func() (Reader, error)
	Monitor   *bridge.Monitor

	mu     sync.Mutex
	open   map[string]*openDictionary
	closed bool
	tasks  sync.WaitGroup
}

type openDictionary struct {
	*dictionary
	stop context.CancelFunc
	// settled is closed once the dictionary is whole, or has first failed to become so.
	settled chan struct{}
}

// Keep follows exactly these pairs, so that an instance has their tags before it is given any data.
func (l *Library) Keep(pairs []string) {
	for _, pair := range pairs {
		l.dictionary(pair)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for pair, d := range l.open {
		if !slices.Contains(pairs, pair) {
			d.stop()
			delete(l.open, pair)
		}
	}
	l.report()
}

// Close stops following.
func (l *Library) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Keep(nil)
	l.tasks.Wait()
}

func (l *Library) dictionary(pair string) *openDictionary {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d := l.open[pair]; d != nil {
		return d
	} else if l.open == nil {
		l.open = map[string]*openDictionary{}
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &openDictionary{newDictionary(), stop, make(chan struct{})}
	if l.open[pair] = d; !l.closed {
		l.tasks.Go(func() { l.keepUp(ctx, pair, d) })
	}
	return d
}

// report shows one dictionary's failure, if any has one. The caller holds the library's lock.
func (l *Library) report() {
	var failure error
	for _, d := range l.open {
		d.mu.RLock()
		failure = cmp.Or(failure, d.failure)
		d.mu.RUnlock()
	}
	l.Monitor.Report(bridge.Joining, failure)
}

func (l *Library) keepUp(ctx context.Context, pair string, d *openDictionary) {
	settle := sync.OnceFunc(func() { close(d.settled) })
	tell := func(err error) {
		if err != nil {
			err = fmt.Errorf("the tags of pair %s: %w", pair, err)
		}
		d.mu.Lock()
		news := err != nil || d.failure != nil
		d.failure = err
		d.mu.Unlock()
		if settle(); news && ctx.Err() == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.report()
		}
	}
	for restored := false; ctx.Err() == nil; bridge.Sleep(ctx, retryEvery) {
		reader, err := l.NewReader()
		if err == nil && !restored {
			err = l.restore(ctx, pair, d.dictionary)
		}
		if restored = err == nil; restored {
			err = l.Follow(ctx, pair+routes.MetaSuffix,
				func(records []bridge.Message) error { return l.learn(ctx, d.dictionary, reader, records) },
				func(asOf time.Time) {
					d.mu.Lock()
					d.asOf = asOf
					d.sweep()
					l.Monitor.SetTags(pair, d.size())
					d.mu.Unlock()
					settle()
					tell(l.save(ctx, pair, d.dictionary))
				})
		}
		tell(err)
	}
}

func (l *Library) restore(ctx context.Context, pair string, d *dictionary) error {
	return l.Copies.Load(ctx, pair, func(stored []byte) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		err := d.restoreShard(stored)
		d.changed = [shards]bool{}
		return err
	})
}

// save needs no lock, since only its own goroutine changes the dictionary.
func (l *Library) save(ctx context.Context, pair string, d *dictionary) error {
	var stored []byte
	for shard := range d.changed {
		if !d.changed[shard] {
			continue
		}
		stored = d.appendShard(stored[:0], shard)
		if err := l.Copies.Save(ctx, pair, shard, stored); err != nil {
			return err
		}
		d.changed[shard] = false
	}
	return nil
}

// learn passes over bad records: the route reads _meta too, and makes one dead letter of each.
func (l *Library) learn(ctx context.Context, d *dictionary, reader Reader, records []bridge.Message) error {
	for i := range records {
		m := &records[i]
		if !m.Deliverable() {
			continue
		}
		t, err := describe(ctx, &l.Config.Meta, reader, m)
		if err != nil {
			return err
		} else if m.Fault != nil {
			continue
		}
		t.stamp = stamp{xxhash.Sum64String(m.Cursor.ID), m.Position.Offset, m.Time.UnixMilli()}
		d.mu.Lock()
		if m.Value != nil {
			d.put(t)
		} else if m.Key != nil {
			d.remove(t.record, t.stamp)
		}
		d.mu.Unlock()
	}
	return nil
}
