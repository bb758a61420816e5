// Package routes reads and validates the routes file, and holds the small languages in it: topic
// families, templates and subject patterns.
package routes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Config is a validated routes file with its defaults filled in.
type Config struct {
	Name    string              `koanf:"name"`
	HTTP    HTTP                `koanf:"http"`
	Log     Log                 `koanf:"log"`
	Kafka   map[string]*Cluster `koanf:"kafka"`
	NATS    NATS                `koanf:"nats"`
	Streams map[string]*Stream  `koanf:"streams"`
	Routes  map[string]*Route   `koanf:"routes"`
	Gateway *Gateway            `koanf:"gateway"`

	// Hash tells one text of the file from another.
	Hash string
}

// HTTP configures the metrics, the probes, the status page and the API.
type HTTP struct {
	Listen string `koanf:"listen"`
	// Tokens has the SHA-256 hash of each token, by a name for its holder.
	Tokens         map[string]Digest `koanf:"tokens"`
	AllowPlaintext bool              `koanf:"allow_plaintext"`
}

// Log configures the daemon's log.
type Log struct {
	Level LogLevel `koanf:"level"`
}

// Cluster is a named Kafka cluster.
type Cluster struct {
	Brokers        []string  `koanf:"brokers"`
	SessionTimeout Duration  `koanf:"session_timeout"`
	ReadOnly       bool      `koanf:"read_only"`
	CreateTopics   bool      `koanf:"create_topics"`
	Registry       *Registry `koanf:"registry"`
	TLS            TLS       `koanf:"tls"`
	SASL           *SASL     `koanf:"sasl"`
	AllowPlaintext bool      `koanf:"allow_plaintext"`
}

// Registry is a cluster's Schema Registry.
type Registry struct {
	URL            []string `koanf:"url"`
	Context        string   `koanf:"context"`
	Login          `koanf:",squash"`
	Token          string `koanf:"token"`
	TokenFile      string `koanf:"token_file"`
	TLS            TLS    `koanf:"tls"`
	AllowPlaintext bool   `koanf:"allow_plaintext"`
}

// NATS is the NATS system.
type NATS struct {
	Servers       []string `koanf:"servers"`
	CreateStreams bool     `koanf:"create_streams"`
	Domain        string   `koanf:"domain"`

	TLS            TLS `koanf:"tls"`
	Login          `koanf:",squash"`
	Token          string `koanf:"token"`
	TokenFile      string `koanf:"token_file"`
	NKeyFile       string `koanf:"nkey_file"`
	CredsFile      string `koanf:"creds_file"`
	AllowPlaintext bool   `koanf:"allow_plaintext"`
	// Exposed is true if credentials go without TLS only because every server is on loopback.
	Exposed bool
}

// Stream holds the settings that a missing stream is created with. Zero means Kanat's choice.
type Stream struct {
	Subjects        []string `koanf:"subjects"`
	Replicas        int      `koanf:"replicas"`
	MaxAge          Duration `koanf:"max_age"`
	MaxBytes        Size     `koanf:"max_bytes"`
	DuplicateWindow Duration `koanf:"duplicate_window"`

	// DerivedSubjects is true when Subjects comes from the routes, not from the file.
	DerivedSubjects bool
}

// Route finds a route by its name.
func (c *Config) Route(name string) (*Route, error) {
	if route := c.Routes[name]; route != nil {
		return route, nil
	}
	return nil, fmt.Errorf("there is no route %q; %s", name, suggest(name, sortedKeys(c.Routes)))
}

// InboxPrefix starts the subjects on which this bridge gets its replies.
func (c *Config) InboxPrefix() string {
	const maxName = 64 // a reply subject shares a protocol line with the message's own
	return "_INBOX.kanat." + strings.ToValidUTF8(c.Name[:min(len(c.Name), maxName)], "")
}

// ClustersInUse returns the names of the clusters that a route reads or writes.
func (c *Config) ClustersInUse() []string {
	used := map[string]bool{}
	for _, route := range c.Routes {
		used[route.Cluster()], used[cmp.Or(route.Reply.Kafka, route.Cluster())] = true, true
	}
	return sortedKeys(used)
}

// SortedRoutes returns the routes in the order of their names.
func (c *Config) SortedRoutes() []*Route {
	sorted := make([]*Route, 0, len(c.Routes))
	for _, name := range sortedKeys(c.Routes) {
		sorted = append(sorted, c.Routes[name])
	}
	return sorted
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
