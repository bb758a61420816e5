package natsio

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// surveyTime is how long the other instances have to answer.
const surveyTime = 200 * time.Millisecond

func (c *Conn) surveySubject() string { return c.config().InboxPrefix() + ".survey" }

// AnswerSurveys must be called before the first connection.
func (c *Conn) AnswerSurveys(answer func() []byte) { c.answer = answer }

func (c *Conn) joinSurveys(nc *nats.Conn) error {
	if c.answer == nil {
		return nil
	}
	_, err := nc.Subscribe(c.surveySubject(), func(question *nats.Msg) {
		if strings.HasPrefix(question.Reply, c.config().InboxPrefix()+".") {
			_ = question.Respond(c.answer()) // the survey then lacks this instance
		}
	})
	return err
}

// Survey returns the answer of each instance of this bridge that NATS reaches.
func (c *Conn) Survey(ctx context.Context) (answers [][]byte) {
	l := c.open()
	if l == nil {
		return nil
	}
	sub, err := l.SubscribeSync(l.NewInbox())
	if err != nil {
		return nil
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection has gone
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	for err = l.PublishRequest(c.surveySubject(), sub.Subject, nil); err == nil; {
		var answer *nats.Msg
		if answer, err = sub.NextMsgWithContext(ctx); err == nil {
			answers = append(answers, answer.Data)
		}
	}
	return answers
}
