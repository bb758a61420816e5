package gateway

import (
	"time"

	"golang.org/x/time/rate"
)

// user is what the connections of one user share.
type user struct {
	name        string
	connections int
	publishes   *rate.Limiter
}

func (s *Server) admit(name string) *user {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users[name] == nil {
		limit := s.settings().Limits.PublishRate
		s.users[name] = &user{name: name, publishes: rate.NewLimiter(rate.Limit(limit), limit)}
	}
	s.users[name].connections++
	return s.users[name]
}

// release forgets a user a second after the last connection, when the allowance is whole again anyway.
func (s *Server) release(u *user) {
	if u == nil {
		return
	}
	time.AfterFunc(time.Second, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if u.connections--; u.connections == 0 {
			delete(s.users, u.name)
		}
	})
}

func (u *user) mayPublish(perSecond int) bool {
	if u.publishes.Burst() != perSecond {
		u.publishes.SetBurst(perSecond)
		u.publishes.SetLimit(rate.Limit(perSecond))
	}
	return u.publishes.Allow()
}
