package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
)

// commitEvery bounds the tail that the next owner scans after a crash.
const commitEvery = 200 * time.Millisecond

// committer saves a lane's progress beside the route loop, one commit at a time.
type committer struct {
	term    *term
	monitor *bridge.Monitor
	wake    chan struct{}
	// sending keeps an older offset from overtaking a newer one.
	sending sync.Mutex

	mu      sync.Mutex
	unsaved map[*partition]progress
	saved   map[*partition]progress
}

type progress struct {
	settled      bridge.Position
	target, dead bridge.Floor
}

func newCommitter(term *term, monitor *bridge.Monitor) *committer {
	return &committer{
		term: term, monitor: monitor, wake: make(chan struct{}, 1),
		unsaved: map[*partition]progress{}, saved: map[*partition]progress{},
	}
}

func (c *committer) mark(p *partition) {
	now := progress{p.Settled, p.Target, p.Dead}
	c.mu.Lock()
	defer c.mu.Unlock()
	if now == c.saved[p] {
		return
	}
	c.unsaved[p] = now
	bridge.Notify(c.wake)
}

func (c *committer) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		for failed := true; failed; {
			err := c.flush(ctx)
			if ctx.Err() != nil || errors.Is(err, bridge.ErrLost) {
				return
			}
			c.monitor.Report(bridge.Saving, err)
			failed = err != nil
			bridge.Sleep(ctx, commitEvery)
		}
	}
}

// flush commits what is unsaved. It goes under the term's member id, so the coordinator refuses it
// once the partitions have another owner.
func (c *committer) flush(ctx context.Context) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	sent := maps.Clone(c.unsaved)
	c.mu.Unlock()
	if len(sent) == 0 {
		return nil
	}
	request := c.request(sent)
	err := c.term.asMember(ctx, func(ctx context.Context, generation int32) error {
		request.Generation = generation
		response, err := request.RequestWith(ctx, c.term.member.client)
		if err != nil {
			return err
		}
		return commitError(response)
	})
	if err != nil {
		return fmt.Errorf("commit offsets of consumer group %s: %w", request.Group, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for p, done := range sent {
		if c.saved[p] = done; c.unsaved[p] == done {
			delete(c.unsaved, p)
		}
	}
	return nil
}

func (c *committer) request(sent map[*partition]progress) *kmsg.OffsetCommitRequest {

	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID = c.term.member.group, c.term.memberID
	topics := map[string]int{}
	for p, done := range sent {
		if _, listed := topics[p.Topic]; !listed {
			topics[p.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.Topic, TopicID: p.topicID})
		}
		offset := kmsg.NewOffsetCommitRequestTopicPartition()
		offset.Partition, offset.Offset, offset.LeaderEpoch = p.Partition, done.settled.Offset+1, done.settled.Epoch
		offset.Metadata = new(checkpoint{TopicID: p.topicID.String(), Target: done.target, Dead: done.dead, Seek: p.Seek}.String())
		topic := &request.Topics[topics[p.Topic]]
		topic.Partitions = append(topic.Partitions, offset)
	}
	return request
}

func commitError(response *kmsg.OffsetCommitResponse) error {
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
