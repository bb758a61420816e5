package bridge

import "testing"

func TestBusyLanesShareABudgetAndGiveItBack(t *testing.T) {
	const usual = 8 << 20
	var budget Budget
	claims, total := make([]Claim, 100), 0
	for i := range claims {
		claims[i].Budget = &budget
		claims[i].Share(usual, usual)
	}
	for i := range claims {
		total += claims[i].Share(usual, usual)
	}
	if total > fullShares*usual || total < usual {
		t.Errorf("100 busy lanes may take %d bytes", total)
	}
	for i := range claims[1:] {
		claims[i+1].Close()
	}
	if busy, idle := claims[0].Share(usual, usual), claims[1].Share(100, usual); busy != usual || idle != LeastShare {
		t.Errorf("the one busy lane may take %d bytes, and an idle one %d", busy, idle)
	}
}
