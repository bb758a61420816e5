package natsio

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"kanat/routes"
)

// Remove deletes letters, and then their bodies.
func (d *Letters) Remove(ctx context.Context, letters []*Letter) error {
	purged, err := d.purge(ctx, letters)
	if err != nil {
		return fmt.Errorf("remove letters: %w", d.conn.explain(err))
	}
	var group errgroup.Group
	group.SetLimit(scanners)
	for _, letter := range letters {
		group.Go(func() (err error) {
			if !purged {
				err = d.stream.DeleteMsg(ctx, letter.ID)
			}
			if object := letter.body.Header.Get(objectHeader); err == nil && object != "" {
				err = d.removeBody(ctx, object)
			}
			if err != nil {
				return fmt.Errorf("remove letter %d: %w", letter.ID, d.conn.explain(err))
			}
			return nil
		})
	}
	return group.Wait()
}

// purge removes the letters in one request if they are the oldest of their scan, with none left out.
func (d *Letters) purge(ctx context.Context, letters []*Letter) (bool, error) {
	if len(letters) < 2 || letters[0].filter == "" {
		return false, nil
	}
	first, last := letters[0], letters[len(letters)-1]
	if last.place-first.place != uint64(len(letters)-1) {
		return false, nil
	}
	oldest, err := d.link.next(ctx, routes.DeadStream, first.filter, 1)
	if oldest == nil || oldest.Seq != first.ID {
		return false, err
	}
	return true, d.stream.Purge(ctx, jetstream.WithPurgeSubject(first.filter), jetstream.WithPurgeSequence(last.ID+1))
}

func (d *Letters) removeBody(ctx context.Context, object string) error {
	store, err := d.link.js.ObjectStore(ctx, routes.DeadBodiesBucket)
	if err == nil {
		err = store.Delete(ctx, object)
	}
	if errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil
	}
	return err
}
