package natsio

import (
	"testing"

	"github.com/nats-io/nats.go"
)

func FuzzAckSubject(f *testing.F) {
	f.Add("$JS.ACK.IN.kanat~r~1.1.42.7.1700000000123456789.0")
	f.Add("$JS.ACK._.ACCHASH.IN.c.2.42.7.1700000000123456789.9")
	f.Add("$JS.ACK.hub.ACCHASH.IN.c.2.42.7.1700000000123456789.9.token")
	f.Fuzz(func(t *testing.T, subject string) {
		seq, count, stored, ok := parseAckSubject(subject)
		theirs, err := (&nats.Msg{Reply: subject, Sub: &nats.Subscription{}}).Metadata()
		if ok && err == nil && (seq != theirs.Sequence.Stream || count != theirs.Sequence.Consumer || int64(stored) != theirs.Timestamp.UnixNano()) {
			t.Errorf("%s gave %d, %d, %d; nats.go gives %+v", subject, seq, count, stored, theirs)
		}
	})
}
