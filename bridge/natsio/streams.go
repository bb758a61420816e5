package natsio

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
)

// The headers of a message from the gateway.
const (
	userHeader      = "Kanat-User"
	messageIDHeader = "Kanat-Message-Id"
)

const (
	// followBytes is small, because each client that is behind has a consumer of its own.
	followBytes = 128 << 10
	// checkedFor is how long a stream's settings are trusted.
	checkedFor = 5 * time.Second

	codeMessageTooLarge jetstream.ErrorCode = 10054
)

func (c *Conn) stream(ctx context.Context, name string) (*link, *jetstream.StreamInfo, error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, nil, err
	}
	info, err := c.ensureStream(ctx, l, name)
	return l, info, c.explain(err)
}

// End implements [bridge.Streams].
func (c *Conn) End(ctx context.Context, stream string) (bridge.Place, error) {
	_, info, err := c.stream(ctx, stream)
	if err != nil {
		return bridge.Place{}, err
	}
	return bridge.Place{Stream: stream, Created: info.Created, Seq: info.State.LastSeq}, unfitToFollow(info)
}

func unfitToFollow(info *jetstream.StreamInfo) error {
	if info.Config.Retention != jetstream.LimitsPolicy {
		return fmt.Errorf("%w: stream %s removes what is read from it", bridge.ErrUnfit, info.Config.Name)
	}
	return nil
}

func unfitToPublish(info *jetstream.StreamInfo) error {
	if fault := cmp.Or(unwritable(&info.Config), volatility(info)); fault != "" {
		return fmt.Errorf("%w: stream %s %s", bridge.ErrUnfit, info.Config.Name, fault)
	}
	return nil
}

// Follow implements [bridge.Streams].
func (c *Conn) Follow(ctx context.Context, filter string, after bridge.Place, visit func([]bridge.Entry) bool) error {
	l, info, err := c.stream(ctx, after.Stream)
	if err != nil {
		return err
	} else if !info.Created.Equal(after.Created) || info.State.LastSeq < after.Seq {
		return fmt.Errorf("%w: stream %s was created anew, or has lost its end", bridge.ErrUnfit, after.Stream)
	}
	pull, done, err := l.browse(ctx, after.Stream, jetstream.ConsumerConfig{OptStartSeq: after.Seq + 1, FilterSubject: filter, InactiveThreshold: 2 * silenceLimit}, followBytes)
	if err != nil {
		return fmt.Errorf("read stream %s: %w", after.Stream, c.explain(err))
	}
	defer done()
	for through, entries := after.Seq, []bridge.Entry(nil); len(entries) == 0 || visit(entries); {
		deliveries, err := pull.next(ctx)
		// Retention can overtake only a reader that is behind.
		if err == nil && len(deliveries) > 0 && deliveries[0].msg != nil && time.Since(time.Unix(0, deliveries[0].time)) > time.Second {
			info, err = l.info(ctx, after.Stream)
		}
		if err != nil {
			return fmt.Errorf("read stream %s: %w", after.Stream, c.explain(err))
		}
		entries = entries[:0]
		for _, d := range deliveries {
			if d.seq > through {
				entries, through = append(entries, newEntry(d, through, info.State.FirstSeq)), d.seq
			}
		}
	}
	return nil
}

func newEntry(d delivery, previous, first uint64) bridge.Entry {
	entry, passed := bridge.Entry{Seq: d.seq}, d.seq
	if d.msg != nil {
		var m bridge.Message
		passed--
		Unwrap(&m, d.msg.Header, d.msg.Data)
		entry.Subject, entry.Value = d.msg.Subject, m.Value
		entry.ID = string(parseValue(cmp.Or(d.msg.Header.Get(messageIDHeader), d.msg.Header.Get(nats.MsgIdHdr))))
	}
	if removed := min(passed, max(first, 1)-1); removed > previous {
		entry.Removed = removed
	}
	return entry
}

// Publish implements [bridge.Streams]. The id makes it safe to try again, as through an election.
func (c *Conn) Publish(ctx context.Context, stream, user string, entry bridge.Entry) (seq uint64, duplicate bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg := &nats.Msg{Subject: entry.Subject, Data: entry.Value, Header: nats.Header{
		nats.MsgIdHdr:          {fmt.Sprintf("ws-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q%q%q", c.config().Name, user, entry.ID)))},
		nats.ExpectedStreamHdr: {stream},
		userHeader:             {string(appendValue(nil, []byte(user)))},
		messageIDHeader:        {string(appendValue(nil, []byte(entry.ID)))},
	}}
	for {
		answer, err := c.publishOnce(ctx, stream, msg)
		if errors.Is(err, nats.ErrMaxPayload) || codeOf(err) == codeMessageTooLarge {
			err = fmt.Errorf("%w: the message is too large for stream %s", bridge.ErrUnfit, stream)
		}
		if err == nil || errors.Is(err, bridge.ErrUnfit) || !bridge.Sleep(ctx, 200*time.Millisecond) {
			return answer.Seq, answer.Duplicate, c.explain(err)
		}
		c.checked.Delete(stream)
	}
}

func (c *Conn) publishOnce(ctx context.Context, stream string, msg *nats.Msg) (ack, error) {
	if at, known := c.checked.Load(stream); !known || time.Since(at.(time.Time)) > checkedFor {
		_, info, err := c.stream(ctx, stream)
		if err != nil {
			return ack{}, err
		} else if err := unfitToPublish(info); err != nil {
			return ack{}, err
		}
		c.checked.Store(stream, time.Now())
	}
	l, err := c.link(ctx)
	if err != nil {
		return ack{}, err
	}
	reply, err := l.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return ack{}, err
	}
	answer, err := parseAck(reply.Data)
	return answer, cmp.Or(err, answer.confirms(stream))
}
