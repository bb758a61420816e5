package natsio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"kanat/bridge"
)

const (
	// pullBytes is how much may be on its way while the batch before it is written.
	pullBytes      = 4 << 20
	pullExpiry     = 30 * time.Second
	heartbeatEvery = 2 * time.Second
	silenceLimit   = 5 * time.Second
)

// delivery is a consumer's message or, without one, its word that it has nothing more through seq.
type delivery struct {
	msg  *nats.Msg
	seq  uint64
	time int64
}

// puller takes a consumer's deliveries, and fails at the first one that is out of sequence. The
// server would send a lost message again only later, behind the others.
type puller struct {
	link     *link
	consumer *jetstream.ConsumerInfo
	guard    bridge.Guard
	sub      *nats.Subscription
	// window is the most bytes to ask for, and asked what the server has yet to send of them.
	window, asked int
	// claim, if set, sizes the window. The least is enough for the largest message so far.
	claim *bridge.Claim
	least int
	// count is the consumer sequence of the last delivery.
	count      uint64
	taken      []*nats.Msg
	deliveries []delivery

	mu      sync.Mutex
	arrived []*nats.Msg
	wake    chan struct{}
}

func newPuller(l *link, consumer *jetstream.ConsumerInfo, window int, guard bridge.Guard) (p *puller, err error) {
	p = &puller{link: l, consumer: consumer, guard: guard, window: window, least: window, count: consumer.Delivered.Consumer, wake: make(chan struct{}, 1)}
	if p.sub, err = l.Subscribe(l.NewInbox(), p.arrive); err != nil {
		return nil, err
	}
	return p, p.sub.SetPendingLimits(-1, -1) // the window is the limit
}

func (p *puller) arrive(msg *nats.Msg) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.arrived = append(p.arrived, msg); len(p.arrived) == 1 {
		bridge.Notify(p.wake)
	}
}

func (p *puller) close() {
	_ = p.sub.Unsubscribe() // fails only if it is closed already
	if p.claim != nil {
		p.claim.Close()
	}
}

// next returns all that has arrived, valid until the next call, and asks for as much again.
func (p *puller) next(ctx context.Context) ([]delivery, error) {
	clear(p.taken)
	clear(p.deliveries)
	if err := p.ask(ctx); err != nil {
		return nil, err
	}
	select {
	case <-p.wake:
	case <-p.link.closed:
		return nil, p.link.errClosed()
	case <-time.After(silenceLimit):
		return nil, fmt.Errorf("no message or heartbeat: %w", context.DeadlineExceeded)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mu.Lock()
	p.taken, p.arrived = p.arrived, bridge.Reuse(p.taken[:0], len(p.arrived))
	p.mu.Unlock()
	fetched := 0
	p.deliveries = bridge.Reuse(p.deliveries[:0], len(p.taken))
	for _, msg := range p.taken {
		fetched += len(msg.Data) + len(msg.Reply)
		if err := p.take(msg); err != nil {
			return nil, err
		}
	}
	if p.claim != nil {
		p.window = max(p.claim.Share(fetched, pullBytes), p.least)
	}
	return p.deliveries, p.ask(ctx)
}

func (p *puller) ask(ctx context.Context) error {
	if p.asked > p.window/2 {
		return nil
	}
	if err := p.guard(ctx); err != nil {
		return err
	}
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`,
		cmp.Or(p.consumer.Config.MaxRequestBatch, 1_000_000), p.window-p.asked, pullExpiry, heartbeatEvery)
	p.asked = p.window
	return p.link.PublishRequest(p.link.api+"CONSUMER.MSG.NEXT."+p.consumer.Stream+"."+p.consumer.Name, p.sub.Subject, request)
}

func (p *puller) take(msg *nats.Msg) error {
	if msg.Reply == "" {
		return p.takeStatus(msg.Header)
	}
	p.asked = max(p.asked-msg.Size(), 0)
	seq, count, stored, ok := parseAckSubject(msg.Reply)
	if p.count++; !ok || count != p.count {
		return fmt.Errorf("delivery %d came where %d was due", count, p.count)
	}
	p.deliveries = append(p.deliveries, delivery{msg, seq, int64(stored)})
	return nil
}

func (p *puller) takeStatus(header nats.Header) error {
	number := func(name string) uint64 {
		value, _ := strconv.ParseUint(header.Get(name), 10, 64) // an absent one is 0
		return value
	}
	switch unsent := int(number("Nats-Pending-Bytes")); {
	case header.Get("Status") == "100" && number("Nats-Last-Consumer") != p.count:
		return fmt.Errorf("the server has made %d deliveries, of which %d came", number("Nats-Last-Consumer"), p.count)
	case header.Get("Status") == "100":
		p.deliveries = append(p.deliveries, delivery{seq: number("Nats-Last-Stream")})
	case unsent > 0: // a request has ended
		if p.asked = max(p.asked-unsent, 0); unsent == p.window && header.Get("Status") == "409" {
			p.window *= 2 // the next message is larger than the window
			p.least = p.window
		}
	default:
		return errors.New(strings.TrimSpace("the server answered " + header.Get("Status") + " " + header.Get("Description")))
	}
	return nil
}

// parseAckSubject reads $JS.ACK.[domain.account.]stream.consumer.deliveries.seq.count.time.pending.
// The parser in nats.go would allocate for every message.
func parseAckSubject(subject string) (seq, count, stored uint64, ok bool) {
	const shortDots = 8
	skip := 5
	if strings.Count(subject, ".") > shortDots {
		skip = 7
	}
	for range skip {
		subject = subject[strings.IndexByte(subject, '.')+1:]
	}
	var numbers [3]uint64
	for i := range numbers {
		var digits string
		var err error
		digits, subject, _ = strings.Cut(subject, ".")
		if numbers[i], err = strconv.ParseUint(digits, 10, 64); err != nil {
			return 0, 0, 0, false
		}
	}
	return numbers[0], numbers[1], numbers[2], true
}
