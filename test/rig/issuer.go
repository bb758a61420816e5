package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Issuer signs tokens for the gateway.
type Issuer struct{ Key jose.JSONWebKey }

// Claims are a token's, with the roles where Keycloak puts them.
type Claims struct {
	jwt.Claims
	Realm struct {
		Roles []string `json:"roles"`
	} `json:"realm_access"`
}

// NewIssuer makes an ES256 key.
func NewIssuer() (*Issuer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &Issuer{jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}}, err
}

// PEM returns the public key.
func (i *Issuer) PEM() ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(i.Key.Public().Key)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}

// NewClaims returns those of an hour's token, from the issuer rig for the audience kanat.
func NewClaims(user string, roles ...string) Claims {
	claims := Claims{Claims: jwt.Claims{Issuer: "rig", Audience: jwt.Audience{"kanat"}, Subject: user, Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour))}}
	claims.Realm.Roles = roles
	return claims
}

// Sign returns a token.
func (i *Issuer) Sign(claims Claims) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(i.Key.Algorithm), Key: i.Key}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}
