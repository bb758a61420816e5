package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kanat/routes"
)

const dialTimeout = 3 * time.Second

// access returns the options that secure a cluster's connections. Each connection reads the files
// anew, so that they can rotate; reading them here shows at once if they are unusable.
func access(config *routes.Cluster, expiry routes.Expiry) ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		return dial(ctx, config, expiry, network, address)
	})}
	_, err := config.TLS.Load(expiry)
	if config.SASL == nil {
		return options, err
	}
	mechanism, saslErr := newMechanism(config.SASL)
	return append(options, kgo.SASL(mechanism)), errors.Join(err, saslErr)
}

func dial(ctx context.Context, config *routes.Cluster, expiry routes.Expiry, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if config.TLS.Enabled {
		secure, err := config.TLS.Load(expiry)
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{NetDialer: dialer, Config: secure}).DialContext(ctx, network, address)
	}
	// A broker on loopback can name others that are not.
	if host, _, _ := net.SplitHostPort(address); config.SASL != nil && !config.AllowPlaintext && !routes.IsLoopback(host) {
		return nil, fmt.Errorf("the credentials would reach broker %s in the clear; use tls, or set allow_plaintext: true", address)
	}
	return dialer.DialContext(ctx, network, address)
}
