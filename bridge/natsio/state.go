package natsio

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// The kinds of entry in Kanat's buckets.
const (
	firstUseKind = "route"
	bookmarkKind = "bookmark"
	holdsKind    = "holds"
	orderKind    = "order"
	tagsKind     = "tags"
	replayKind   = "replay"
)

// stateKey encodes names, because keys allow only ASCII.
func (c *Conn) stateKey(kind, routeID string) string {
	encode := func(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }
	return kind + "." + encode(c.config().Name) + "." + encode(routeID)
}

func (c *Conn) stateError(err error) error {
	return fmt.Errorf("bucket %s: %w", routes.StateBucket, c.explain(err))
}

func (c *Conn) stateBucket(ctx context.Context) (jetstream.KeyValue, error) {
	return c.bucket(ctx, routes.StateBucket, stateBytes)
}

// bucket creates the bucket if it is missing.
func (c *Conn) bucket(ctx context.Context, name string, size int64) (jetstream.KeyValue, error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	bucket, err := l.js.KeyValue(ctx, name)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, err
	}
	err = c.create(ctx, l, name, &routes.Stream{}, size, func(ctx context.Context, room room) error {
		_, err := l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, Replicas: room.replicas, MaxBytes: room.bytes})
		return err
	})
	if err != nil {
		return nil, err
	}
	return l.js.KeyValue(ctx, name)
}

// eachInBucket visits the entries whose keys match. It asks the leader, since a replica may be behind.
func (c *Conn) eachInBucket(ctx context.Context, bucket, keys string, visit func(key string, value []byte) error) error {
	l, err := c.link(ctx)
	if err != nil {
		return err
	}
	stream, prefix := "KV_"+bucket, "$KV."+bucket+"."
	if _, err = l.info(ctx, stream); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	for entry := (&stored{}); err == nil; {
		if entry, err = l.next(ctx, stream, prefix+keys, entry.Seq+1); entry == nil {
			break
		} else if len(entry.Data) == 0 { // a deletion
			continue
		}
		if err := visit(strings.TrimPrefix(entry.Subject, prefix), entry.Data); err != nil {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("bucket %s: %w", bucket, c.explain(err))
	}
	return nil
}

// goesWithout reports whether a route needs no JetStream and has none. It then keeps no state and no dead letters.
func (c *Conn) goesWithout(ctx context.Context, route *routes.Route) (bool, error) {
	if !route.IsLive() {
		return false, nil
	}
	l, err := c.link(ctx)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err = l.js.AccountInfo(ctx); errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return true, nil
	}
	return false, c.explain(err)
}

// ownSubject is a route's subject in one of Kanat's own streams.
func (c *Conn) ownSubject(subjects, routeID string) string {
	return strings.TrimSuffix(subjects, ">") + c.config().Name + "." + routeID
}

// versioned is an entry of the bucket. Its JSON names are a released format.
type versioned[T any] struct {
	Version int `json:"kanat"`
	Value   T   `json:"value"`
}

// readState returns an entry and its revision, which is 0 if there is none.
func readState[T any](ctx context.Context, bucket jetstream.KeyValue, key string) (value T, revision uint64, _ error) {
	stored, err := bucket.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return value, 0, nil
	} else if err != nil {
		return value, 0, err
	}
	value, err = parseState[T](key, stored.Value())
	return value, stored.Revision(), err
}

func parseState[T any](key string, text []byte) (T, error) {
	var entry versioned[T]
	err := json.Unmarshal(text, &entry)
	if entry.Version != entryVersion {
		err = fmt.Errorf("%s is in format %d, which this Kanat does not know; upgrade this instance", key, entry.Version)
	}
	return entry.Value, err
}

// writeState fails with [jetstream.ErrKeyExists] if the entry is no longer at the revision.
func writeState[T any](ctx context.Context, bucket jetstream.KeyValue, key string, value T, revision uint64) (uint64, error) {
	text, err := json.Marshal(versioned[T]{entryVersion, value})
	if err != nil {
		return 0, err
	}
	return swap(ctx, bucket, key, text, revision)
}

func swap(ctx context.Context, bucket jetstream.KeyValue, key string, value []byte, revision uint64) (uint64, error) {
	if revision == 0 {
		return bucket.Create(ctx, key, value)
	}
	return bucket.Update(ctx, key, value, revision)
}

// updateState stores what change makes of an entry, if it reports a difference, and returns the entry.
func updateState[T any](ctx context.Context, c *Conn, key string, change func(*T) bool) (value T, _ error) {
	bucket, err := c.stateBucket(ctx)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for err == nil || errors.Is(err, jetstream.ErrKeyExists) {
		var revision uint64
		if value, revision, err = readState[T](ctx, bucket, key); err != nil {
			break
		}
		if change(&value) {
			_, err = writeState(ctx, bucket, key, value, revision)
		}
		if err == nil {
			return value, nil
		}
	}
	return value, c.stateError(err)
}

// Holds returns a route's [bridge.Holds].
func (c *Conn) Holds(route *routes.Route) bridge.Holds {
	return func(ctx context.Context, change func([]bridge.Hold) []bridge.Hold) ([]bridge.Hold, error) {
		if lacks, err := c.goesWithout(ctx, route); lacks || err != nil {
			return nil, err
		}
		return updateState(ctx, c, c.stateKey(holdsKind, route.ID), func(holds *[]bridge.Hold) bool {
			was := *holds
			*holds = change(slices.Clone(was))
			return !slices.Equal(*holds, was)
		})
	}
}
