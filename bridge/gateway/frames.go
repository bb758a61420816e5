package gateway

import (
	"encoding/base64"
	"strings"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kanat/bridge"
	"kanat/routes"
)

// maxNameBytes bounds a topic and a messageId, which travel in a NATS protocol line and a header.
const maxNameBytes = 512

// request is a frame from a client.
type request struct {
	Type      string         `json:"type"`
	Token     string         `json:"token"`
	Topic     string         `json:"topic"`
	After     *uint64        `json:"after"`
	MessageID string         `json:"messageId"`
	Payload   jsontext.Value `json:"payload"`
}

// frame is one to a client.
type frame struct {
	Type         string         `json:"type"`
	Code         code           `json:"code,omitzero"`
	Message      string         `json:"message,omitzero"`
	User         string         `json:"user,omitzero"`
	Topic        string         `json:"topic,omitzero"`
	Subscription string         `json:"subscription,omitzero"`
	SeqNo        *uint64        `json:"seqNo,omitzero"`
	MessageID    string         `json:"messageId,omitzero"`
	Status       string         `json:"status,omitzero"`
	Encoding     string         `json:"encoding,omitzero"`
	Payload      jsontext.Value `json:"payload,omitzero"`
}

func (f frame) bytes() []byte {
	text, _ := json.Marshal(f, jsontext.AllowInvalidUTF8(true)) // only a payload that is not JSON could fail
	return text
}

type code string

const (
	authRequired      code = "AUTH_REQUIRED"
	authFailed        code = "AUTH_FAILED"
	authTimeout       code = "AUTH_TIMEOUT"
	tokenExpired      code = "TOKEN_EXPIRED"
	aclDenied         code = "ACL_DENIED"
	badFrame          code = "BAD_FRAME"
	frameTooLarge     code = "FRAME_TOO_LARGE"
	rateLimited       code = "RATE_LIMITED"
	subscriptionLimit code = "SUBSCRIPTION_LIMIT"
	connectionLimit   code = "CONNECTION_LIMIT"
	originDenied      code = "ORIGIN_DENIED"
	slowClient        code = "SLOW_CLIENT"
	gap               code = "GAP"
	rejected          code = "REJECTED"
	unavailable       code = "UNAVAILABLE"
	goingAway         code = "GOING_AWAY"
)

func codes() []code {
	return []code{
		authRequired, authFailed, authTimeout, tokenExpired, aclDenied, badFrame, frameTooLarge, rateLimited,
		subscriptionLimit, connectionLimit, originDenied, slowClient, gap, rejected, unavailable, goingAway,
	}
}

// closeStatus is the status of a connection that ends for this reason.
func (c code) closeStatus() websocket.StatusCode {
	switch c {
	case goingAway:
		return websocket.StatusGoingAway
	case frameTooLarge:
		return websocket.StatusMessageTooBig
	case unavailable, slowClient:
		return websocket.StatusTryAgainLater
	}
	return websocket.StatusPolicyViolation
}

// clientError is what a client may be told. Any other error is the operator's to read.
type clientError struct {
	code    code
	message string
}

func (e clientError) Error() string { return e.message }

func parseRequest(text []byte) (r request, err error) {
	if err := json.Unmarshal(text, &r); err != nil {
		return request{}, clientError{badFrame, "a frame is a JSON object in which after is a number, and all else but payload is text: " + err.Error()}
	} else if max(len(r.Topic), len(r.MessageID)) > maxNameBytes {
		return request{}, clientError{badFrame, "a topic and a messageId have at most 512 bytes"}
	}
	return r, nil
}

// permit fails unless a topic is well formed, and lies wholly inside one of the patterns.
func permit(topic string, patterns []string) error {
	if err := routes.CheckFilter(topic); err != nil {
		return clientError{badFrame, "topic: " + err.Error()}
	} else if !routes.AnyCovers(patterns, topic) {
		return clientError{aclDenied, "no grant covers this topic"}
	}
	return nil
}

// messageFrame carries a payload as JSON where it can, else as text, else in base64.
func messageFrame(subscription string, entry bridge.Entry) []byte {
	f := frame{Type: "message", Subscription: subscription, SeqNo: &entry.Seq, Payload: entry.Value}
	f.Topic, f.MessageID = strings.ToValidUTF8(entry.Subject, "\ufffd"), strings.ToValidUTF8(entry.ID, "\ufffd")
	if entry.Value == nil {
		f.Encoding, f.Payload = "tombstone", jsontext.Value("null")
	}
	if text, err := json.Marshal(f, jsontext.AllowDuplicateNames(true)); err == nil {
		return text
	}
	var err error
	f.Encoding = "text"
	if f.Payload, err = jsontext.AppendQuote(nil, entry.Value); err != nil {
		f.Encoding, f.Payload = "base64", append(base64.StdEncoding.AppendEncode([]byte{'"'}, entry.Value), '"')
	}
	return f.bytes()
}
