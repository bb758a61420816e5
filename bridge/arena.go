package bridge

// Arena hands out copies of small texts from shared blocks, one allocation for many messages.
type Arena struct{ free []byte }

// Keep returns a copy that is never nil and never overwritten.
func (a *Arena) Keep(text []byte) []byte {
	const blockSize = 16 << 10
	if a.free == nil || len(text) > len(a.free) {
		a.free = make([]byte, max(len(text), blockSize))
	}
	kept := a.free[:len(text):len(text)]
	a.free = a.free[copy(kept, text):]
	return kept
}
