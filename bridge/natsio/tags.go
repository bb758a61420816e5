package natsio

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/routes"
)

// TagCopies keeps the dictionaries of a route's pairs in the bucket KANAT_TAGS.
type TagCopies struct {
	conn     *Conn
	prefix   string
	readOnly bool
}

// NewTagCopies returns the copies of one route. With readOnly, saving does nothing.
func (c *Conn) NewTagCopies(route *routes.Route, readOnly bool) *TagCopies {
	return &TagCopies{c, c.stateKey(tagsKind, route.ID), readOnly}
}

func (t *TagCopies) key(pair, part string) string {
	return t.prefix + "." + base64.RawURLEncoding.EncodeToString([]byte(pair)) + "." + part
}

func (t *TagCopies) failed(err error) error {
	return fmt.Errorf("bucket %s: %w", routes.TagsBucket, t.conn.explain(err))
}

// Load visits each part of a pair's copy. It asks the leader, since a replica may be behind.
func (t *TagCopies) Load(ctx context.Context, pair string, visit func([]byte) error) error {
	l, err := t.conn.link(ctx)
	if err != nil {
		return err
	}
	const stream, subjects = "KV_" + routes.TagsBucket, "$KV." + routes.TagsBucket + "."
	if _, err = l.info(ctx, stream); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	for part := (&stored{}); err == nil; {
		if part, err = l.next(ctx, stream, subjects+t.key(pair, "*"), part.Seq+1); part == nil {
			break
		} else if len(part.Data) > 0 { // an empty one marks a deletion
			err = visit(part.Data)
		}
	}
	if err != nil {
		return t.failed(err)
	}
	return nil
}

// Save replaces one part of a pair's copy.
func (t *TagCopies) Save(ctx context.Context, pair string, part int, stored []byte) error {
	if t.readOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	bucket, err := t.conn.bucket(ctx, routes.TagsBucket, deadBytes)
	if err == nil {
		_, err = bucket.Put(ctx, t.key(pair, strconv.Itoa(part)), stored)
	}
	if err != nil {
		return t.failed(err)
	}
	return nil
}
