package gateway

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/tidwall/gjson"

	"kanat/codec"
)

// clockSkew is how far ahead the issuer's clock may be. A token's end gets no such leeway.
const clockSkew = time.Minute

// identity is what a verified token says.
type identity struct {
	user    string
	roles   []string
	expires time.Time
}

func (k *keyring) verify(token string) (identity, error) {
	refuse := func(why string) (identity, error) { return identity{}, clientError{authFailed, "the token " + why} }
	algorithms := make([]jose.SignatureAlgorithm, len(k.config.Algorithms))
	for i, name := range k.config.Algorithms {
		algorithms[i] = jose.SignatureAlgorithm(name)
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return refuse("is not a JWT signed with " + strings.Join(k.config.Algorithms, " or "))
	}
	var payload []byte
	header := signed.Signatures[0].Header
	found, err := k.find(func(key jose.JSONWebKey) bool {
		if key.KeyID != "" && header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			return false
		}
		payload, err = signed.Verify(key.Key)
		return err == nil
	})
	if err != nil {
		return identity{}, clientError{unavailable, "the keys that verify tokens cannot be read; try again"}
	} else if !found {
		return refuse("is not signed by a known key")
	}
	var claims jwt.Claims
	user := claim(payload, k.config.UserClaim)
	switch {
	case json.Unmarshal(payload, &claims) != nil || claims.Expiry == nil:
		return refuse("has no expiry, or malformed claims")
	case !time.Now().Before(claims.Expiry.Time()):
		return refuse("has expired")
	case claims.NotBefore != nil && time.Until(claims.NotBefore.Time()) > clockSkew:
		return refuse("is not valid yet")
	case claims.Issuer != k.config.Issuer:
		return refuse("is from another issuer")
	case !slices.Contains(claims.Audience, k.config.Audience):
		return refuse("is for another audience")
	case user.Str == "" || len(user.Str) > maxNameBytes:
		return refuse(fmt.Sprintf("names no user in its claim %q", k.config.UserClaim))
	}
	who := identity{user: user.Str, expires: claims.Expiry.Time()}
	for _, role := range claim(payload, k.config.RolesClaim).Array() {
		who.roles = append(who.roles, role.Str)
	}
	return who, nil
}

// claim looks for the whole name first, since some issuers name claims by web addresses.
func claim(payload []byte, name string) gjson.Result {
	if whole := gjson.GetBytes(payload, gjson.Escape(name)); whole.Exists() {
		return whole
	}
	return gjson.GetBytes(payload, string(codec.NewJSONPath(name)))
}
