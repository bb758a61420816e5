package routes

import (
	"slices"
	"strings"
)

// Gateway is the WebSocket listener through which browsers reach the streams.
type Gateway struct {
	Listen         string    `koanf:"listen"`
	TLS            *KeyPair  `koanf:"tls"`
	AllowPlaintext bool      `koanf:"allow_plaintext"`
	Origins        []string  `koanf:"origins"`
	JWT            JWT       `koanf:"jwt"`
	ACL            []*Grant  `koanf:"acl"`
	Limits         Allowance `koanf:"limits"`
}

// JWT is how the gateway verifies tokens.
type JWT struct {
	KeyFile    string   `koanf:"key_file"`
	JWKSURL    string   `koanf:"jwks_url"`
	TLS        TLS      `koanf:"tls"`
	Algorithms []string `koanf:"algorithms"`
	Issuer     string   `koanf:"issuer"`
	Audience   string   `koanf:"audience"`
	UserClaim  string   `koanf:"user_claim"`
	RolesClaim string   `koanf:"roles_claim"`
}

// Shared reports whether the key is a secret that signs as well as verifies.
func (j *JWT) Shared() bool { return slices.ContainsFunc(j.Algorithms, isHMAC) }

func isHMAC(algorithm string) bool { return strings.HasPrefix(algorithm, "HS") }

// Grant gives subject patterns to some users, and to the holders of some roles.
type Grant struct {
	Users  []string `koanf:"users"`
	Roles  []string `koanf:"roles"`
	Rights `koanf:",squash"`
}

// Rights are patterns of subjects.
type Rights struct {
	Read  []string `koanf:"read"`
	Write []string `koanf:"write"`
}

// Allowance holds the gateway's limits, each for one instance.
type Allowance struct {
	FrameSize     Size     `koanf:"frame_size"`
	PublishRate   int      `koanf:"publish_rate"`
	Subscriptions int      `koanf:"subscriptions"`
	Connections   int      `koanf:"connections"`
	AuthTimeout   Duration `koanf:"auth_timeout"`
	WriteTimeout  Duration `koanf:"write_timeout"`
}

const (
	everyUser = "*"
	// userToken stands in a pattern for the user's own name.
	userToken = "{user}"
)

// RightsOf returns all that the grants give to a user with these roles.
func (g *Gateway) RightsOf(user string, roles []string) (rights Rights) {
	for _, grant := range g.ACL {
		hasRole := slices.ContainsFunc(grant.Roles, func(role string) bool { return slices.Contains(roles, role) })
		if hasRole || slices.Contains(grant.Users, user) || slices.Contains(grant.Users, everyUser) {
			rights.add(grant.Rights, string(AppendToken(nil, []byte(user))))
		}
	}
	return rights
}

// Reach returns all that the grants give to anyone.
func (g *Gateway) Reach() (rights Rights) {
	for _, grant := range g.ACL {
		rights.add(grant.Rights, "*")
	}
	return rights
}

func (r *Rights) add(more Rights, user string) {
	for _, pattern := range more.Read {
		r.Read = append(r.Read, strings.ReplaceAll(pattern, userToken, user))
	}
	for _, pattern := range more.Write {
		r.Write = append(r.Write, strings.ReplaceAll(pattern, userToken, user))
	}
}

// StreamsUnder returns the users' streams that take some subject under one of the patterns.
func (c *Config) StreamsUnder(patterns ...string) []string {
	return slices.DeleteFunc(sortedKeys(c.Streams), func(name string) bool {
		return IsOwnStream(name) || !slices.ContainsFunc(patterns, func(p string) bool { return OverlapsAny(p, c.Streams[name].Subjects) })
	})
}

// GatewayStreams returns the streams that some user of the gateway can reach.
func (c *Config) GatewayStreams() []string {
	if c.Gateway == nil {
		return nil
	}
	reach := c.Gateway.Reach()
	return c.StreamsUnder(slices.Concat(reach.Read, reach.Write)...)
}
