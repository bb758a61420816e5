package natsio

import (
	"context"
	"encoding/base64"
	"fmt"
	"strconv"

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

// Load visits each part of a pair's copy.
func (t *TagCopies) Load(ctx context.Context, pair string, visit func([]byte) error) error {
	return t.conn.eachInBucket(ctx, routes.TagsBucket, t.key(pair, "*"), func(key string, part []byte) error {
		if err := visit(part); err != nil {
			return fmt.Errorf("read %s in bucket %s: %w", key, routes.TagsBucket, err)
		}
		return nil
	})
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
		return fmt.Errorf("bucket %s: %w", routes.TagsBucket, t.conn.explain(err))
	}
	return nil
}
