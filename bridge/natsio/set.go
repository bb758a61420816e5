package natsio

import "sync"

// set holds things that come and go while other goroutines visit them.
type set[T any] struct {
	mu      sync.Mutex
	members map[*T]bool
}

// add returns the function that removes the member, after which it is visited no more.
func (s *set[T]) add(member T) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[*T]bool{}
	}
	s.members[&member] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.members, &member)
	}
}

func (s *set[T]) each(visit func(T)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for member := range s.members {
		visit(*member)
	}
}
