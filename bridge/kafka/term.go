package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
)

// term is a span in which one member id owns one set of partitions.
type term struct {
	member   *member
	memberID string
	owned    map[string][]int32
	ctx      context.Context
	end      context.CancelCauseFunc
	released chan struct{}
	// provenUntil is a time before which the coordinator cannot have given the partitions away.
	provenUntil time.Time
}

// Context implements [bridge.Ownership].
func (t *term) Context() context.Context { return t.ctx }

// Owned implements [bridge.Ownership]. franz-go notices a lost session only at its next heartbeat, which
// is too late for a process that was frozen, so the term keeps a lease of its own.
func (t *term) Owned(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if time.Until(t.provenUntil) > 0 {
		return nil
	}
	err := t.asMember(ctx, func(ctx context.Context, generation int32) error {
		asked := time.Now()
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group, request.MemberID, request.Generation = t.member.group, t.memberID, generation
		response, err := request.RequestWith(ctx, t.member.client)
		if err != nil {
			return err
		}
		// In a cooperative rebalance, a member keeps its partitions until it gives them up itself.
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil && !errors.Is(err, kerr.RebalanceInProgress) {
			return err
		}
		t.provenUntil = asked.Add(t.member.session / 2)
		return nil
	})
	if err != nil {
		return fmt.Errorf("prove ownership in consumer group %s: %w", t.member.group, err)
	}
	return nil
}

// asMember sends a request under the term's member id, and again while the generation is changing.
func (t *term) asMember(ctx context.Context, send func(ctx context.Context, generation int32) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		id, generation := t.member.client.GroupMetadata()
		var err error = kerr.UnknownMemberID
		if id == t.memberID {
			err = send(ctx, generation)
		}
		if errors.Is(err, kerr.UnknownMemberID) {
			t.member.forfeit(t)
			return bridge.ErrLost
		}
		changing := errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress)
		if !changing || !bridge.Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

// Release implements [bridge.Term].
func (t *term) Release() {
	t.end(context.Canceled)
	close(t.released)
}
