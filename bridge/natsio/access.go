package natsio

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"kanat/routes"
)

// access reads the files that secure a connection. Each connection does, so that they can rotate.
func access(config *routes.NATS, expiry routes.Expiry) (options []nats.Option, err error) {
	secure, err := config.TLS.Load(expiry)
	if config.TLS.Enabled {
		options = append(options, nats.Secure(secure))
	}
	identity, identityErr := identity(config)
	if err = errors.Join(err, identityErr); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	return append(options, identity), nil
}

func identity(config *routes.NATS) (nats.Option, error) {
	switch {
	case config.User != "":
		password, err := routes.Secret(config.Password, config.PasswordFile)
		return nats.UserInfo(config.User, password), err
	case config.NKeyFile+config.CredsFile == "":
		token, err := routes.Secret(config.Token, config.TokenFile)
		return nats.Token(token), err
	}
	path := config.NKeyFile + config.CredsFile // only one is set
	text, err := routes.ReadText(path)
	if err != nil {
		return nil, err
	}
	key, err := nkeys.ParseDecoratedUserNKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s holds no user's seed: %w", path, err)
	}
	if config.NKeyFile != "" {
		public, err := key.PublicKey()
		return nats.Nkey(public, key.Sign), err
	}
	jwt, err := nkeys.ParseDecoratedJWT(text)
	if err != nil || !strings.HasPrefix(jwt, "ey") || strings.Contains(jwt, "\n") {
		// The parser hands back the whole file if it finds no JWT, and the seed must never be sent.
		return nil, fmt.Errorf("%s holds no JWT; for a bare seed use nkey_file", path)
	}
	return nats.UserJWT(func() (string, error) { return jwt, nil }, key.Sign), nil
}

func isRefusedIdentity(err error) bool {
	return errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthRevoked) ||
		errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAccountAuthExpired)
}
