package rig

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
)

// Ledger issues numbered payloads and judges what comes out at the far end. It looks at payloads
// only, so it trusts nothing that a bridge adds and can judge any bridge.
type Ledger struct {
	size int

	mu sync.Mutex
	// lanes has, for each payload issued, the sequence within which it must keep its order.
	lanes   []int32
	laneIDs map[string]int32
}

// NewLedger returns a ledger whose payloads are JSON of at least the given size.
func NewLedger(size int) *Ledger { return &Ledger{size: size, laneIDs: map[string]int32{}} }

// Issue returns the next payload, which must arrive after the earlier ones of the same lane.
func (l *Ledger) Issue(lane string) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, known := l.laneIDs[lane]
	if !known {
		id = int32(len(l.laneIDs))
		l.laneIDs[lane] = id
	}
	l.lanes = append(l.lanes, id)
	return l.Payload(len(l.lanes) - 1)
}

// Sent is the number of payloads issued.
func (l *Ledger) Sent() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.lanes)
}

const payloadStart = `{"n":`

// Payload returns the payload of a number.
func (l *Ledger) Payload(n int) []byte {
	text := fmt.Appendf(make([]byte, 0, l.size), payloadStart+`%d,"message_uuid":"00000000-0000-4000-8000-%012x","pad":"`, n, n)
	// The padding differs from payload to payload, as real data does.
	for state := uint64(n); len(text) < l.size-2; {
		state = state*6364136223846793005 + 1442695040888963407
		text = append(text, 'a'+byte(state>>60))
	}
	return append(text, `"}`...)
}

// Number returns the number of a payload, counted from 0, or -1.
func Number(payload []byte) int {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(payload, []byte(payloadStart)), []byte(","))
	if n, err := strconv.Atoi(string(digits)); err == nil {
		return n
	}
	return -1
}

// Tally is a ledger's verdict.
type Tally struct {
	Sent, Stored, Lost, Doubled, OutOfOrder, Altered int
}

// Clean reports whether everything arrived once, unchanged and in order.
func (t Tally) Clean() bool { return t == Tally{Sent: t.Sent, Stored: t.Sent} }

// Add adds another verdict to this one.
func (t *Tally) Add(more Tally) {
	*t = Tally{t.Sent + more.Sent, t.Stored + more.Stored, t.Lost + more.Lost, t.Doubled + more.Doubled, t.OutOfOrder + more.OutOfOrder, t.Altered + more.Altered}
}

func (t Tally) String() string {
	return fmt.Sprintf("sent %d, stored %d, lost %d, doubled %d, out of order %d, altered %d",
		t.Sent, t.Stored, t.Lost, t.Doubled, t.OutOfOrder, t.Altered)
}

// Audit is one reading of the far end.
type Audit struct {
	Tally
	ledger *Ledger
	lanes  []int32
	seen   []bool
	latest map[int32]int
}

// Audit starts a reading against all that has been issued so far.
func (l *Ledger) Audit() *Audit {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := len(l.lanes)
	return &Audit{Tally{Sent: sent, Lost: sent}, l, l.lanes, make([]bool, sent), map[int32]int{}}
}

// Observe counts the next payload found.
func (a *Audit) Observe(payload []byte) {
	a.Stored++
	switch n := Number(payload); {
	case n < 0 || n >= a.Sent || !bytes.Equal(payload, a.ledger.Payload(n)):
		a.Altered++
	case a.seen[n]:
		a.Doubled++
	default:
		a.seen[n] = true
		a.Lost--
		if lane := a.lanes[n]; n < a.latest[lane] {
			a.OutOfOrder++
		} else {
			a.latest[lane] = n
		}
	}
}
