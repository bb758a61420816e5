package routes

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// TLS names authorities to trust instead of the system's, and a client certificate. No setting
// turns verification off.
type TLS struct {
	// Enabled is true once validated if the section is there, unless it says otherwise.
	Enabled    bool   `koanf:"enabled" short:"true"`
	CAFile     string `koanf:"ca_file"`
	KeyPair    `koanf:",squash"`
	ServerName string `koanf:"server_name"`
}

// KeyPair is a certificate with its key.
type KeyPair struct {
	CertFile string `koanf:"cert_file"`
	KeyFile  string `koanf:"key_file"`
}

// Login is a user with a password, in either of its two forms.
type Login struct {
	User         string `koanf:"user"`
	Password     string `koanf:"password"`
	PasswordFile string `koanf:"password_file"`
}

// SASL is how Kanat proves who it is to a cluster.
type SASL struct {
	Mechanism Mechanism `koanf:"mechanism"`
	Login     `koanf:",squash"`

	// These are for OAUTHBEARER: a token, or where to get one.
	Token            string            `koanf:"token"`
	TokenFile        string            `koanf:"token_file"`
	TokenURL         string            `koanf:"token_url"`
	TLS              TLS               `koanf:"tls"`
	ClientID         string            `koanf:"client_id"`
	ClientSecret     string            `koanf:"client_secret"`
	ClientSecretFile string            `koanf:"client_secret_file"`
	Scopes           []string          `koanf:"scopes"`
	Audience         string            `koanf:"audience"`
	Extensions       map[string]string `koanf:"extensions"`

	// Profile is for AWS.
	Profile string `koanf:"profile"`

	// These are for Kerberos.
	KeytabFile string `koanf:"keytab_file"`
	Krb5File   string `koanf:"krb5_file"`
	Service    string `koanf:"service"`
}

// Expiry is told when a certificate in use expires. Whose is "server" or "client".
type Expiry func(whose string, at time.Time)

// Load reads the files.
func (t *TLS) Load(expiry Expiry) (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	// This comes after the usual verification, and only if that has passed.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		expiry("server", state.PeerCertificates[0].NotAfter)
		return nil
	}
	if t.CAFile != "" {
		pem, err := ReadText(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("tls.ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile == "" {
		return config, nil
	}
	// Read at each handshake, so that a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.certificate(expiry) }
	_, err := t.certificate(expiry)
	return config, err
}

func (t *TLS) certificate(expiry Expiry) (*tls.Certificate, error) {
	pair, err := t.KeyPair.Load()
	if err == nil {
		expiry("client", pair.Leaf.NotAfter)
	}
	return pair, err
}

// Load reads the files.
func (t *KeyPair) Load() (*tls.Certificate, error) {
	cert, err := ReadText(t.CertFile)
	if err != nil {
		return nil, fmt.Errorf("tls.cert_file: %w", err)
	}
	key, err := ReadText(t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("tls.key_file: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s with %s: %w", t.CertFile, t.KeyFile, err)
	}
	return &pair, nil
}

// Secret returns a secret from its file, if one is named, or else as it was written.
func Secret(written, file string) (string, error) {
	if file == "" {
		return written, nil
	}
	text, err := ReadText(file)
	return strings.TrimRight(string(text), "\r\n"), err
}

// ReadText reads a file, as UTF-8 if it starts with a byte-order mark and otherwise as it is.
func ReadText(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text, err
}
