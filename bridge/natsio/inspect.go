package natsio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/routes"
)

// Inspect says what a route's stream leaves of its guarantee, or why the route would be held. It
// changes nothing.
func (c *Conn) Inspect(ctx context.Context, route *routes.Route) (notes []string, err error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	name := route.Stream()
	settings := c.config.Streams[name]
	info, err := l.info(ctx, name)
	switch {
	case err == nil && route.To.Stream != "":
		return slices.Concat(caveats(info), writeCaveats(info, &route.To), differences(&info.Config, settings)), unfit(info, &route.To)
	case err == nil:
		return append(caveats(info), differences(&info.Config, settings)...), unreadable(info, &route.From)
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, c.explain(err)
	}
	if err := c.mayCreate(name); err != nil {
		return nil, err
	}
	for _, subject := range settings.Subjects {
		if other, err := l.js.StreamNameBySubject(ctx, subject); err == nil {
			return nil, fmt.Errorf("stream %s cannot be created, because stream %s already takes some of %s", name, other, subject)
		}
	}
	return []string{fmt.Sprintf("stream %s does not exist; Kanat will create it for %s", name, strings.Join(settings.Subjects, ", "))}, nil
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
