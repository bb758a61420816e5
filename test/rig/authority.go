package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Authority issues certificates for loopback, as PEM files in a folder.
type Authority struct {
	// File holds the authority's own certificate.
	File string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority writes <name>.pem.
func NewAuthority(dir, name string) (*Authority, error) {
	a := &Authority{File: filepath.Join(dir, name+".pem")}
	return a, a.Issue(name, time.Now().Add(48*time.Hour))
}

// Issue writes <name>.pem, and <name>.key with the key and the certificate, good for a server or a client.
func (a *Authority) Issue(name string, expires time.Time) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: expires,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	if a.cert == nil {
		template.IsCA, template.KeyUsage, a.cert, a.key = true, x509.KeyUsageCertSign, template, key
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, a.cert, &key.PublicKey, a.key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	path, public := filepath.Join(filepath.Dir(a.File), name), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	return errors.Join(certErr, keyErr, os.WriteFile(path+".pem", public, 0o600),
		os.WriteFile(path+".key", append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), public...), 0o600))
}
