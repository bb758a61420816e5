package natsio

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
)

// A fast-ingest reply subject is <inbox>.<batch id>.<flow>.<gap mode>.<number>.<operation>.$FI.
const (
	flowAndMode = "500.fail."
	opStart     = ".0.$FI"
	opAppend    = ".1.$FI"
	opCommit    = ".2.$FI"
)

const probeToken = "probe"

// publishFast sends the messages as one fast-ingest batch (nats-server 2.14). The server ends the
// batch at the first gap, so what it stores is always a prefix, even of a single hot key.
func publishFast(ctx context.Context, w *writer, messages []*bridge.Message) (uint64, error) {
	if len(messages) == 1 {
		return publishGated(ctx, w, messages)
	}
	reply := append(make([]byte, 0, maxReplySize), w.inbox.newRound()+flowAndMode...)
	for i, m := range messages {
		if err := w.guard(ctx); err != nil {
			return 0, err
		}
		msg, op := w.build(m), opAppend
		if i == 0 {
			// Whichever stream owns the subject would start the batch; later messages need its id.
			op = opStart
			msg.Header.Set(nats.ExpectedStreamHdr, w.stream)
		} else if i == len(messages)-1 {
			op = opCommit
		}
		msg.Reply, m.Sent = string(append(strconv.AppendInt(reply, int64(i+1), 10), op...)), true
		if err := w.link.PublishMsg(msg); err != nil {
			return 0, err
		}
	}
	final, err := w.awaitBatch(ctx, len(messages))
	if err != nil {
		return 0, err
	}
	if final.Seq == 0 || w.info.Config.Replicas > 1 && !w.endsAt(ctx, messages[len(messages)-1], final.Seq) {
		// The batch may count copies that have no quorum. Asking about each message settles it.
		highest, err := publishGated(ctx, w, messages)
		return max(highest, final.Seq), err
	}
	// The server does not say which ids it has dropped. The stream's growth shows how many, or at
	// least as many as other writers have not made up for.
	repeats := len(messages) - int(final.Seq-min(final.Seq, w.floor.Seq))
	for _, m := range messages {
		if m.Outcome = w.done; repeats > 0 && m.Out.ID != nil {
			m.Outcome, repeats = bridge.Duplicate, repeats-1
		}
	}
	return final.Seq, nil
}

// awaitBatch waits for the ack that ends the batch. A failed batch ends in one too, with a lower count.
func (w *writer) awaitBatch(ctx context.Context, count int) (ack, error) {
	for {
		answer, _, err := w.inbox.next(ctx)
		switch {
		case err != nil:
			return answer, err
		case answer.Type == "gap":
			return answer, errors.New("a message went missing on its way to the stream")
		case answer.Type != "":
		case answer.Stream != w.stream:
			return answer, answer.confirms(w.stream)
		case answer.Count != count:
			return answer, fmt.Errorf("the stream took %d of %d messages", answer.Count, count)
		default:
			return answer, nil
		}
	}
}

// endsAt reports whether the batch's last message is the one stored at seq, which proves a quorum
// for all before it. The probe expects an impossible sequence, so it is never stored itself.
func (w *writer) endsAt(ctx context.Context, last *bridge.Message, seq uint64) bool {
	probe := &nats.Msg{Subject: last.Out.Target, Reply: w.inbox.newRound() + probeToken, Header: nats.Header{
		nats.MsgIdHdr:           {w.build(last).Header.Get(nats.MsgIdHdr)},
		nats.ExpectedLastSeqHdr: {strconv.FormatInt(math.MaxInt64, 10)},
	}}
	if w.link.PublishMsg(probe) != nil {
		return false
	}
	answer, _, err := w.inbox.next(ctx)
	return err == nil && answer.Duplicate && answer.Stream == w.stream && answer.Seq == seq
}
