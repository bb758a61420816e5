package natsio

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/routes"
)

// The kinds of entry in the bucket KANAT_STATE.
const (
	firstUseKind = "route"
	bookmarkKind = "bookmark"
)

// stateKey encodes names, because keys allow only ASCII.
func (c *Conn) stateKey(kind, routeID string) string {
	encode := func(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }
	return kind + "." + encode(c.config.Name) + "." + encode(routeID)
}

func (c *Conn) stateError(err error) error {
	return fmt.Errorf("bucket %s: %w", routes.StateBucket, c.explain(err))
}

func (c *Conn) stateBucket(ctx context.Context) (jetstream.KeyValue, error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	bucket, err := l.js.KeyValue(ctx, routes.StateBucket)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, err
	}
	err = c.create(ctx, l, routes.StateBucket, &routes.Stream{}, stateBytes, func(ctx context.Context, room room) error {
		_, err := l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: routes.StateBucket, Replicas: room.replicas, MaxBytes: room.bytes})
		return err
	})
	if err != nil {
		return nil, err
	}
	return l.js.KeyValue(ctx, routes.StateBucket)
}
