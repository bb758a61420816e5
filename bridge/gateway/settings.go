package gateway

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"kanat/bridge"
	"kanat/routes"
)

// settings is one config as the gateway uses it.
type settings struct {
	*routes.Gateway
	config  *routes.Config
	streams bridge.Streams
	keys    *keyring
	// replaced is closed once there is a newer one.
	replaced chan struct{}
}

// newSettings reads the files, and keeps the keys of last if they come from the same place.
func newSettings(config *routes.Config, last *settings, expiry routes.Expiry, warn func(error)) (_ *settings, err error) {
	s := &settings{Gateway: config.Gateway, config: config, replaced: make(chan struct{})}
	if s.TLS != nil {
		if _, err := s.TLS.Load(); err != nil {
			return nil, fmt.Errorf("gateway: %w", err)
		}
	}
	// A file is read at once, so that a reload withdraws a key.
	if last != nil && s.JWT.JWKSURL != "" && reflect.DeepEqual(s.JWT, last.JWT) {
		s.keys = last.keys
	} else {
		s.keys, err = newKeyring(&s.JWT, expiry, warn)
	}
	return s, err
}

// Check fails if the gateway's files are unusable or, with connect, if its keys cannot be had.
func Check(config *routes.Config, connect bool) error {
	s, err := newSettings(config, nil, func(string, time.Time) {}, func(error) {})
	if err == nil && connect {
		_, err = s.keys.read()
	}
	return err
}

// streamOf returns the one stream that holds a topic, if the patterns permit it.
func (s *settings) streamOf(topic string, patterns []string) (string, error) {
	if err := permit(topic, patterns); err != nil {
		return "", err
	}
	switch streams := s.config.StreamsUnder(topic); len(streams) {
	case 0:
		return "", clientError{rejected, "no stream holds this topic"}
	case 1:
		return streams[0], nil
	default:
		return "", clientError{rejected, "this topic spans the streams " + strings.Join(streams, " and ") + "; subscribe to each by itself"}
	}
}
