package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"kanat/routes"
)

// A client may fail this many times at once, and then once in each interval.
const (
	failedAttempts = 5
	attemptEvery   = 10 * time.Second
	maxClients     = 10_000
)

// guard limits each address's attempts at a token.
type guard struct {
	mu      sync.Mutex
	clients map[string]*rate.Limiter
}

// holder returns the name of a token. A client that has failed too often is not told even of a right one.
func (g *guard) holder(client, token string, tokens map[string]routes.Digest) (name string, limited bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.clients) >= maxClients {
		maps.DeleteFunc(g.clients, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= failedAttempts })
	}
	limiter := g.clients[client]
	if limiter == nil && len(g.clients) >= maxClients || limiter != nil && limiter.Tokens() < 1 {
		return "", true
	}
	sum := sha256.Sum256([]byte(token))
	for name, known := range tokens {
		if subtle.ConstantTimeCompare(sum[:], known.Sum[:]) == 1 {
			return name, false
		}
	}
	if limiter == nil {
		limiter = rate.NewLimiter(rate.Every(attemptEvery), failedAttempts)
		g.clients[client] = limiter
	}
	limiter.Allow()
	return "", false
}

// authorize returns the name of the request's token, or else answers the request.
func (s *server) authorize(w http.ResponseWriter, r *http.Request) (name string) {
	config := s.daemon.HTTP()
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	if !routes.IsLoopback(client) && !config.AllowPlaintext {
		s.fail(w, r, http.StatusForbidden, "plaintext", "tokens are taken only on loopback, unless http.allow_plaintext is true")
		return ""
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	name, limited := s.guard.holder(client, token, config.Tokens)
	if limited {
		w.Header().Set("Retry-After", strconv.Itoa(int(attemptEvery.Seconds())))
		s.fail(w, r, http.StatusTooManyRequests, "rate_limited", "too many attempts have failed; wait "+attemptEvery.String())
	} else if name == "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
		s.fail(w, r, http.StatusUnauthorized, "unauthorized", "this call needs a bearer token whose hash is under http.tokens")
	}
	return name
}
