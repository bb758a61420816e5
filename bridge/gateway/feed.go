package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"kanat/bridge"
)

const (
	// A feed keeps its frames this long, unless they outgrow keptBytes.
	keptFor   = 10 * time.Second
	keptBytes = 4 << 20
	// A new feed starts where its first client asks to if that is this near the end, so that clients
	// who reconnect together share one consumer.
	nearEnd = 10_000
)

// feed reads a topic once for all its subscribers, and never waits for one. Whoever falls behind
// what it keeps reads the stream alone until it has caught up.
type feed struct {
	key   feedKey
	users int
	stop  context.CancelFunc

	mu sync.RWMutex
	// kept has every message after from.
	from    uint64
	kept    []item
	size    int
	changed chan struct{}
	failure error
}

type feedKey struct {
	topic, stream string
	created       int64
}

// item is an entry as it goes to clients. Without a frame, it only tells of a gap.
type item struct {
	seq     uint64
	frame   []byte
	removed uint64
	at      time.Time
}

func newItem(topic string, entry bridge.Entry) item {
	it := item{seq: entry.Seq, removed: entry.Removed}
	if entry.Subject != "" {
		it.frame = messageFrame(topic, entry)
	}
	return it
}

// join returns a topic's feed, which runs until its last user leaves.
func (s *Server) join(topic string, end bridge.Place, after uint64) (f *feed, leave func()) {
	key := feedKey{topic, end.Stream, end.Created.UnixNano()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f = s.feeds[key]; f == nil || f.failed() {
		if after > 0 && end.Seq-after < nearEnd {
			end.Seq = after
		}
		ctx, stop := context.WithCancel(context.Background())
		f = &feed{key: key, from: end.Seq, stop: stop, changed: make(chan struct{})}
		s.feeds[key] = f
		s.work.Go(func() { f.fail(s.follow(ctx, topic, end, f.add)) })
	}
	f.users++
	return f, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if f.users--; f.users == 0 {
			if f.stop(); s.feeds[key] == f {
				delete(s.feeds, key)
			}
		}
	}
}

// follow outlasts outages, and returns nil once visit has had enough.
func (s *Server) follow(ctx context.Context, topic string, place bridge.Place, visit func([]bridge.Entry) bool) error {
	for {
		err := s.settings().streams.Follow(ctx, topic, place, func(entries []bridge.Entry) bool {
			place.Seq = entries[len(entries)-1].Seq
			return visit(entries)
		})
		if err == nil || ctx.Err() != nil || errors.Is(err, bridge.ErrUnfit) {
			return err
		}
		s.warn(err)
		bridge.Sleep(ctx, 500*time.Millisecond)
	}
}

func (f *feed) add(entries []bridge.Entry) bool {
	now, fresh, size := time.Now(), make([]item, 0, len(entries)), 0
	for _, entry := range entries {
		if it := newItem(f.key.topic, entry); it.frame != nil || it.removed > 0 {
			it.at, size = now, size+len(it.frame)
			fresh = append(fresh, it)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.kept) > 0 && (f.size+size > keptBytes || now.Sub(f.kept[0].at) > keptFor) {
		f.from, f.size, f.kept[0] = f.kept[0].seq, f.size-len(f.kept[0].frame), item{}
		f.kept = f.kept[1:]
	}
	if len(fresh) > 0 {
		f.kept, f.size = append(f.kept, fresh...), f.size+size
		f.wake()
	}
	return true
}

func (f *feed) wake() {
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *feed) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
	f.wake()
}

func (f *feed) failed() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.failure != nil
}

func (f *feed) keeps(after uint64) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return after >= f.from
}

var errBehind = errors.New("the feed no longer keeps this")

// next waits for the first item after a sequence.
func (f *feed) next(ctx context.Context, after uint64) (item, error) {
	for ctx.Err() == nil {
		it, changed, err := f.peek(after)
		if changed == nil {
			return it, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return item{}, ctx.Err()
}

func (f *feed) peek(after uint64) (_ item, changed <-chan struct{}, _ error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	i, _ := slices.BinarySearchFunc(f.kept, after+1, func(it item, seq uint64) int { return cmp.Compare(it.seq, seq) })
	switch {
	case after < f.from:
		return item{}, nil, errBehind
	case i < len(f.kept):
		return f.kept[i], nil, nil
	case f.failure != nil:
		return item{}, nil, f.failure
	}
	return item{}, f.changed, nil
}
