package natsio

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"kanat/bridge"
)

// deniedFor is how long a denial may be the cause of a timeout.
const deniedFor = 3 * requestTimeout

// denial is the server's word that Kanat lacks a permission. It comes apart from what caused it.
type denial struct {
	cause   error
	publish bool
	subject string
	at      time.Time
}

var deniedSubject = regexp.MustCompile(`(Publish|Subscription) to ("(?:[^"\\]|\\.)*")`)

// denials hands each denial to whoever listens, and keeps the latest few.
type denials struct {
	mu        sync.Mutex
	recent    []denial
	listeners set[func(denial)]
}

func errDenied(causes ...error) error {
	texts := make([]string, len(causes))
	for i, cause := range causes {
		texts[i] = strings.TrimPrefix(cause.Error(), "nats: permissions violation: ")
	}
	return fmt.Errorf("NATS denies Kanat a right (%s); kanat permissions prints those that it needs", strings.Join(texts, "; "))
}

func (c *Conn) noteDenial(nc *nats.Conn, _ *nats.Subscription, err error) {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return
	}
	news := denial{cause: err, at: time.Now()}
	if match := deniedSubject.FindStringSubmatch(err.Error()); match != nil {
		news.publish = match[1] == "Publish"
		news.subject, _ = strconv.Unquote(match[2]) // the server quotes as Go does
	}
	if !news.publish && strings.HasPrefix(news.subject, c.config().InboxPrefix()) {
		nc.Close() // no reply can come any more, and the next connection says why
	}
	const kept = 4
	d := &c.denials
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recent = append(slices.DeleteFunc(d.recent, func(old denial) bool { return old.subject == news.subject }), news)
	d.recent = d.recent[max(len(d.recent)-kept, 0):]
	d.listeners.each(func(heard func(denial)) { heard(news) })
}

// flush returns once the server has seen all that was sent on a link, and its denials have been heard.
func (c *Conn) flush(ctx context.Context, l *link) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := l.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("NATS did not confirm what it was sent: %w", err)
	}
	heard := func() bool {
		last := l.LastError()
		c.denials.mu.Lock()
		defer c.denials.mu.Unlock()
		recent := c.denials.recent
		return !errors.Is(last, nats.ErrPermissionViolation) || len(recent) > 0 && errors.Is(recent[len(recent)-1].cause, last)
	}
	for !heard() && bridge.Sleep(ctx, time.Millisecond) {
		continue
	}
	return nil
}

// explain names, in place of a timeout, what the server has just denied.
func (c *Conn) explain(err error) error {
	if !errors.Is(err, errNoAck) && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	c.denials.mu.Lock()
	defer c.denials.mu.Unlock()
	var causes []error
	for _, each := range c.denials.recent {
		if time.Since(each.at) < deniedFor {
			causes = append(causes, each.cause)
		}
	}
	if len(causes) == 0 {
		return err
	}
	return errDenied(causes...)
}

// checkInbox fails if replies could not reach a connection, since every request would then time out.
func checkInbox(nc *nats.Conn) error {
	sub, err := nc.SubscribeSync(nc.NewInbox() + ".>")
	if err == nil {
		err = errors.Join(sub.Unsubscribe(), nc.FlushTimeout(requestTimeout))
	}
	if last := nc.LastError(); errors.Is(last, nats.ErrPermissionViolation) {
		return errDenied(last)
	}
	return err
}
