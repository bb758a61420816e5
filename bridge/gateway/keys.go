package gateway

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"kanat/routes"
)

const (
	// Keys are read again when they are this old, and sooner for a token that none of them verifies.
	keysFreshFor  = time.Minute
	keysReadEvery = 2 * time.Second
	// keysKeptFor is how long they outlast their source.
	keysKeptFor = time.Hour
	maxKeyBytes = 1 << 20
)

// keyring holds the keys that tokens are signed with, from a file or an address.
type keyring struct {
	config *routes.JWT
	client *http.Client
	warn   func(error)

	// reading is held while the source is asked, so that a hung one delays only those who need it.
	reading sync.Mutex
	triedAt time.Time
	failure error

	mu     sync.Mutex
	keys   []jose.JSONWebKey
	readAt time.Time
}

// newKeyring fails if a file is unusable. An address is asked only when a token comes.
func newKeyring(config *routes.JWT, expiry routes.Expiry, warn func(error)) (*keyring, error) {
	tls, err := config.TLS.Load(expiry)
	k := &keyring{config: config, warn: warn, client: &http.Client{
		Transport: &http.Transport{TLSClientConfig: tls, DisableKeepAlives: true}, Timeout: 3 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if err == nil && config.KeyFile != "" {
		_, err = k.read()
	}
	return k, err
}

// find tries the keys until one opens a token. It fails only if that might be for want of keys.
func (k *keyring) find(opens func(jose.JSONWebKey) bool) (bool, error) {
	keys, age := k.held()
	if age < keysKeptFor && slices.ContainsFunc(keys, opens) {
		if age < keysFreshFor || !k.reading.TryLock() {
			return true, nil
		}
	} else {
		k.reading.Lock()
	}
	failure := k.refresh()
	k.reading.Unlock()
	if keys, age = k.held(); age < keysKeptFor && slices.ContainsFunc(keys, opens) {
		return true, nil
	}
	return false, failure
}

func (k *keyring) held() ([]jose.JSONWebKey, time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys, time.Since(k.readAt)
}

func (k *keyring) refresh() error {
	if time.Since(k.triedAt) < keysReadEvery {
		return k.failure
	}
	keys, err := k.read()
	if k.triedAt, k.failure = time.Now(), err; err != nil {
		k.warn(err)
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys, k.readAt = keys, time.Now()
	return nil
}

func (k *keyring) read() (keys []jose.JSONWebKey, err error) {
	var text []byte
	source := "gateway.jwt.key_file"
	if k.config.KeyFile != "" {
		text, err = routes.ReadText(k.config.KeyFile)
	} else {
		source = "gateway.jwt.jwks_url"
		text, err = k.fetch()
	}
	if err == nil {
		keys, err = parseKeys(text, k.config.Shared())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return keys, nil
}

// fetch serves every client that waits, so it belongs to none.
func (k *keyring) fetch() ([]byte, error) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, k.config.JWKSURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := k.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the address, which may hold a secret
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxKeyBytes))
}

// parseKeys reads a shared secret, or else PEM or a JWK set. It passes over keys that cannot verify.
func parseKeys(text []byte, shared bool) (keys []jose.JSONWebKey, _ error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			keys = append(keys, jose.JSONWebKey{Key: key})
		} else if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			keys = append(keys, jose.JSONWebKey{Key: cert.PublicKey})
		}
	}
	var set struct{ Keys []json.RawMessage }
	_ = json.Unmarshal(text, &set) // then it holds none
	for _, written := range set.Keys {
		if key := (jose.JSONWebKey{}); key.UnmarshalJSON(written) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	const minSecretBytes = 32
	switch secret := bytes.TrimRight(text, "\r\n"); {
	case shared && (len(keys) > 0 || len(secret) < minSecretBytes):
		return nil, fmt.Errorf("an HS algorithm needs a secret of %d bytes or more, and a public key is none", minSecretBytes)
	case shared:
		return []jose.JSONWebKey{{Key: secret}}, nil
	case len(keys) == 0:
		return nil, errors.New("it holds no PEM public key, certificate or JWK set of public keys")
	}
	return keys, nil
}
