package bridge

import "strings"

// ReplyOutcome is how a request ended.
type ReplyOutcome string

// The outcomes of a request. Only one that began in NATS can be Overloaded.
const (
	OK          ReplyOutcome = "ok"
	Refused     ReplyOutcome = "refused"
	NoResponder ReplyOutcome = "no_responder"
	Timeout     ReplyOutcome = "timeout"
	Overloaded  ReplyOutcome = "overloaded"
)

// The headers of a reply. The last two are those of NATS's service API.
const (
	OutcomeHeader   = "Kanat-Outcome"
	ErrorHeader     = "Nats-Service-Error"
	ErrorCodeHeader = "Nats-Service-Error-Code"
)

// The codes of the errors that Kanat itself answers with.
const (
	CodeBadRequest = "400"
	CodeOverloaded = "429"
	CodeBadReply   = "502"
	CodeTimeout    = "504"
)

// Reply is the answer to a request.
type Reply struct {
	Outcome ReplyOutcome
	Value   []byte
	Headers []Header
}

// Refusal is Kanat's own answer to a request, or in place of a reply, that it cannot carry.
func Refusal(code, reason string) *Reply {
	const maxReason = 300
	reason = "kanat: " + strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
	return &Reply{Outcome: Refused, Headers: []Header{{ErrorHeader, []byte(reason)}, {ErrorCodeHeader, []byte(code)}}}
}
