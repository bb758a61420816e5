package rig_test

import (
	"bytes"
	"testing"

	"kanat/test/rig"
)

func TestLedgerCatchesEachFault(t *testing.T) {
	ledger := rig.NewLedger(100)
	a1, b1, a2 := ledger.Issue("a"), ledger.Issue("b"), ledger.Issue("a")
	for name, c := range map[string]struct {
		found [][]byte
		want  rig.Tally
	}{
		"keys may interleave": {[][]byte{b1, a1, a2}, rig.Tally{Sent: 3, Stored: 3}},
		"lost":                {[][]byte{a1, a2}, rig.Tally{Sent: 3, Stored: 2, Lost: 1}},
		"doubled":             {[][]byte{a1, b1, a2, a1}, rig.Tally{Sent: 3, Stored: 4, Doubled: 1}},
		"out of order":        {[][]byte{a2, b1, a1}, rig.Tally{Sent: 3, Stored: 3, OutOfOrder: 1}},
		"altered":             {[][]byte{a1, bytes.Replace(b1, []byte("pad"), []byte("bad"), 1), a2}, rig.Tally{Sent: 3, Stored: 3, Lost: 1, Altered: 1}},
	} {
		audit := ledger.Audit()
		for _, payload := range c.found {
			audit.Observe(payload)
		}
		if audit.Tally != c.want || audit.Clean() != (name == "keys may interleave") {
			t.Errorf("%s: got %s", name, audit.Tally)
		}
	}
}
