package natsio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
	"kanat/routes"
)

// Inspect says what a route's stream leaves of its guarantee, or why the route would be held. It
// changes nothing.
func (c *Conn) Inspect(ctx context.Context, route *routes.Route) (notes []string, err error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	if route.IsLive() {
		return c.inspectLive(ctx, l, route)
	}
	name := route.Stream()
	settings := c.config().Streams[name]
	info, err := l.info(ctx, name)
	switch {
	case err == nil && route.To.Stream != "":
		return slices.Concat(caveats(info), writeCaveats(info, &route.To), differences(&info.Config, settings)), unfit(info, route)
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

func (c *Conn) inspectLive(ctx context.Context, l *link, route *routes.Route) (notes []string, err error) {
	if lacks, err := c.goesWithout(ctx, route); err != nil {
		return nil, err
	} else if lacks {
		return []string{"NATS has no JetStream, so a bad message is logged and dropped, not kept as a dead letter"}, nil
	}
	subjects := cmp.Or(route.From.Subject, route.To.Subject.Filter())
	captors := map[string]bool{}
	for name, stream := range c.config().Streams {
		captors[name] = routes.OverlapsAny(subjects, stream.Subjects)
	}
	names := l.js.StreamNames(ctx, jetstream.WithStreamListSubject(subjects))
	for name := range names.Name() {
		captors[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(captors)) {
		switch {
		case !captors[name]:
		case route.Kind == routes.KafkaAsks || route.Kind == routes.NATSAsks:
			return nil, fmt.Errorf("stream %s captures some of %s, and its acknowledgement would pass for a reply", name, subjects)
		default:
			notes = append(notes, fmt.Sprintf("stream %s captures some of %s; with stream: %[1]s in place of core, the route would lose nothing", name, subjects))
		}
	}
	return notes, c.explain(names.Err())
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

// Newest returns the last message of a route's source, if it has one, and the sequence after the stream's end.
func (c *Conn) Newest(ctx context.Context, from *routes.From) (_ []bridge.Message, end int64, _ error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, 0, err
	}
	info, err := l.info(ctx, from.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, c.explain(err)
	}
	end = int64(info.State.LastSeq) + 1
	last, err := l.get(ctx, from.Stream, getRequest{Last: from.Subject})
	if last == nil {
		return nil, end, c.explain(err)
	}
	m := bridge.Message{Cursor: &bridge.Cursor{Stream: from.Stream}, Position: bridge.Position{Offset: int64(last.Seq)}, Time: last.Time}
	restore(&m, last.Subject, last.header(), last.Data, &bridge.Arena{})
	return []bridge.Message{m}, end, nil
}

// InspectGateway returns why the gateway could not use its streams.
func (c *Conn) InspectGateway(ctx context.Context) error {
	l, err := c.link(ctx)
	if err != nil {
		return err
	}
	reach := c.config().Gateway.Reach()
	for _, name := range c.config().GatewayStreams() {
		info, infoErr := l.info(ctx, name)
		if errors.Is(infoErr, jetstream.ErrStreamNotFound) {
			err = errors.Join(err, c.mayCreate(name))
			continue
		} else if infoErr != nil {
			return c.explain(infoErr)
		}
		if slices.Contains(c.config().StreamsUnder(reach.Read...), name) {
			err = errors.Join(err, unfitToFollow(info))
		}
		if slices.Contains(c.config().StreamsUnder(reach.Write...), name) {
			err = errors.Join(err, unfitToPublish(info))
		}
	}
	return err
}
