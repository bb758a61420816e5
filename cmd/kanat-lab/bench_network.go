package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"kanat/routes"
	"kanat/test/rig"
)

// writeCertificates leaves ca.pem, server.pem and server.key in a folder.
func writeCertificates(dir string) error {
	authority, err := rig.NewAuthority(dir, "ca")
	if err != nil {
		return err
	}
	return authority.Issue("server", time.Now().Add(24*time.Hour))
}

func trusting(dir string) (*tls.Config, error) {
	return (&routes.TLS{CAFile: filepath.Join(dir, "ca.pem")}).Load(func(string, time.Time) {})
}

// natsTLS lets the rig's own client stay in the clear.
func (b *bench) natsTLS() string {
	if !b.tls {
		return ""
	}
	return fmt.Sprintf("tls {cert_file: %q, key_file: %q}\nallow_non_tls: true", filepath.Join(b.dir, "server.pem"), filepath.Join(b.dir, "server.key"))
}

func (b *bench) kanatTLS() string {
	if !b.tls {
		return ""
	}
	return fmt.Sprintf(", tls: {ca_file: %q}", filepath.Join(b.dir, "ca.pem"))
}

// distant returns the brokers' addresses for a bridge, behind cables that take the bench's delay there and back.
func (b *bench) distant(kafka, nats string) (_, _ string, closeCables func(), _ error) {
	if b.delay == 0 {
		return kafka, nats, func() {}, nil
	}
	toKafka, kafkaErr := rig.ProxyKafka(kafka)
	toNATS, natsErr := rig.ProxyNATS(nats)
	toKafka.Delay(b.delay / 2)
	toNATS.Delay(b.delay / 2)
	return toKafka.Addr, toNATS.Addr, func() { toKafka.Close(); toNATS.Close() }, errors.Join(kafkaErr, natsErr)
}
