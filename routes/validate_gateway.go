package routes

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

func (v validator) gateway(gateway *Gateway) {
	gateway.Listen = cmp.Or(gateway.Listen, "127.0.0.1:8443")
	switch host, _, _ := net.SplitHostPort(gateway.Listen); {
	case !isHostPort(gateway.Listen):
		v.addf("gateway.listen", "%q is not host:port, such as 0.0.0.0:8443", gateway.Listen)
	case gateway.TLS == nil && !IsLoopback(host) && !gateway.AllowPlaintext:
		v.addf("gateway.listen", inTheClear, "gateway.tls")
	}
	if pair := gateway.TLS; pair != nil {
		if v.paths(&pair.CertFile, &pair.KeyFile); pair.CertFile == "" || pair.KeyFile == "" {
			v.addf("gateway.tls", "needs cert_file and key_file")
		}
	}
	for i := range gateway.Origins {
		v.origin(itemKey("gateway.origins", i), &gateway.Origins[i])
	}
	v.jwt("gateway.jwt", &gateway.JWT, gateway.AllowPlaintext)
	for i, grant := range gateway.ACL {
		key := itemKey("gateway.acl", i)
		if len(grant.Users)+len(grant.Roles) == 0 || len(grant.Read)+len(grant.Write) == 0 {
			v.addf(key, "needs users or roles, and read or write")
		}
		v.granted(key+".read", grant.Read)
		v.granted(key+".write", grant.Write)
	}
	limits := &gateway.Limits
	limits.FrameSize.Bytes = cmp.Or(limits.FrameSize.Bytes, 256<<10)
	limits.AuthTimeout.Duration = cmp.Or(limits.AuthTimeout.Duration, 10*time.Second)
	limits.WriteTimeout.Duration = cmp.Or(limits.WriteTimeout.Duration, 10*time.Second)
	v.limit("gateway.limits.publish_rate", &limits.PublishRate, 100)
	v.limit("gateway.limits.subscriptions", &limits.Subscriptions, 100)
	v.limit("gateway.limits.connections", &limits.Connections, 10_000)
}

func (v validator) limit(key string, value *int, usual int) {
	if v.written(key) && *value == 0 {
		v.addf(key, "must be 1 or more; no limit can be turned off")
	}
	*value = cmp.Or(*value, usual)
}

// origin also writes an origin as a browser sends it.
func (v validator) origin(key string, origin *string) {
	scheme, host, _ := strings.Cut(strings.ToLower(strings.TrimSuffix(*origin, "/")), "://")
	usualPort, known := map[string]string{"http": ":80", "https": ":443"}[scheme]
	host = strings.NewReplacer("[", `\[`, "]", `\]`).Replace(strings.TrimSuffix(host, usualPort))
	if _, err := path.Match(host, ""); err != nil || !known || host == "" || strings.ContainsAny(host, "/?#@ ") {
		v.addf(key, "an origin is a scheme and a host, such as https://hmi.plant.example or https://*.plant.example:8080")
	}
	*origin = scheme + "://" + host
}

func (v validator) jwt(key string, jwt *JWT, allowPlaintext bool) {
	if v.paths(&jwt.KeyFile); v.written(key+".key_file") == v.written(key+".jwks_url") {
		v.addf(key, "takes one of key_file and jwks_url")
	}
	if v.tls(key+".tls", &jwt.TLS); jwt.JWKSURL != "" {
		if address, err := url.Parse(jwt.JWKSURL); err == nil && address.Scheme == "http" && !IsLoopback(address.Hostname()) && !allowPlaintext {
			v.addf(key+".jwks_url", "anyone on the network could swap the keys; use https://, or set gateway.allow_plaintext: true")
		}
		v.webAddress(key+".jwks_url", jwt.JWKSURL, &jwt.TLS, false, false)
	}
	if jwt.Issuer == "" {
		v.addf(key+".issuer", "is required: the tokens' iss claim")
	}
	if jwt.Audience == "" {
		v.addf(key+".audience", "is required, so that a token for another service is of no use here")
	}
	jwt.UserClaim, jwt.RolesClaim = cmp.Or(jwt.UserClaim, "sub"), cmp.Or(jwt.RolesClaim, "realm_access.roles")
	if len(jwt.Algorithms) == 0 {
		jwt.Algorithms = []string{"RS256", "ES256"}
	}
	for i, written := range jwt.Algorithms {
		if err := choose(&jwt.Algorithms[i], []byte(written), strings.Fields("RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA HS256 HS384 HS512")...); err != nil {
			v.addf(itemKey(key+".algorithms", i), "%v", err)
		}
	}
	if jwt.Shared() && (jwt.JWKSURL != "" || slices.ContainsFunc(jwt.Algorithms, func(name string) bool { return !isHMAC(name) })) {
		v.addf(key+".algorithms", "an HS algorithm takes a shared key in key_file, and cannot stand beside other kinds")
	}
}

func (v validator) granted(list string, patterns []string) {
	for i, written := range patterns {
		pattern := strings.ReplaceAll(written, userToken, "*")
		switch err := checkPattern(pattern); {
		case strings.ContainsAny(pattern, "{}"):
			v.addf(itemKey(list, i), "the only placeholder here is %s, as a whole token", userToken)
		case err != nil:
			v.addf(itemKey(list, i), "%v", err)
		case len(v.problems) == 0 && len(v.config.StreamsUnder(pattern)) == 0:
			v.addf(itemKey(list, i), "no stream in this file takes %q; name one under streams, with its subjects", written)
		}
	}
}
