package natsio

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/routes"
)

// Inspect says what a route's stream leaves of its guarantee, or why the route would be held. It
// changes nothing.
func (c *Conn) Inspect(ctx context.Context, to *routes.To) (notes []string, err error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	settings := c.config.Streams[to.Stream]
	info, err := l.info(ctx, to.Stream)
	switch {
	case err == nil:
		return append(caveats(info, to), differences(&info.Config, settings)...), unfit(info, to)
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, c.explain(err)
	case !c.config.NATS.CreateStreams:
		return nil, errNotCreating(to.Stream, settings)
	}
	for _, subject := range settings.Subjects {
		if other, err := l.js.StreamNameBySubject(ctx, subject); err == nil {
			return nil, fmt.Errorf("stream %s cannot be created, because stream %s already takes some of %s", to.Stream, other, subject)
		}
	}
	return []string{fmt.Sprintf("stream %s does not exist; Kanat will create it for %s", to.Stream, strings.Join(settings.Subjects, ", "))}, nil
}

// Fill returns the share of a stream's limit that is in use.
func (c *Conn) Fill(ctx context.Context, stream string) (float64, error) {
	l, err := c.link(ctx)
	if err != nil {
		return 0, err
	}
	info, err := l.info(ctx, stream)
	if err != nil {
		return 0, err
	}
	return fill(info), nil
}
