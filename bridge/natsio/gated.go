package natsio

import (
	"context"
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
)

// publishGated works on any stream. The server can drop one message and store the next, so a key's
// next message is sent only once the one before it is confirmed; different keys go side by side.
func publishGated(ctx context.Context, w *writer, messages []*bridge.Message) (highest uint64, err error) {
	ready, successors := chainByKey(messages)
	reply := append(make([]byte, 0, maxReplySize), w.inbox.newRound()...)
	expected, resent := []string{w.stream}, make([]bool, len(messages))
	for inFlight := 0; len(ready) > 0 || inFlight > 0; inFlight-- {
		for ; len(ready) > 0 && inFlight < maxInFlight; ready, inFlight = ready[1:], inFlight+1 {
			if err := w.guard(ctx); err != nil {
				return 0, err
			}
			m := messages[ready[0]]
			msg := w.build(m)
			msg.Header[nats.ExpectedStreamHdr] = expected
			resent[ready[0]] = m.Sent
			msg.Reply, m.Sent = string(strconv.AppendInt(reply, int64(ready[0]), 10)), true
			if err := w.link.PublishMsg(msg); err != nil {
				return 0, err
			}
		}
		answer, suffix, err := w.inbox.next(ctx)
		if err == nil {
			err = answer.confirms(w.stream)
		}
		if err != nil {
			return 0, err
		}
		index, err := strconv.Atoi(suffix)
		if err != nil || index < 0 || index >= len(messages) || messages[index].Outcome != bridge.Pending {
			return 0, fmt.Errorf("an acknowledgement came for %q, which was not in flight", suffix)
		}
		messages[index].Outcome, highest = w.done, max(highest, answer.Seq)
		if messages[index].Out.ID != nil && answer.Duplicate && (answer.Seq <= w.floor.Seq || !resent[index]) {
			messages[index].Outcome = bridge.Duplicate
		}
		if next := successors[index]; next > 0 {
			ready = append(ready, next)
		}
	}
	return highest, nil
}

// chainByKey returns the index of each key's first message and, for every message, the index of the
// next of its key, or 0. Keyless records count as one key per partition. Two keys with the same
// hash only wait for each other.
func chainByKey(messages []*bridge.Message) (firsts, successors []int) {
	type key struct {
		cursor *bridge.Cursor
		hash   uint64
	}
	seed, latest := maphash.MakeSeed(), make(map[key]int, min(len(messages), maxInFlight))
	firsts, successors = make([]int, 0, len(messages)), make([]int, len(messages))
	for i, m := range messages {
		k := key{m.Cursor, maphash.Bytes(seed, m.Key)}
		if previous, seen := latest[k]; seen {
			successors[previous] = i
		} else {
			firsts = append(firsts, i)
		}
		latest[k] = i
	}
	return firsts, successors
}
