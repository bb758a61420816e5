// Package routes reads and validates the routes file, and holds the small languages in it: topic
// families, templates and subject patterns.
package routes

import (
	"cmp"
	"maps"
	"slices"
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
}

// HTTP configures the metrics and health endpoint.
type HTTP struct {
	Listen string `koanf:"listen"`
}

// Log configures the daemon's log.
type Log struct {
	Level LogLevel `koanf:"level"`
}

// Cluster is a named Kafka cluster.
type Cluster struct {
	Brokers        []string `koanf:"brokers"`
	SessionTimeout Duration `koanf:"session_timeout"`
	ReadOnly       bool     `koanf:"read_only"`
	CreateTopics   bool     `koanf:"create_topics"`
}

// NATS is the NATS system.
type NATS struct {
	Servers       []string `koanf:"servers"`
	CreateStreams bool     `koanf:"create_streams"`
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

// Route carries messages from one end to the other.
type Route struct {
	ID        string    `koanf:"id"`
	From      From      `koanf:"from"`
	Decode    Format    `koanf:"decode"`
	OnInvalid OnInvalid `koanf:"on_invalid"`
	HoldAfter int       `koanf:"hold_after"`
	Delivery  Delivery  `koanf:"delivery"`
	To        To        `koanf:"to"`

	Name string
}

// Cluster is the name of the route's Kafka cluster, whichever end that is.
func (r *Route) Cluster() string { return cmp.Or(r.From.Kafka, r.To.Kafka) }

// Stream is the name of the route's stream, whichever end that is.
func (r *Route) Stream() string { return cmp.Or(r.To.Stream, r.From.Stream) }

// From is the end that a route reads.
type From struct {
	Kafka      string   `koanf:"kafka"`
	Topics     []string `koanf:"topics"`
	TopicRegex Regexp   `koanf:"topic_regex"`
	Exclude    []string `koanf:"exclude"`

	Stream  string `koanf:"stream"`
	Subject string `koanf:"subject"`

	Group  string   `koanf:"group"`
	Start  Start    `koanf:"start"`
	MaxAge Duration `koanf:"max_age"`
}

// To is the end that a route writes.
type To struct {
	Stream        string   `koanf:"stream"`
	Subject       Template `koanf:"subject"`
	AllowVolatile bool     `koanf:"allow_volatile"`
	OnLoss        OnLoss   `koanf:"on_loss"`

	Kafka       string      `koanf:"kafka"`
	Topic       Template    `koanf:"topic"`
	Key         Template    `koanf:"key"`
	Partitioner Partitioner `koanf:"partitioner"`
	Compression Compression `koanf:"compression"`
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
