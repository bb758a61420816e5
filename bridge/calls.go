package bridge

import "slices"

// call is a message between its reading and its reply.
type call struct {
	Message
	started, answered, dropped bool
	// next is the following call of the same key.
	next *call
}

func (c *call) size() int {
	if c.Reply == nil {
		return len(c.Value)
	}
	return len(c.Value) + len(c.Reply.Value)
}

type callKey struct {
	cursor *Cursor
	key    string
}

func (c *call) key() callKey { return callKey{c.Cursor, string(c.Key)} }

// calls decides which requests may start: one for each key, and a bounded number in all. Records
// without a key count as one key per partition.
type calls struct {
	queues map[*Cursor][]*call
	latest map[callKey]*call
	// ready are the calls that wait only for a free slot.
	ready              []*call
	slots, room, bytes int
}

func newCalls(concurrency int) *calls {
	return &calls{queues: map[*Cursor][]*call{}, latest: map[callKey]*call{}, slots: concurrency, room: max(concurrency*callsPerSlot, 256)}
}

func (s *calls) isFull() bool { return s.room <= 0 || s.bytes > maxCallBytes }

func (s *calls) add(c *call) {
	s.queues[c.Cursor], s.room, s.bytes = append(s.queues[c.Cursor], c), s.room-1, s.bytes+c.size()
	if c.answered = !c.Deliverable(); c.answered {
		return
	}
	if before := s.latest[c.key()]; before != nil {
		before.next = c
	} else {
		s.ready = append(s.ready, c)
	}
	s.latest[c.key()] = c
}

// startable yields the calls to make now. While replies pile up behind a slow one, only the first
// of a partition may start, since its reply frees the others.
func (s *calls) startable(yield func(*call) bool) {
	for s.slots > 0 {
		i := slices.IndexFunc(s.ready, func(c *call) bool { return s.bytes <= 2*maxCallBytes || s.queues[c.Cursor][0] == c })
		if i < 0 {
			return
		}
		c := s.ready[i]
		if s.ready, s.slots, c.started = slices.Delete(s.ready, i, i+1), s.slots-1, true; !yield(c) {
			return
		}
	}
}

func (s *calls) finish(c *call) {
	c.answered, s.slots, s.bytes = true, s.slots+1, s.bytes+c.size()-len(c.Value)
	if c.next == nil {
		delete(s.latest, c.key())
	} else if !c.next.dropped {
		s.ready = append(s.ready, c.next)
	}
}

func (s *calls) hasAnswered() bool {
	for _, queue := range s.queues {
		if queue[0].answered {
			return true
		}
	}
	return false
}

// takeAnswered appends each partition's messages up to its first that has no reply yet.
func (s *calls) takeAnswered(batch []Message) []Message {
	for cursor, queue := range s.queues {
		for ; len(queue) > 0 && queue[0].answered; queue[0], queue = nil, queue[1:] {
			c := queue[0]
			if s.room, s.bytes = s.room+1, s.bytes-c.size(); c.Fault != nil {
				c.Reply = Refusal(CodeBadRequest, c.Fault.String())
			}
			batch = append(batch, c.Message)
		}
		if s.queues[cursor] = queue; len(queue) == 0 {
			delete(s.queues, cursor)
		}
	}
	return batch
}

// dropUnstarted gives up the calls that no started one of their partition comes after.
func (s *calls) dropUnstarted() {
	for _, queue := range s.queues {
		for i := len(queue) - 1; i >= 0 && !queue[i].started; i-- {
			queue[i].dropped = true
		}
	}
	s.ready = slices.DeleteFunc(s.ready, func(c *call) bool { return c.dropped })
}
