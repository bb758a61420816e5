package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"kanat/routes"
)

// tokenReuse lets a burst of connections share a token, and a withdrawn one be replaced soon.
const tokenReuse = 30 * time.Second

// tokenSource gives each connection an OAuth token: one from the config, or one for client credentials.
type tokenSource struct {
	config *routes.SASL

	mu    sync.Mutex
	token string
	until time.Time
}

func (s *tokenSource) check() error {
	_, tokenErr := routes.Secret(s.config.Token, s.config.TokenFile)
	_, secretErr := routes.Secret(s.config.ClientSecret, s.config.ClientSecretFile)
	_, tlsErr := s.config.TLS.Load(func(string, time.Time) {})
	return errors.Join(tokenErr, secretErr, tlsErr)
}

func (s *tokenSource) auth(ctx context.Context) (auth oauth.Auth, err error) {
	if auth.Extensions = s.config.Extensions; s.config.TokenURL == "" {
		auth.Token, err = routes.Secret(s.config.Token, s.config.TokenFile)
		return auth, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().After(s.until) {
		token, err := s.fetch(ctx)
		if err != nil {
			return auth, err
		}
		if s.token, s.until = token.AccessToken, time.Now().Add(tokenReuse); !token.Expiry.IsZero() {
			s.until = time.Now().Add(min(tokenReuse, time.Until(token.Expiry)/2))
		}
	}
	auth.Token = s.token
	return auth, nil
}

func (s *tokenSource) fetch(ctx context.Context) (*oauth2.Token, error) {
	secret, secretErr := routes.Secret(s.config.ClientSecret, s.config.ClientSecretFile)
	secure, tlsErr := s.config.TLS.Load(func(string, time.Time) {})
	if err := errors.Join(secretErr, tlsErr); err != nil {
		return nil, err
	}
	request := clientcredentials.Config{ClientID: s.config.ClientID, ClientSecret: secret, TokenURL: s.config.TokenURL, Scopes: s.config.Scopes}
	if s.config.Audience != "" {
		request.EndpointParams = url.Values{"audience": {s.config.Audience}}
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}, Timeout: dialTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	// The library's errors quote the address and the answer, and either may hold the secret.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refused.Response.StatusCode
		if status == http.StatusBadRequest || status == http.StatusUnauthorized {
			return nil, fmt.Errorf("sasl.token_url answered %d: it refuses Kanat's identity, which is wrong or revoked, or its scopes", status)
		}
		return nil, fmt.Errorf("sasl.token_url answered %d %s", status, http.StatusText(status))
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("sasl.token_url does not answer: %w", failed.Err)
	}
	return token, err
}
