package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"kanat/bridge"
	"kanat/routes"
)

const (
	// pingEvery keeps proxies from closing a quiet connection.
	pingEvery = 25 * time.Second
	// maxFirstFrame is room for a token.
	maxFirstFrame = 64 << 10
)

// session is one connection. The goroutine in run owns its fields; others only send.
type session struct {
	server *Server
	conn   *websocket.Conn
	// ctx ends with the cause that the client is told.
	ctx   context.Context
	end   context.CancelCauseFunc
	work  sync.WaitGroup
	ready atomic.Bool

	settings *settings
	// deadline ends the session, at first for want of a token and then with it.
	deadline      *time.Timer
	token         string
	user          *user
	rights        routes.Rights
	subscriptions map[string]*subscription
}

func (s *session) run() {
	s.endAt(time.Now().Add(s.settings.Limits.AuthTimeout.Duration), clientError{authTimeout, "no token came in time"})
	requests, ping := make(chan []byte), time.NewTicker(pingEvery)
	defer ping.Stop()
	var reading sync.WaitGroup
	var readErr error
	reading.Go(func() { readErr = s.read(requests); close(requests) })
	for s.ctx.Err() == nil {
		select {
		case text, open := <-requests:
			if !open {
				s.end(readErr)
				break
			}
			s.takeSettings()
			r, err := parseRequest(text)
			if err == nil {
				err = s.handle(r)
			}
			s.refuse(r, err)
		case <-s.settings.replaced:
			s.takeSettings()
		case <-ping.C:
			s.work.Go(s.ping)
		case <-s.ctx.Done():
		}
	}
	s.deadline.Stop()
	s.work.Wait()
	s.server.release(s.user)
	if reason, ok := errors.AsType[clientError](context.Cause(s.ctx)); ok {
		s.write(s.errorFrame(request{}, reason))
		_ = s.conn.Close(reason.code.closeStatus(), string(reason.code)) // the client may be gone
	}
	_ = s.conn.CloseNow()
	reading.Wait()
}

func (s *session) endAt(at time.Time, reason clientError) {
	if s.deadline != nil {
		s.deadline.Stop()
	}
	s.deadline = time.AfterFunc(time.Until(at), func() { s.end(reason) })
}

// read has no context to end it, since that would close the socket before the reason is sent.
func (s *session) read(requests chan<- []byte) error {
	s.conn.SetReadLimit(-1)
	for limit := int64(maxFirstFrame); ; {
		var text []byte
		_, reader, err := s.conn.Reader(context.Background())
		if s.ready.Load() {
			limit = s.server.settings().Limits.FrameSize.Bytes
		}
		if err == nil {
			text, err = io.ReadAll(io.LimitReader(reader, limit+1))
		}
		if int64(len(text)) > limit {
			return clientError{frameTooLarge, fmt.Sprintf("a frame has at most %d bytes", limit)}
		} else if err != nil {
			return err
		}
		select {
		case requests <- text:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
}

func (s *session) ping() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.Ping(ctx) // TCP's keep-alive and the write timeout find a client that is gone
}

func (s *session) handle(r request) error {
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case r.Type == "connect" || r.Type == "setup":
		if s.authenticate(r.Token) {
			s.send(frame{Type: "ready", User: s.user.name}.bytes())
		}
	case s.user == nil:
		return clientError{authRequired, "send connect with a token first"}
	case r.Type == "subscribe":
		return s.subscribe(r)
	case r.Type == "unsubscribe":
		s.drop(r.Topic)
		s.send(frame{Type: "unsubscribed", Topic: r.Topic}.bytes())
	case r.Type == "publish":
		return s.publish(r)
	default:
		return clientError{badFrame, "type is connect, setup, subscribe, unsubscribe or publish"}
	}
	return nil
}

// authenticate takes a first token or a fresh one, and ends the session if it is no good.
func (s *session) authenticate(token string) bool {
	who, err := s.settings.keys.verify(token)
	if err == nil && s.user != nil && s.user.name != who.user {
		err = clientError{authFailed, "the token is another user's"}
	}
	if err != nil {
		s.end(err)
		return false
	}
	if s.user == nil {
		s.user = s.server.admit(who.user)
		s.ready.Store(true)
	}
	s.token, s.rights = token, s.settings.RightsOf(who.user, who.roles)
	s.endAt(who.expires, clientError{tokenExpired, "the token has expired"})
	for topic := range s.subscriptions {
		if _, err := s.settings.streamOf(topic, s.rights.Read); err != nil {
			s.drop(topic)
			s.refuse(request{Topic: topic}, err)
		}
	}
	return true
}

// takeSettings holds the token and the subscriptions against a config that was reloaded.
func (s *session) takeSettings() {
	if now := s.server.settings(); now != s.settings {
		if s.settings = now; s.user != nil {
			s.authenticate(s.token)
		}
	}
}

// publish returns only when it is done, so a connection's messages are stored in their order.
func (s *session) publish(r request) error {
	stream, err := s.settings.streamOf(r.Topic, s.rights.Write)
	switch limit := s.settings.Limits.PublishRate; {
	case err != nil:
		return err
	case strings.ContainsAny(r.Topic, "*>") || r.MessageID == "" || r.Payload == nil:
		return clientError{badFrame, "publish needs a topic without wildcards, a messageId and a payload"}
	case !s.user.mayPublish(limit):
		return clientError{rateLimited, fmt.Sprintf("a user publishes at most %d messages a second", limit)}
	}
	seq, duplicate, err := s.settings.streams.Publish(s.ctx, stream, s.user.name, bridge.Entry{Subject: r.Topic, ID: r.MessageID, Value: r.Payload})
	if err != nil {
		return err
	}
	status := map[bool]string{false: "ok", true: "duplicate"}[duplicate]
	s.server.metrics.publishes.WithLabelValues(status).Inc()
	s.send(frame{Type: "ack", Topic: r.Topic, MessageID: r.MessageID, Status: status, SeqNo: &seq}.bytes())
	return nil
}

// refuse answers a request that has failed. What only the operator should know goes to the log.
func (s *session) refuse(r request, err error) {
	if err == nil || s.ctx.Err() != nil {
		return
	}
	reason, told := errors.AsType[clientError](err)
	if !told {
		s.server.warn(err)
		if reason = (clientError{unavailable, "the stream does not answer; try again"}); errors.Is(err, bridge.ErrUnfit) {
			reason = clientError{rejected, err.Error()}
		}
	}
	s.send(s.errorFrame(r, reason))
}

func (s *session) errorFrame(r request, reason clientError) []byte {
	s.server.metrics.errors.WithLabelValues(string(reason.code)).Inc()
	return frame{Type: "error", Code: reason.code, Message: reason.message, Topic: r.Topic, MessageID: r.MessageID}.bytes()
}

// send lets a write that takes too long go on for a while, so that the reason can follow it.
func (s *session) send(text []byte) {
	slow := time.AfterFunc(s.server.settings().Limits.WriteTimeout.Duration, s.tooSlow)
	s.write(text)
	slow.Stop()
}

func (s *session) tooSlow() {
	reason := clientError{slowClient, "the client does not take what it is sent; it can reconnect with after"}
	s.end(reason)
	s.server.warn(reason)
}

func (s *session) write(text []byte) {
	if err := s.conn.Write(context.Background(), websocket.MessageText, text); err != nil {
		s.end(err)
	}
}
