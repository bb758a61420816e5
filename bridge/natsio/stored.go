package natsio

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// stored is a message as a stream's leader hands it out on request.
type stored struct {
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
	Headers []byte    `json:"hdrs"`
	Data    []byte    `json:"data"`
}

// header is nil if the headers do not parse, and then they are not Kanat's.
func (s *stored) header() nats.Header {
	header, _ := nats.DecodeHeadersMsg(s.Headers)
	return header
}

// next returns the first message under a filter at or after a sequence, or nil.
func (l *link) next(ctx context.Context, stream, filter string, seq uint64) (*stored, error) {
	found, err := l.get(ctx, stream, getRequest{Seq: seq, Next: filter})
	if found != nil && found.Seq < seq {
		return nil, fmt.Errorf("asked for sequence %d or later and got %d", seq, found.Seq)
	}
	return found, err
}

type getRequest struct {
	Seq  uint64 `json:"seq,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
	Last string `json:"last_by_subj,omitempty"`
}

// get returns nil if there is no such message. Only the leader answers this request, unlike a
// direct get or a consumer, and it works on every kind of retention.
func (l *link) get(ctx context.Context, stream string, wanted getRequest) (*stored, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	reply, err := l.RequestWithContext(ctx, l.api+"STREAM.MSG.GET."+stream, request)
	if err != nil {
		return nil, err
	}
	var response struct {
		Error   *jetstream.APIError `json:"error"`
		Message stored              `json:"message"`
	}
	switch err := json.Unmarshal(reply.Data, &response); {
	case err != nil:
		return nil, err
	case response.Error != nil && response.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return nil, nil
	case response.Error != nil:
		return nil, response.Error
	}
	return &response.Message, nil
}

// lastBy returns the highest sequence, up to limit, through which no message under a filter was
// stored after a time.
func (l *link) lastBy(ctx context.Context, info *jetstream.StreamInfo, filter string, by time.Time, limit uint64) (uint64, error) {
	last := min(limit, info.State.LastSeq)
	for low, high := max(info.State.FirstSeq, 1), last; low <= high; {
		middle := low + (high-low)/2
		found, err := l.next(ctx, info.Config.Name, filter, middle)
		switch {
		case err != nil:
			return 0, fmt.Errorf("search stream %s: %w", info.Config.Name, err)
		case found == nil:
			high = middle - 1
		case found.Time.After(by):
			last, high = min(last, found.Seq-1), middle-1
		default:
			low = found.Seq + 1
		}
	}
	return last, nil
}
