package routes

import (
	"cmp"
	"crypto/sha256"
	"slices"
)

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
	Reply     Reply             `koanf:"reply"`

	Name string
	Kind Kind
	// Fingerprint differs if the route's section does, or a schema file that it names.
	Fingerprint [sha256.Size]byte
}

// Kind says what a route's NATS end is, and which way messages cross it.
type Kind uint8

// The kinds of route. Those from ToCore on are live: their NATS end stores nothing.
const (
	ToStream Kind = iota
	FromStream
	ToCore
	FromCore
	// KafkaAsks sends records as requests, and NATSAsks requests as records.
	KafkaAsks
	NATSAsks
)

// IsLive reports whether the route's NATS end is no stream.
func (r *Route) IsLive() bool { return r.Kind >= ToCore }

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

// Stream is the name of the route's stream, whichever end that is, if it has one.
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
		AnyCovers(d.Subjects, subject)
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

	Stream string `koanf:"stream"`
	// Subject, once validated, is also what Core or Request says.
	Subject string `koanf:"subject"`

	Core       string   `koanf:"core"`
	Request    string   `koanf:"request"`
	Queue      string   `koanf:"queue"`
	Buffer     Size     `koanf:"buffer"`
	Timeout    Duration `koanf:"timeout"`
	MaxPending int      `koanf:"max_pending"`

	Group  string   `koanf:"group"`
	Start  Start    `koanf:"start"`
	MaxAge Duration `koanf:"max_age"`
}

// To is the end that a route writes.
type To struct {
	Stream string `koanf:"stream"`
	// Subject, once validated, is also what Core or Request says.
	Subject       Template `koanf:"subject"`
	AllowVolatile bool     `koanf:"allow_volatile"`
	OnLoss        OnLoss   `koanf:"on_loss"`

	Core        Template `koanf:"core"`
	Request     Template `koanf:"request"`
	Timeout     Duration `koanf:"timeout"`
	Concurrency int      `koanf:"concurrency"`

	Kafka       string      `koanf:"kafka"`
	Topic       Template    `koanf:"topic"`
	Key         Template    `koanf:"key"`
	Partitioner Partitioner `koanf:"partitioner"`
	Compression Compression `koanf:"compression"`
}

// Reply is the topic that holds the replies to a route's requests.
type Reply struct {
	Kafka             string `koanf:"kafka"`
	Topic             string `koanf:"topic"`
	CorrelationHeader string `koanf:"correlation_header"`
}

// RepliesInTransaction reports whether a request's offset moves in one transaction with its reply.
func (r *Route) RepliesInTransaction() bool {
	return r.Kind == KafkaAsks && r.Reply.Kafka == r.From.Kafka && r.Delivery != AtLeastOnce
}
