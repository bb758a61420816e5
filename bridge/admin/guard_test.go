package admin

import (
	"crypto/sha256"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/time/rate"

	"kanat/routes"
)

func TestALimitedClientIsRefusedEvenWithTheRightToken(t *testing.T) {
	g, tokens := guard{clients: map[string]*rate.Limiter{}}, map[string]routes.Digest{"ops": {Sum: sha256.Sum256([]byte("right"))}}
	for range failedAttempts {
		if name, limited := g.holder("a", "wrong", tokens); name != "" || limited {
			t.Fatalf("a wrong token gave %q, %v", name, limited)
		}
	}
	if name, limited := g.holder("a", "right", tokens); name != "" || !limited {
		t.Errorf("the limited client got %q, %v", name, limited)
	}
	if name, _ := g.holder("b", "right", tokens); name != "ops" {
		t.Errorf("another client got %q", name)
	}
}

type settings struct {
	Daemon
	http routes.HTTP
}

func (s *settings) HTTP() *routes.HTTP { return &s.http }

func TestATokenFromAfarNeedsAllowPlaintext(t *testing.T) {
	for allowed, status := range map[bool]int{false: http.StatusForbidden, true: http.StatusOK} {
		daemon := &settings{http: routes.HTTP{AllowPlaintext: allowed, Tokens: map[string]routes.Digest{"ops": {Sum: sha256.Sum256([]byte("right"))}}}}
		s := &server{daemon: daemon, failures: rate.NewLimiter(0, 0)}
		response, request := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		request.Header.Set("Authorization", "Bearer right")
		if name := s.authorize(response, request); response.Code != status || (name == "ops") != allowed {
			t.Errorf("with allow_plaintext %v: %q, %d", allowed, name, response.Code)
		}
	}
}
