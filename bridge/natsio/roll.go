package natsio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

const entryVersion = 1

// entry is a route's record in the bucket KANAT_STATE. Its JSON names are a released format.
type entry struct {
	Version int    `json:"kanat"`
	ID      string `json:"id"`
	// To is the end that the route last wrote.
	To string `json:"to"`
	bridge.FirstUse
}

// Enrol is [bridge.Enrol] for a route that writes to the end named by to.
func (c *Conn) Enrol(ctx context.Context, route *routes.Route, to string, proposed bridge.FirstUse, positioned bool) (bridge.FirstUse, error) {
	if lacks, err := c.goesWithout(ctx, route); lacks || err != nil {
		return proposed, err
	}
	bucket, err := c.stateBucket(ctx)
	if err != nil {
		return proposed, c.stateError(err)
	}
	key, record := c.stateKey(firstUseKind, route.ID), entry{entryVersion, route.ID, to, proposed}
	stored, err := bucket.Get(ctx, key)
	var revision uint64
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		if !positioned && !route.From.Start.Written {
			if err := c.checkNotRenamed(ctx, record); err != nil {
				return proposed, err
			}
		}
	case err != nil:
		return proposed, c.stateError(err)
	default:
		if record, err = parseEntry(key, stored.Value()); err != nil || record.To == to && slices.Equal(record.Sources, proposed.Sources) {
			return record.FirstUse, err
		}
		record.To, record.Sources, revision = to, proposed.Sources, stored.Revision()
	}
	value, err := json.Marshal(record)
	if err != nil {
		return proposed, err
	}
	if _, err = swap(ctx, bucket, key, value, revision); errors.Is(err, jetstream.ErrKeyExists) {
		return proposed, fmt.Errorf("another instance recorded the route first: %w", bridge.ErrReopen)
	} else if err != nil {
		return proposed, c.stateError(err)
	}
	return record.FirstUse, nil
}

// checkNotRenamed looks for a route that has left the config and had the same ends as a new one.
func (c *Conn) checkNotRenamed(ctx context.Context, fresh entry) error {
	inUse := map[string]bool{}
	for _, route := range c.config().Routes {
		inUse[route.ID] = true
	}
	return c.eachInBucket(ctx, routes.StateBucket, c.stateKey(firstUseKind, "")+"*", func(key string, value []byte) error {
		old, err := parseEntry(key, value)
		if err != nil {
			return err
		}
		shared := slices.ContainsFunc(old.Sources, func(source string) bool { return slices.Contains(fresh.Sources, source) })
		if !inUse[old.ID] && old.To == fresh.To && shared {
			return fmt.Errorf("this new route has the same ends as %q, which is no longer in the config; "+
				"write id: %[1]s to go on from its position, or from.start to begin anew", old.ID)
		}
		return nil
	})
}

func parseEntry(key string, value []byte) (record entry, err error) {
	if err = json.Unmarshal(value, &record); err == nil && record.Version != entryVersion {
		err = fmt.Errorf("it is in format %d, which this Kanat does not know; upgrade this instance", record.Version)
	}
	if err != nil {
		return record, fmt.Errorf("read %s in bucket %s: %w", key, routes.StateBucket, err)
	}
	return record, nil
}
