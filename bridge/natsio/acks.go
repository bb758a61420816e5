package natsio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	ackTimeout = 5 * time.Second
	// maxInFlight stays far below the 10,000 messages that nats-server 2.11 queues for a stream.
	maxInFlight  = 1024
	maxReplySize = 256
)

var (
	errNoAck       = fmt.Errorf("no acknowledgement within %s", ackTimeout)
	errNoResponder = errors.New("no stream answers on the subject; it is electing a leader, or it is gone")
)

// ack is any answer to a publish: a final one, or one of fast ingest's notices, which have a type.
type ack struct {
	Type      string              `json:"type"`
	Stream    string              `json:"stream"`
	Seq       uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Count     int                 `json:"count"`
	Error     *jetstream.APIError `json:"error"`
}

// inbox receives the acks of one writer, a round at a time. Those of earlier rounds are ignored.
type inbox struct {
	link   *link
	root   string
	acks   chan *nats.Msg
	round  int64
	prefix string
}

func newInbox(l *link) (*inbox, error) {
	in := &inbox{link: l, root: l.NewInbox(), acks: make(chan *nats.Msg, 2*maxInFlight)}
	_, err := l.ChanSubscribe(in.root+".>", in.acks)
	return in, err
}

// newRound returns the start of the round's reply subjects. Its last token is unique in the stream,
// as a fast-ingest batch id must be.
func (in *inbox) newRound() string {
	for len(in.acks) > 0 {
		<-in.acks
	}
	in.round++
	const uniqueChars = 10
	in.prefix = in.root + "." + in.root[len(in.root)-uniqueChars:] + strconv.FormatInt(in.round, 36) + "."
	return in.prefix
}

// next returns the round's next ack, and what follows the prefix in its subject.
func (in *inbox) next(ctx context.Context) (ack, string, error) {
	for {
		reply, err := in.receive(ctx)
		if err != nil {
			return ack{}, "", err
		}
		suffix, current := strings.CutPrefix(reply.Subject, in.prefix)
		if !current {
			continue
		}
		if len(reply.Data) == 0 {
			return ack{}, suffix, errNoResponder
		}
		answer, err := parseAck(reply.Data)
		return answer, suffix, err
	}
}

func (in *inbox) receive(ctx context.Context) (*nats.Msg, error) {
	if len(in.acks) > 0 {
		return <-in.acks, nil
	}
	select {
	case reply := <-in.acks:
		return reply, nil
	case <-in.link.closed:
		return nil, in.link.errClosed()
	case <-time.After(ackTimeout):
		return nil, errNoAck
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func parseAck(data []byte) (ack, error) {
	var answer ack
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("something other than the stream answered on the subject: %w", err)
	}
	if answer.Error != nil {
		return answer, answer.Error
	}
	return answer, nil
}

// confirms returns why a final ack does not prove that a message is in the stream.
func (a *ack) confirms(stream string) error {
	switch {
	case a.Stream != stream:
		return fmt.Errorf("the subject belongs to stream %q", a.Stream)
	case a.Seq == 0:
		return errors.New("an earlier copy of the message has no quorum yet")
	}
	return nil
}
