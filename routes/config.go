// Package routes reads and validates the routes file, and holds the small languages in it: topic
// families, templates and subject patterns.
package routes

import (
	"cmp"
	"fmt"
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
	Brokers        []string  `koanf:"brokers"`
	SessionTimeout Duration  `koanf:"session_timeout"`
	ReadOnly       bool      `koanf:"read_only"`
	CreateTopics   bool      `koanf:"create_topics"`
	Registry       *Registry `koanf:"registry"`
	TLS            TLS       `koanf:"tls"`
	SASL           *SASL     `koanf:"sasl"`
	AllowPlaintext bool      `koanf:"allow_plaintext"`
}

// SASL is how Kanat proves who it is to a cluster.
type SASL struct {
	Mechanism Mechanism `koanf:"mechanism"`
	Login     `koanf:",squash"`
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

// Route carries messages from one end to the other.
type Route struct {
	ID        string            `koanf:"id"`
	From      From              `koanf:"from"`
	Decode    []*Decode         `koanf:"decode"`
	ASUTP     *ASUTP            `koanf:"asutp"`
	Rules     map[string]*Rules `koanf:"rules"`
	Units     map[string]*Unit  `koanf:"units"`
	Filter    Expression        `koanf:"filter"`
	Dedup     Dedup             `koanf:"dedup"`
	Encode    *Encode           `koanf:"encode"`
	OnInvalid OnInvalid         `koanf:"on_invalid"`
	HoldAfter int               `koanf:"hold_after"`
	Delivery  Delivery          `koanf:"delivery"`
	To        To                `koanf:"to"`

	Name string
}

// Remembers reports whether Kanat itself, and not a stream, has to know what the route has delivered.
func (r *Route) Remembers() bool {
	return r.Dedup.Entity.Text != "" || r.Dedup.ID.Text != "" && r.To.Kafka != ""
}

// FixedTopics returns the topics that the route writes to, if the config alone decides them.
func (r *Route) FixedTopics() (topics []string) {
	if r.To.Topic.IsFixed() {
		return []string{r.To.Topic.Text}
	}
	for name, unit := range r.Units {
		topics = append(topics, r.To.Topic.ForUnit(name, unit.UUID))
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Cluster is the name of the route's Kafka cluster, whichever end that is.
func (r *Route) Cluster() string { return cmp.Or(r.From.Kafka, r.To.Kafka) }

// Stream is the name of the route's stream, whichever end that is.
func (r *Route) Stream() string { return cmp.Or(r.To.Stream, r.From.Stream) }

// Schema says which schema a payload has, or is to have.
type Schema struct {
	Format Format `koanf:"format" short:"true"`
	// Key is the format of the key, which is then framed for the registry.
	Key Format `koanf:"key"`
	// AnyKey lets a key be plain as well as framed.
	AnyKey bool

	Registry string  `koanf:"registry"`
	Subject  string  `koanf:"subject"`
	Version  Version `koanf:"version"`

	ProtoFile     string   `koanf:"proto_file"`
	ImportPaths   []string `koanf:"import_paths"`
	DescriptorSet string   `koanf:"descriptor_set"`
	Message       string   `koanf:"message"`
}

// IsLocal reports whether the schema comes from a file.
func (s *Schema) IsLocal() bool { return s.ProtoFile != "" || s.DescriptorSet != "" }

// Decode is how some or all of a route's payloads are read.
type Decode struct {
	Schema   `koanf:",squash"`
	Topics   []string `koanf:"topics"`
	Subjects []string `koanf:"subjects"`
}

// Applies reports whether a message from this topic or subject is read this way.
func (d *Decode) Applies(topic, subject string) bool {
	return len(d.Topics)+len(d.Subjects) == 0 || matchesAny(d.Topics, topic) ||
		slices.ContainsFunc(d.Subjects, func(pattern string) bool { return Covers(pattern, subject) })
}

// Encode is what a route's payloads are converted to.
type Encode struct {
	Schema     `koanf:",squash"`
	KeySubject string  `koanf:"key_subject"`
	Framing    Framing `koanf:"framing"`
}

// Dedup names either one message, by ID, or an entity that is updated many times.
type Dedup struct {
	ID     Template `koanf:"id"`
	Window Duration `koanf:"window"`

	Entity      Template `koanf:"entity"`
	Version     Template `koanf:"version"`
	MaxEntities int      `koanf:"max_entities"`
}

// From is the end that a route reads.
type From struct {
	Kafka      string   `koanf:"kafka"`
	Topics     []string `koanf:"topics"`
	Pairs      []string `koanf:"pairs"`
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

// Route finds a route by its name.
func (c *Config) Route(name string) (*Route, error) {
	if route := c.Routes[name]; route != nil {
		return route, nil
	}
	return nil, fmt.Errorf("there is no route %q; %s", name, suggest(name, sortedKeys(c.Routes)))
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
